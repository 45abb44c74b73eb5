#include "proto/hdfs_writer/writer.h"
#include "common/error.h"
#include "proto/hdfs_writer/pipeline.h"
#include <string.h>

enum {
    FLAG_CREATE = 1,
    FLAG_OVERWRITE = 2,
    FLAG_SHOULD_REPLICATE = 128,
    PIPELINE_ATTEMPTS = 4,
    LEASE_RENEWAL_US = 30 * G_USEC_PER_SEC,
    /* The pauses between questions to a NameNode that has not yet heard from the DataNodes. */
    FIRST_PAUSE_MS = 2,
    LAST_PAUSE_MS = 32768,
};

PROTO_AUTOPTR(Hdfs__CreateResponse)
PROTO_AUTOPTR(Hdfs__AddBlockResponse)
PROTO_AUTOPTR(Hdfs__CompleteResponse)

struct HdfsWriter {
    const HdfsSession *session;
    char *path, *client_name;
    uint64_t file_id, block_size;
    int64_t renewed_us;
    Hdfs__AddBlockResponse *added; /* the latest block */
    Pipeline *pipeline;            /* NULL between blocks */
    uint64_t sent;                 /* of the open block */
    size_t buffered;
    uint8_t packet[PIPELINE_HEADROOM + PIPELINE_PACKET_SIZE];
};

static void *call(const HdfsWriter *writer, const char *method, const ProtobufCMessage *request,
                  const ProtobufCMessageDescriptor *response_type, char **exception, GError **error)
{
    const HdfsSession *session = writer->session;

    return namenode_call(session->namenode, &session->caller, method, request, response_type, session->cancel,
                         exception, error);
}

static bool create(HdfsWriter *writer, unsigned mode, const Hdfs__FsServerDefaults *defaults, GError **error)
{
    Hdfs__FsPermission permission = HDFS__FS_PERMISSION__INIT;
    Hdfs__CryptoProtocolVersion zones = HDFS__CRYPTO_PROTOCOL_VERSION__ENCRYPTION_ZONES;
    Hdfs__CreateRequest request = HDFS__CREATE_REQUEST__INIT;

    writer->block_size = MAX(defaults->block_size / PIPELINE_CHUNK_SIZE, 1) * PIPELINE_CHUNK_SIZE;
    permission.perm = mode;
    request.src = writer->path;
    request.masked = &permission;
    request.client_name = writer->client_name;
    request.create_flag = FLAG_CREATE | FLAG_OVERWRITE | FLAG_SHOULD_REPLICATE;
    request.replication = defaults->replication;
    request.block_size = writer->block_size;
    /* Without a version, the NameNode's answer in a zone would not name the cause. */
    request.n_crypto_protocol_version = 1;
    request.crypto_protocol_version = &zones;

    g_autoptr(Hdfs__CreateResponse) response =
        call(writer, "create", &request.base, &hdfs__create_response__descriptor, NULL, error);
    if (response == NULL)
        return false;
    if (response->fs == NULL)
        return error_set(error, NODE_ERROR_CORRUPT, "the NameNode did not describe the new file");
    if (response->fs->file_encryption_info != NULL) {
        hdfs_session_delete(writer->session, writer->path, NULL);
        return error_set(error, NODE_ERROR_UNSUPPORTED, "writing into an encryption zone is not supported");
    }
    writer->file_id = response->fs->file_id;
    writer->renewed_us = g_get_monotonic_time();
    return true;
}

HdfsWriter *hdfs_writer_create(const HdfsSession *session, const char *path, unsigned mode, GError **error)
{
    g_autoptr(Hdfs__FsServerDefaults) defaults =
        namenode_get_defaults(session->namenode, &session->caller, session->cancel, error);

    if (defaults == NULL)
        return NULL;

    g_autoptr(HdfsWriter) writer = g_new0(HdfsWriter, 1);
    g_autofree char *unique = g_uuid_string_random();

    writer->session = session;
    writer->path = g_strdup(path);
    writer->client_name = g_strconcat("DFSClient_nmd_", unique, NULL);
    return create(writer, mode, defaults, error) ? g_steal_pointer(&writer) : NULL;
}

static void set_latest_block(HdfsWriter *writer, Hdfs__AddBlockResponse *added)
{
    if (writer->added != NULL)
        hdfs__add_block_response__free_unpacked(writer->added, NULL);
    writer->added = added;
}

void hdfs_writer_free(HdfsWriter *writer)
{
    g_clear_pointer(&writer->pipeline, pipeline_free);
    set_latest_block(writer, NULL);
    g_free(writer->path);
    g_free(writer->client_name);
    g_free(writer);
}

static Hdfs__ExtendedBlock *latest_block(const HdfsWriter *writer)
{
    return writer->added != NULL ? writer->added->block->b : NULL;
}

static bool pause_for_replicas(const HdfsWriter *writer, int *pause_ms, GError **error)
{
    if (*pause_ms > LAST_PAUSE_MS)
        return error_set(error, NODE_ERROR_TIMED_OUT, "the NameNode has not heard of enough replicas");
    *pause_ms *= 2;
    return cancel_wait(writer->session->cancel, -1, 0, *pause_ms / 2, error);
}

