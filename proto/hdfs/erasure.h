/* The arithmetic of an erasure-coded block group. */
#pragma once
#include "proto/hdfs.pb-c.h"
#include <glib.h>

enum {
    ERASURE_MAX_BLOCKS = 16
};

typedef struct {
    const char *codec; /* borrowed from the policy */
    unsigned n_data, n_blocks;
    uint64_t cell_size;
} Erasure;

bool erasure_from_policy(const Hdfs__ErasureCodingPolicy *policy, Erasure *erasure, GError **error);

/* The size of one block of a group that holds group_size bytes of the file. */
uint64_t erasure_get_block_size(const Erasure *erasure, uint64_t group_size, unsigned index);

/* Computes `size` bytes of data block `lost` from the same bytes of n_data other blocks, whose numbers are in
 * `indices`. Bytes past a block's end count as zeros. */
bool erasure_rebuild(const Erasure *erasure, const unsigned *indices, uint8_t **blocks, unsigned lost,
                     uint8_t *result, size_t size, GError **error);
