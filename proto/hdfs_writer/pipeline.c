#include "proto/hdfs_writer/pipeline.h"
#include "common/error.h"
#include "proto/hdfs/datanode.h"
#include <string.h>

enum {
    MAX_PACKETS_IN_FLIGHT = 32,
    HEARTBEAT_SEQNO = -1,
};

PROTO_AUTOPTR(Hdfs__PipelineAck)

struct Pipeline {
    const HdfsSession *session;
    const Hdfs__LocatedBlock *block;
    Stream *stream;
    int64_t offset, n_sent, n_acknowledged;
};

static char *address_of(const Hdfs__DatanodeInfo *datanode)
{
    return g_strdup_printf("%s:%u", datanode->id->ip_addr, datanode->id->xfer_port);
}

static bool blame(const Pipeline *pipeline, size_t position, GError **error)
{
    const Hdfs__DatanodeInfo *datanode = pipeline->block->locs[MIN(position, pipeline->block->n_locs - 1)];
    g_autofree char *address = address_of(datanode);

    g_ptr_array_add(pipeline->session->suspects, proto_copy(&datanode->base));
    g_prefix_error(error, "cannot write to DataNode %s: ", address);
    return false;
}

static size_t position_of(const Hdfs__LocatedBlock *block, const char *bad_link)
{
    for (size_t i = 0; i < block->n_locs; i++) {
        g_autofree char *address = address_of(block->locs[i]);

        if (g_strcmp0(address, bad_link) == 0)
            return i;
    }
    return 0;
}

/* The first DataNode hears of its own storage apart from those of the others. */
static void describe_targets(const Hdfs__LocatedBlock *block, Hdfs__OpWriteBlock *request)
{
    request->pipeline_size = block->n_locs;
    request->n_targets = block->n_locs - 1;
    request->targets = block->locs + 1;
    if (block->n_storage_types == block->n_locs) {
        request->has_storage_type = true;
        request->storage_type = block->storage_types[0];
        request->n_target_storage_types = request->n_targets;
        request->target_storage_types = block->storage_types + 1;
    }
    if (block->n_storage_ids == block->n_locs) {
        request->storage_id = block->storage_ids[0];
        request->n_target_storage_ids = request->n_targets;
        request->target_storage_ids = block->storage_ids + 1;
    }
}

static bool set_up(Pipeline *pipeline, const char *client_name, GError **error)
{
    Hdfs__BaseHeader base = HDFS__BASE_HEADER__INIT;
    Hdfs__ClientOperationHeader header = HDFS__CLIENT_OPERATION_HEADER__INIT;
    Hdfs__Checksum checksum = HDFS__CHECKSUM__INIT;
    Hdfs__OpWriteBlock request = HDFS__OP_WRITE_BLOCK__INIT;
    g_autofree char *bad_link = NULL;

    base.block = pipeline->block->b;
    base.token = pipeline->block->block_token;
    header.base_header = &base;
    header.client_name = (char *)client_name;
    checksum.type = HDFS__CHECKSUM_TYPE__CHECKSUM_CRC32C;
    checksum.bytes_per_checksum = PIPELINE_CHUNK_SIZE;
    request.header = &header;
    request.stage = HDFS__OP_WRITE_BLOCK__BLOCK_CONSTRUCTION_STAGE__PIPELINE_SETUP_CREATE;
    request.requested_checksum = &checksum;
    describe_targets(pipeline->block, &request);

    g_autoptr(Hdfs__BlockOpResponse) response =
        datanode_request(pipeline->stream, DATANODE_OP_WRITE_BLOCK, &request.base, &bad_link, error);
    return response != NULL || blame(pipeline, position_of(pipeline->block, bad_link), error);
}

