#include "proto/hdfs/reader.h"
#include "common/error.h"
#include "proto/hdfs/striped.h"
#include <stdckdint.h>

PROTO_AUTOPTR(Hdfs__GetBlockLocationsResponse)

static bool blocks_cover_file(const Hdfs__LocatedBlocks *blocks)
{
    uint64_t end = 0;

    for (size_t i = 0; i < blocks->n_blocks; i++)
        if (blocks->blocks[i]->offset != end || ckd_add(&end, end, blocks->blocks[i]->b->num_bytes))
            return false;
    return end == blocks->file_length || (blocks->under_construction && end > blocks->file_length);
}

Hdfs__LocatedBlocks *hdfs_locate(const HdfsReader *reader, const char *path, GError **error)
{
    Hdfs__GetBlockLocationsRequest request = HDFS__GET_BLOCK_LOCATIONS_REQUEST__INIT;

    request.src = (char *)path;
    request.length = INT64_MAX;
    g_autoptr(Hdfs__GetBlockLocationsResponse) response =
        namenode_call(reader->namenode, reader->caller, "getBlockLocations", &request.base,
                      &hdfs__get_block_locations_response__descriptor, reader->cancel, NULL, error);
    if (response == NULL)
        return NULL;
    if (response->locations == NULL)
        error_format(error, NODE_ERROR_NOT_FOUND, "File does not exist: %s", path);
    else if (!blocks_cover_file(response->locations))
        error_format(error, NODE_ERROR_CORRUPT, "the blocks of %s do not add up to its length", path);
    else
        return g_steal_pointer(&response->locations);
    return NULL;
}

static GArray *list_replicas(const Hdfs__LocatedBlock *located)
{
    GArray *replicas = g_array_sized_new(false, false, sizeof(Replica), (guint)located->n_locs);

    for (size_t i = 0; i < located->n_locs; i++) {
        const Replica replica = {located->locs[i]->id, located->block_token};

        g_array_append_val(replicas, replica);
    }
    return replicas;
}

static bool read_block(const HdfsReader *reader, const Hdfs__ErasureCodingPolicy *policy,
                       const Hdfs__LocatedBlock *located, uint64_t offset, uint64_t length, Sink *sink,
                       GError **error)
{
    if (policy != NULL)
        return striped_read(reader, policy, located, offset, length, sink, error);

    g_autoptr(GArray) replicas = list_replicas(located);
    return replicas_read(reader, located->b, replicas, offset, length, sink, error);
}

bool hdfs_read(const HdfsReader *reader, const Hdfs__LocatedBlocks *blocks, uint64_t offset, uint64_t length,
               Sink *sink, GError **error)
{
    for (size_t i = 0; i < blocks->n_blocks && length > 0; i++) {
        const Hdfs__LocatedBlock *located = blocks->blocks[i];
        uint64_t end = located->offset + located->b->num_bytes;

        if (offset >= end)
            continue;
        uint64_t size = MIN(length, end - offset);
        if (!read_block(reader, blocks->ec_policy, located, offset - located->offset, size, sink, error))
            return false;
        offset += size;
        length -= size;
    }
    return length == 0 || error_set(error, NODE_ERROR_INVALID, "the range ends past the end of the file");
}

static char *combine_checksums(const Hdfs__OpBlockChecksumResponse *first, size_t n_blocks,
                               GByteArray *digests)
{
    const uint8_t zero = 0;
    guint capacity = 32;

    /* Hadoop hashes the whole of a buffer that grows by doubling. */
    while (capacity < digests->len)
        capacity *= 2;
    while (digests->len < capacity)
        g_byte_array_append(digests, &zero, 1);

    g_autofree char *digest = g_compute_checksum_for_data(G_CHECKSUM_MD5, digests->data, digests->len);
    return g_strdup_printf("MD5-of-%" G_GUINT64_FORMAT "MD5-of-%uCRC32%s %s",
                           n_blocks > 1 ? first->crc_per_block : 0, first->bytes_per_crc,
                           first->crc_type == HDFS__CHECKSUM_TYPE__CHECKSUM_CRC32C ? "C" : "", digest);
}

char *hdfs_get_checksum(const HdfsReader *reader, const Hdfs__LocatedBlocks *blocks, GError **error)
{
    g_autoptr(GByteArray) digests = g_byte_array_new();
    g_autoptr(Hdfs__BlockOpResponse) first = NULL;

    if (blocks->n_blocks == 0 || blocks->ec_policy != NULL || blocks->file_encryption_info != NULL) {
        error_format(error, NODE_ERROR_UNSUPPORTED,
                     "an empty, erasure-coded or encrypted file has no checksum");
        return NULL;
    }
    for (size_t i = 0; i < blocks->n_blocks; i++) {
        g_autoptr(GArray) replicas = list_replicas(blocks->blocks[i]);
        g_autoptr(Hdfs__BlockOpResponse) response =
            replicas_get_checksum(reader, blocks->blocks[i]->b, replicas, error);

        if (response == NULL)
            return NULL;
        const Hdfs__OpBlockChecksumResponse *sum = response->checksum_response;
        if (sum->crc_type == HDFS__CHECKSUM_TYPE__CHECKSUM_NULL) {
            error_format(error, NODE_ERROR_UNSUPPORTED, "the file was written without checksums");
            return NULL;
        }
        g_byte_array_append(digests, sum->block_checksum.data, (guint)sum->block_checksum.len);
        if (first == NULL)
            first = g_steal_pointer(&response);
    }
    return combine_checksums(first->checksum_response, blocks->n_blocks, digests);
}