static Hdfs__AddBlockResponse *add_block(const HdfsWriter *writer, GError **error)
{
    Hdfs__AddBlockRequest request = HDFS__ADD_BLOCK_REQUEST__INIT;
    int pause_ms = FIRST_PAUSE_MS;

    request.src = writer->path;
    request.client_name = writer->client_name;
    request.previous = latest_block(writer);
    request.n_exclude_nodes = writer->session->suspects->len;
    request.exclude_nodes = (Hdfs__DatanodeInfo **)writer->session->suspects->pdata;
    request.has_file_id = true;
    request.file_id = writer->file_id;
    do {
        g_autofree char *exception = NULL;
        Hdfs__AddBlockResponse *response =
            call(writer, "addBlock", &request.base, &hdfs__add_block_response__descriptor, &exception, error);

        if (exception == NULL || !g_str_has_suffix(exception, ".NotReplicatedYetException"))
            return response;
        g_clear_error(error);
    } while (pause_for_replicas(writer, &pause_ms, error));
    return NULL;
}

static bool abandon_block(const HdfsWriter *writer, Hdfs__ExtendedBlock *block)
{
    Hdfs__AbandonBlockRequest request = HDFS__ABANDON_BLOCK_REQUEST__INIT;

    request.b = block;
    request.src = writer->path;
    request.holder = writer->client_name;
    request.has_file_id = true;
    request.file_id = writer->file_id;
    return hdfs_session_call(writer->session, "abandonBlock", &request.base,
                             &hdfs__abandon_block_response__descriptor, NULL);
}

/* The first failure is the one to report: that no DataNode is left only follows from it. */
static bool begin_block(HdfsWriter *writer, GError **error)
{
    g_autoptr(GError) first = NULL;

    for (int attempt = 0; attempt < PIPELINE_ATTEMPTS; attempt++) {
        g_autoptr(Hdfs__AddBlockResponse) added = add_block(writer, first == NULL ? &first : NULL);

        if (added == NULL)
            break;
        writer->pipeline =
            pipeline_open(writer->session, added->block, writer->client_name, first == NULL ? &first : NULL);
        if (writer->pipeline != NULL) {
            set_latest_block(writer, g_steal_pointer(&added));
            return true;
        }
        if (!abandon_block(writer, added->block->b))
            break;
    }
    g_propagate_error(error, g_steal_pointer(&first));
    return false;
}

static bool end_block(HdfsWriter *writer, GError **error)
{
    g_autoptr(Pipeline) pipeline = g_steal_pointer(&writer->pipeline);
    Hdfs__ExtendedBlock *block = latest_block(writer);

    block->has_num_bytes = true;
    block->num_bytes = writer->sent;
    writer->sent = 0;
    return pipeline_finish(pipeline, error);
}

static bool renew_lease_if_due(HdfsWriter *writer, GError **error)
{
    Hdfs__RenewLeaseRequest request = HDFS__RENEW_LEASE_REQUEST__INIT;
    int64_t now_us = g_get_monotonic_time();

    if (now_us - writer->renewed_us < LEASE_RENEWAL_US)
        return true;
    writer->renewed_us = now_us;
    request.client_name = writer->client_name;
    return hdfs_session_call(writer->session, "renewLease", &request.base,
                             &hdfs__renew_lease_response__descriptor, error);
}

static bool send_buffered(HdfsWriter *writer, GError **error)
{
    if (!cancel_check(writer->session->cancel, error) || !renew_lease_if_due(writer, error) ||
        (writer->pipeline == NULL && !begin_block(writer, error)) ||
        !pipeline_send(writer->pipeline, writer->packet + PIPELINE_HEADROOM, writer->buffered, error))
        return false;
    writer->sent += writer->buffered;
    writer->buffered = 0;
    return writer->sent < writer->block_size || end_block(writer, error);
}

bool hdfs_writer_write(HdfsWriter *writer, const void *data, size_t size, GError **error)
{
    for (const uint8_t *next = data; size > 0;) {
        size_t room = MIN(PIPELINE_PACKET_SIZE, writer->block_size - writer->sent) - writer->buffered;
        size_t count = MIN(size, room);

        memcpy(writer->packet + PIPELINE_HEADROOM + writer->buffered, next, count);
        writer->buffered += count;
        next += count;
        size -= count;
        if (count == room && !send_buffered(writer, error))
            return false;
    }
    return true;
}

bool hdfs_writer_complete(HdfsWriter *writer, GError **error)
{
    Hdfs__CompleteRequest request = HDFS__COMPLETE_REQUEST__INIT;
    int pause_ms = FIRST_PAUSE_MS;

    if ((writer->buffered > 0 && !send_buffered(writer, error)) ||
        (writer->pipeline != NULL && !end_block(writer, error)))
        return false;
    request.src = writer->path;
    request.client_name = writer->client_name;
    request.last = latest_block(writer);
    request.has_file_id = true;
    request.file_id = writer->file_id;
    do {
        g_autoptr(Hdfs__CompleteResponse) response =
            call(writer, "complete", &request.base, &hdfs__complete_response__descriptor, NULL, error);

        if (response == NULL || response->result)
            return response != NULL;
    } while (pause_for_replicas(writer, &pause_ms, error));
    return false;
}
