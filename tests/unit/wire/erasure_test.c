#include "proto/hdfs/erasure.h"
#include "proto/ipc/cipher.h"
#include "tests/unit/wire/check.h"
#include <isa-l/erasure_code.h>

enum {
    SIZE = 101,
    RS_3_2 = 2,
    RS_6_3_LEGACY = 3,
};

static Erasure built_in(uint32_t id)
{
    Erasure erasure;

    assert_true(erasure_from_policy(&(Hdfs__ErasureCodingPolicy){.id = id}, &erasure, NULL));
    return erasure;
}

static void any_three_of_five_blocks_give_the_rest(void **)
{
    const Erasure erasure = built_in(RS_3_2);
    g_autoptr(GBytes) data = random_bytes(3 * SIZE, 7);
    uint8_t blocks[5][SIZE] = {};

    /* Hadoop's parity block p weighs data block d by 1 / (p xor d). */
    memcpy(blocks, g_bytes_get_data(data, NULL), 3 * SIZE);
    for (uint8_t parity = 3; parity < 5; parity++)
        for (uint8_t index = 0; index < 3; index++)
            for (size_t i = 0; i < SIZE; i++)
                blocks[parity][i] ^= gf_mul(gf_inv(parity ^ index), blocks[index][i]);

    for (unsigned lost = 0; lost < 3; lost++) {
        for (unsigned shift = 1; shift < 5; shift++) {
            unsigned indices[3];
            uint8_t *present[3];
            uint8_t result[SIZE];
            unsigned count = 0;

            for (unsigned index = 0; index < 5; index++) {
                if (index != lost && index != (lost + shift) % 5) {
                    indices[count] = index;
                    present[count++] = blocks[index];
                }
            }
            assert_true(erasure_rebuild(&erasure, indices, present, lost, result, SIZE, NULL));
            assert_memory_equal(result, blocks[lost], SIZE);
        }
    }
}

static void last_stripe_is_spread_from_the_first_block(void **)
{
    const Erasure erasure = built_in(RS_3_2);
    const uint64_t cell = 1 << 20;
    const uint64_t sizes[] = {2 * cell, cell + 5, cell, 2 * cell, 2 * cell};

    for (unsigned index = 0; index < G_N_ELEMENTS(sizes); index++)
        assert_int_equal(erasure_get_block_size(&erasure, 4 * cell + 5, index), sizes[index]);
}

static void unknown_codes_are_refused(void **)
{
    Erasure erasure = built_in(RS_6_3_LEGACY);
    g_autoptr(GError) error = NULL;

    assert_false(erasure_rebuild(&erasure, NULL, NULL, 0, NULL, SIZE, &error));
    assert_error(error, NODE_ERROR_UNSUPPORTED, "rs-legacy");
    assert_false(erasure_from_policy(&(Hdfs__ErasureCodingPolicy){.id = 64}, &erasure, NULL));
}

static void decryption_can_start_at_any_offset(void **)
{
    g_autoptr(GBytes) key = random_bytes(16, 1);
    uint8_t iv[CIPHER_BLOCK_SIZE];
    uint8_t whole[SIZE] = {};

    /* The counter carries through all its bytes. */
    memset(iv, 0xFF, sizeof iv);
    g_autoptr(Cipher) from_start = cipher_new(slice_of_bytes(key), (Slice){iv, sizeof iv}, 0, NULL);
    cipher_apply(from_start, whole, whole, SIZE);
    for (size_t offset = 0; offset < SIZE; offset++) {
        g_autoptr(Cipher) cipher = cipher_new(slice_of_bytes(key), (Slice){iv, sizeof iv}, offset, NULL);
        uint8_t rest[SIZE] = {};

        cipher_apply(cipher, rest, rest, SIZE - offset);
        assert_memory_equal(rest, whole + offset, SIZE - offset);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_three_of_five_blocks_give_the_rest),
        cmocka_unit_test(last_stripe_is_spread_from_the_first_block),
        cmocka_unit_test(unknown_codes_are_refused),
        cmocka_unit_test(decryption_can_start_at_any_offset),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
