/* Reading parts of a zip from a blob that is only partly fetched. No function keeps state. */
#pragma once
#include "locfs/archive/index.h"

typedef struct {
    uint64_t offset, size;
} ByteRange;

/* What zip_find_directory reads. */
ByteRange zip_get_tail(uint64_t zip_size);

/* The bytes that indexer_read_zip needs. NODE_ERROR_NOT_FOUND if the zip has no usable central directory,
 * and must be read as a stream. */
bool zip_find_directory(int blob_fd, uint64_t zip_size, ByteRange *directory, GError **error);

typedef struct {
    uint64_t data_offset;
    /* Nonzero for a deflated member that looks like stored blocks of this one size, the last one shorter,
     * as Java writes at level 0. Byte n is then found by zip_block_position. */
    uint32_t block_size;
} ZipMember;

/* What zip_open_member reads, given the header's first ZIP_HEADER_SIZE bytes are in the blob. */
enum {
    ZIP_HEADER_SIZE = 30,
    ZIP_BLOCK_HEADER_SIZE = 5,
};
bool zip_get_header_range(int blob_fd, uint64_t zip_size, const IndexEntry *entry, ByteRange *range,
                          GError **error);

/* Reads the local header. NODE_ERROR_CORRUPT if it disagrees with the central directory. */
bool zip_open_member(int blob_fd, uint64_t zip_size, const Index *index, const IndexEntry *entry,
                     ZipMember *member, GError **error);

static inline uint64_t zip_block_position(const ZipMember *member, uint64_t n)
{
    return member->data_offset + n + (n / member->block_size + 1) * ZIP_BLOCK_HEADER_SIZE;
}

/* What zip_read_blocks reads for a range of the member: those bytes, and the headers of their blocks. */
ByteRange zip_get_blocks_range(const IndexEntry *entry, const ZipMember *member, ByteRange range);

/* Copies a range of a member with a block_size into buffer. NODE_ERROR_UNSUPPORTED if a block's header
 * breaks the pattern: the member must then be inflated. */
bool zip_read_blocks(int blob_fd, const IndexEntry *entry, const ZipMember *member, ByteRange range,
                     void *buffer, GError **error);

/* Takes a member's bytes, in order. */
typedef bool (*ZipSink)(void *data, const void *bytes, size_t size, GError **error);

/* Passes a whole member, whose packed bytes are all in the blob, to sink (which may be NULL) in constant
 * memory, and checks its size and CRC: NODE_ERROR_CORRUPT. A member with a block_size is read by that
 * pattern, and fails as zip_read_blocks does; any other deflated one is inflated. */
bool zip_expand_member(int blob_fd, const IndexEntry *entry, const ZipMember *member, ZipSink sink,
                       void *sink_data, GError **error);