Pipeline *pipeline_open(const HdfsSession *session, const Hdfs__LocatedBlock *block, const char *client_name,
                        GError **error)
{
    g_autoptr(Pipeline) pipeline = g_new0(Pipeline, 1);

    if (block->n_locs == 0) {
        error_format(error, NODE_ERROR_UNAVAILABLE, "the NameNode offers no DataNode");
        return NULL;
    }
    pipeline->session = session;
    pipeline->block = block;
    pipeline->stream = datanode_connect(session->namenode, &session->caller, block->locs[0]->id,
                                        block->block_token, session->cancel, error);
    if (pipeline->stream == NULL) {
        blame(pipeline, 0, error);
        return NULL;
    }
    return set_up(pipeline, client_name, error) ? g_steal_pointer(&pipeline) : NULL;
}

void pipeline_free(Pipeline *pipeline)
{
    g_clear_pointer(&pipeline->stream, stream_free);
    g_free(pipeline);
}

static bool read_acknowledgement(Pipeline *pipeline, GError **error)
{
    g_autoptr(Hdfs__PipelineAck) ack =
        stream_read_message(pipeline->stream, &hdfs__pipeline_ack__descriptor, error);

    if (ack == NULL)
        return blame(pipeline, 0, error);
    for (size_t i = 0; i < pipeline->block->n_locs; i++) {
        if (i >= ack->n_reply || ack->reply[i] != HDFS__STATUS__SUCCESS) {
            error_format(error, NODE_ERROR_UNAVAILABLE, "it did not take a packet");
            return blame(pipeline, i, error);
        }
    }
    if (ack->seqno != HEARTBEAT_SEQNO && ack->seqno != pipeline->n_acknowledged++) {
        error_format(error, NODE_ERROR_CORRUPT, "it acknowledged a packet out of turn");
        return blame(pipeline, 0, error);
    }
    return true;
}

static bool wait_until_in_flight(Pipeline *pipeline, int64_t count, GError **error)
{
    while (pipeline->n_sent - pipeline->n_acknowledged > count) {
        if (!read_acknowledgement(pipeline, error))
            return false;
    }
    return true;
}

/* All of a packet that precedes its data. An empty packet ends the block. */
static GByteArray *packet_head(const Pipeline *pipeline, const uint8_t *data, size_t size)
{
    Hdfs__PacketHeader header = HDFS__PACKET_HEADER__INIT;
    size_t n_chunks = (size + PIPELINE_CHUNK_SIZE - 1) / PIPELINE_CHUNK_SIZE;
    GByteArray *head = g_byte_array_sized_new(PIPELINE_HEADROOM);

    header.offset_in_block = pipeline->offset;
    header.seqno = pipeline->n_sent;
    header.last_packet_in_block = size == 0;
    header.data_len = (int32_t)size;

    size_t header_size = hdfs__packet_header__get_packed_size(&header);
    writable_put_u32(head, sizeof(uint32_t) * (1 + n_chunks) + size);
    writable_put_u16(head, header_size);
    g_byte_array_set_size(head, head->len + header_size);
    hdfs__packet_header__pack(&header, head->data + head->len - header_size);
    for (size_t start = 0; start < size; start += PIPELINE_CHUNK_SIZE)
        writable_put_u32(head, datanode_checksum(HDFS__CHECKSUM_TYPE__CHECKSUM_CRC32C, data + start,
                                                 MIN(PIPELINE_CHUNK_SIZE, size - start)));
    return head;
}

bool pipeline_send(Pipeline *pipeline, uint8_t *data, size_t size, GError **error)
{
    g_autoptr(GByteArray) head = packet_head(pipeline, data, size);

    g_assert(head->len <= PIPELINE_HEADROOM);
    memcpy(data - head->len, head->data, head->len);
    if (!stream_write(pipeline->stream, data - head->len, head->len + size, error))
        return blame(pipeline, 0, error);
    pipeline->offset += (int64_t)size;
    pipeline->n_sent++;
    return wait_until_in_flight(pipeline, MAX_PACKETS_IN_FLIGHT, error);
}

bool pipeline_finish(Pipeline *pipeline, GError **error)
{
    uint8_t room[PIPELINE_HEADROOM];

    return wait_until_in_flight(pipeline, 0, error) &&
           pipeline_send(pipeline, room + sizeof room, 0, error) && wait_until_in_flight(pipeline, 0, error);
}
