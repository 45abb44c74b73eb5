/* An Index's bytes: this header, the entries in breadth-first order, then NUL-terminated strings, of which
 * the first is empty. Numbers are in the host's byte order. */
#pragma once
#include "locfs/archive/index.h"

enum {
    INDEX_FORMAT_VERSION = 1,
    INDEX_MAX_STRING_BYTES = 256 << 20,
};

typedef struct {
    uint32_t version;
    uint32_t count;
    uint64_t string_bytes;
} IndexHeader;

#define INDEX_MAX_BYTES \
    (sizeof(IndexHeader) + INDEX_MAX_ENTRIES * sizeof(IndexEntry) + INDEX_MAX_STRING_BYTES)

static_assert(sizeof(IndexHeader) == 16 && sizeof(IndexEntry) == 72);
