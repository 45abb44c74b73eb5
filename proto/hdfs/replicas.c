#include "proto/hdfs/replicas.h"
#include "common/error.h"
#include "proto/hdfs/packets.h"
#include "proto/hdfs/state.h"

enum {
    SUSPECT_S = 120,
    MAX_SUSPECTS = 1024,
};

typedef struct Operation Operation;

struct Operation {
    const HdfsReader *reader;
    const Hdfs__ExtendedBlock *block;
    /* Sets *reusable if the connection can take another request. */
    bool (*run)(Operation *operation, Stream *stream, Hdfs__BaseHeader *header, bool *reusable,
                GError **error);
    /* Reading */
    uint64_t offset, end;
    Sink *sink;
    /* Asking for the checksum */
    Hdfs__BlockOpResponse *response;
};

static char *describe(const Replica *replica)
{
    return g_strdup_printf("%s:%u", replica->datanode->ip_addr, replica->datanode->xfer_port);
}

static int now_s(void)
{
    return (int)(g_get_monotonic_time() / G_USEC_PER_SEC);
}

static bool is_suspect(Hdfs *hdfs, const Replica *replica)
{
    g_autofree char *address = describe(replica);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&hdfs->lock);
    void *failed_s = NULL;

    return g_hash_table_lookup_extended(hdfs->suspects, address, NULL, &failed_s) &&
           now_s() - GPOINTER_TO_INT(failed_s) < SUSPECT_S;
}

static void suspect(Hdfs *hdfs, const Replica *replica)
{
    g_mutex_lock(&hdfs->lock);
    if (g_hash_table_size(hdfs->suspects) == MAX_SUSPECTS)
        g_hash_table_remove_all(hdfs->suspects);
    g_hash_table_insert(hdfs->suspects, describe(replica), GINT_TO_POINTER(now_s()));
    g_mutex_unlock(&hdfs->lock);
}

bool replicas_are_suspect(const HdfsReader *reader, const GArray *replicas)
{
    for (guint i = 0; i < replicas->len; i++)
        if (!is_suspect(reader->namenode->hdfs, &g_array_index(replicas, Replica, i)))
            return false;
    return true;
}

/* Takes `stream`, and keeps it under `key` if it is still good. */
static bool run_on(Operation *operation, Stream *stream, const Replica *replica, const char *key,
                   GError **error)
{
    Hdfs *hdfs = operation->reader->namenode->hdfs;
    Hdfs__BaseHeader header = HDFS__BASE_HEADER__INIT;
    bool reusable = false;

    header.block = (Hdfs__ExtendedBlock *)operation->block;
    header.token = (Rpc__Token *)replica->token;
    stream_set_limits(stream, hdfs->socket_timeout_ms, operation->reader->cancel);
    bool done = operation->run(operation, stream, &header, &reusable, error);
    stream_set_limits(stream, hdfs->socket_timeout_ms, NULL);
    if (reusable)
        idle_set_put(hdfs->idle_datanodes, key, stream);
    else
        stream_free(stream);
    return done;
}

static bool sink_failed(const Operation *operation)
{
    return operation->sink != NULL && operation->sink->failed;
}

static bool try_replica(Operation *operation, const Replica *replica, GError **error)
{
    const HdfsReader *reader = operation->reader;
    g_autofree char *address = describe(replica);
    /* Each cluster sets its own terms for a connection. */
    g_autofree char *key = g_strconcat(address, " ", reader->namenode->authority, NULL);
    Stream *stream = idle_set_take(reader->namenode->hdfs->idle_datanodes, key);

    if (stream != NULL) {
        g_autoptr(GError) failure = NULL;

        if (run_on(operation, stream, replica, key, &failure))
            return true;
        /* The DataNode may have closed it while it was idle. */
        if (!error_is(failure, NODE_ERROR_UNAVAILABLE) || sink_failed(operation)) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return false;
        }
    }
    stream = datanode_connect(reader->namenode, reader->caller, replica->datanode, replica->token,
                              reader->cancel, error);
    return stream != NULL && run_on(operation, stream, replica, key, error);
}

