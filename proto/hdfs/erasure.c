#include "proto/hdfs/erasure.h"
#include "common/error.h"
#include <isa-l/erasure_code.h>
#include <string.h>

enum {
    MAX_CELL_SIZE = 64 << 20,
    TABLE_SIZE = 32, /* for each coefficient */
    MATRIX_SIZE = ERASURE_MAX_BLOCKS * ERASURE_MAX_BLOCKS,
};

bool erasure_from_policy(const Hdfs__ErasureCodingPolicy *policy, Erasure *erasure, GError **error)
{
    /* A NameNode names Hadoop's own policies by their number alone. */
    static const Erasure built_in[] = {
        [1] = {"rs", 6, 9, 1 << 20},  [2] = {"rs", 3, 5, 1 << 20},   [3] = {"rs-legacy", 6, 9, 1 << 20},
        [4] = {"xor", 2, 3, 1 << 20}, [5] = {"rs", 10, 14, 1 << 20},
    };
    const Hdfs__ECSchema *schema = policy->schema;

    *erasure = (Erasure){};
    if (schema != NULL)
        *erasure = (Erasure){schema->codec_name, schema->data_units,
                             schema->data_units + schema->parity_units, policy->cell_size};
    else if (policy->id < G_N_ELEMENTS(built_in))
        *erasure = built_in[policy->id];
    if (erasure->n_data == 0 || erasure->n_blocks <= erasure->n_data ||
        erasure->n_blocks > ERASURE_MAX_BLOCKS || erasure->cell_size == 0 ||
        erasure->cell_size > MAX_CELL_SIZE)
        return error_set(error, NODE_ERROR_UNSUPPORTED, "erasure coding policy %u is not supported",
                         policy->id);
    return true;
}

uint64_t erasure_get_block_size(const Erasure *erasure, uint64_t group_size, unsigned index)
{
    uint64_t stripe_size = erasure->cell_size * erasure->n_data;
    uint64_t rest = group_size % stripe_size;
    /* A parity block is as long as the first data block. */
    uint64_t before = index < erasure->n_data ? index * erasure->cell_size : 0;

    return group_size / stripe_size * erasure->cell_size +
           (rest > before ? MIN(rest - before, erasure->cell_size) : 0);
}

bool erasure_rebuild(const Erasure *erasure, const unsigned *indices, uint8_t **blocks, unsigned lost,
                     uint8_t *result, size_t size, GError **error)
{
    size_t width = erasure->n_data;
    uint8_t encoding[MATRIX_SIZE];
    uint8_t present[MATRIX_SIZE];
    uint8_t inverse[MATRIX_SIZE];
    uint8_t tables[ERASURE_MAX_BLOCKS * TABLE_SIZE];

    gf_gen_cauchy1_matrix(encoding, (int)erasure->n_blocks, (int)width);
    if (g_str_equal(erasure->codec, "xor") && erasure->n_blocks == width + 1)
        memset(encoding + width * width, 1, width);
    else if (!g_str_equal(erasure->codec, "rs"))
        return error_set(error, NODE_ERROR_UNSUPPORTED, "a lost block of codec %s cannot be rebuilt",
                         erasure->codec);

    for (size_t i = 0; i < width; i++)
        memcpy(present + i * width, encoding + indices[i] * width, width);
    if (gf_invert_matrix(present, inverse, (int)width) != 0)
        return error_set(error, NODE_ERROR_FAILED, "these blocks do not determine the lost one");
    ec_init_tables((int)width, 1, inverse + lost * width, tables);
    ec_encode_data((int)size, (int)width, 1, tables, blocks, &result);
    return true;
}