/* The NameNode's order, which is by distance, but with suspects last. */
static GArray *sort_replicas(Hdfs *hdfs, const GArray *replicas)
{
    GArray *sorted = g_array_sized_new(false, false, sizeof(Replica), replicas->len);
    guint n_trusted = 0;

    for (guint i = 0; i < replicas->len; i++) {
        const Replica *replica = &g_array_index(replicas, Replica, i);

        g_array_insert_vals(sorted, is_suspect(hdfs, replica) ? sorted->len : n_trusted++, replica, 1);
    }
    return sorted;
}

static bool try_each(Operation *operation, const GArray *replicas, GError **error)
{
    Hdfs *hdfs = operation->reader->namenode->hdfs;
    g_autoptr(GArray) sorted = sort_replicas(hdfs, replicas);
    g_autoptr(GString) causes = g_string_new(sorted->len == 0 ? ": no DataNode has it" : "");
    bool all_corrupt = sorted->len > 0;

    for (guint i = 0; i < sorted->len; i++) {
        const Replica *replica = &g_array_index(sorted, Replica, i);
        g_autoptr(GError) failure = NULL;

        if (try_replica(operation, replica, &failure))
            return true;
        if (sink_failed(operation) || error_is(failure, NODE_ERROR_CANCELLED)) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return false;
        }
        if (error_is(failure, NODE_ERROR_UNAVAILABLE) || error_is(failure, NODE_ERROR_TIMED_OUT))
            suspect(hdfs, replica);
        all_corrupt &= error_is(failure, NODE_ERROR_CORRUPT);
        g_autofree char *address = describe(replica);
        g_string_append_printf(causes, "%s DataNode %s: %s", i == 0 ? ":" : ";", address, failure->message);
    }
    g_autofree char *text = g_utf8_make_valid(causes->str, -1);
    return error_set(error, all_corrupt ? NODE_ERROR_CORRUPT : NODE_ERROR_UNAVAILABLE,
                     "cannot read blk_%" G_GINT64_FORMAT "%s", (int64_t)operation->block->block_id, text);
}

static bool run_read(Operation *operation, Stream *stream, Hdfs__BaseHeader *header, bool *reusable,
                     GError **error)
{
    Hdfs__ClientOperationHeader client = HDFS__CLIENT_OPERATION_HEADER__INIT;
    Hdfs__OpReadBlock request = HDFS__OP_READ_BLOCK__INIT;
    uint64_t count_before = operation->sink->count;

    client.base_header = header;
    client.client_name = "DFSClient_locfs";
    request.header = &client;
    request.offset = operation->offset;
    request.len = operation->end - operation->offset;

    g_autoptr(Hdfs__BlockOpResponse) response =
        datanode_request(stream, DATANODE_OP_READ_BLOCK, &request.base, NULL, error);
    bool done = response != NULL && packets_receive(stream, response->read_op_checksum_info, request.offset,
                                                    request.len, operation->sink, error);
    operation->offset += operation->sink->count - count_before;
    *reusable = done && packets_finish(stream);
    return done;
}

bool replicas_read(const HdfsReader *reader, const Hdfs__ExtendedBlock *block, const GArray *replicas,
                   uint64_t offset, uint64_t length, Sink *sink, GError **error)
{
    Operation operation = {reader, block, run_read, .offset = offset, .end = offset + length, .sink = sink};

    return length == 0 || try_each(&operation, replicas, error);
}

static bool run_checksum(Operation *operation, Stream *stream, Hdfs__BaseHeader *header, bool *reusable,
                         GError **error)
{
    Hdfs__OpBlockChecksum request = HDFS__OP_BLOCK_CHECKSUM__INIT;

    request.header = header;
    g_autoptr(Hdfs__BlockOpResponse) response =
        datanode_request(stream, DATANODE_OP_BLOCK_CHECKSUM, &request.base, NULL, error);
    if (response == NULL)
        return false;
    if (response->checksum_response == NULL)
        return error_set(error, NODE_ERROR_CORRUPT, "the answer has no checksum");
    operation->response = g_steal_pointer(&response);
    *reusable = true;
    return true;
}

Hdfs__BlockOpResponse *replicas_get_checksum(const HdfsReader *reader, const Hdfs__ExtendedBlock *block,
                                             const GArray *replicas, GError **error)
{
    Operation operation = {reader, block, run_checksum};

    return try_each(&operation, replicas, error) ? operation.response : NULL;
}
