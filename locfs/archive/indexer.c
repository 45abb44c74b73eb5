#include "common/error.h"
#include "common/fd.h"
#include "locfs/archive/index_format.h"
#include "locfs/archive/indexer_child.h"
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    /* As long as the child's limit on processor time, which a hung disk does not use up. */
    SILENCE_TIMEOUT_MS = 3600 * 1000,
    EXIT_TIMEOUT_MS = 1000,
    SOCKET_BUFFER_BYTES = 2 << 20,
    MAX_MESSAGE_BYTES = 256 << 10,
};

struct Indexer {
    pid_t pid;
    int socket;
};

struct IndexerStream {
    int socket, lifeline, blob_fd;
    Cancel *cancel;
    bool replied;
};

Indexer *indexer_new(GError **error)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) {
        error_format_errno(error, "cannot start the archive indexer");
        return NULL;
    }
    auto_fd int ours = ends[0];
    auto_fd int theirs = ends[1];
    pid_t pid = fork();
    if (pid == 0)
        indexer_child_serve(theirs);
    if (pid < 0) {
        error_format_errno(error, "cannot start the archive indexer");
        return NULL;
    }
    Indexer *indexer = g_new(Indexer, 1);
    *indexer = (Indexer){.pid = pid, .socket = fd_steal(&ours)};
    return indexer;
}

void indexer_free(Indexer *indexer)
{
    if (indexer == NULL)
        return;
    shutdown(indexer->socket, SHUT_RDWR);
    close(indexer->socket);
    TEMP_FAILURE_RETRY(waitpid(indexer->pid, NULL, 0));
    g_free(indexer);
}

int indexer_get_fd(const Indexer *indexer)
{
    return indexer->socket;
}

static GVariant *new_string(const char *text)
{
    return g_variant_new_maybe(G_VARIANT_TYPE_BYTESTRING,
                               text != NULL ? g_variant_new_bytestring(text) : NULL);
}

static bool send_job(Indexer *indexer, const IndexerOptions *options, bool is_stream, IndexerStream *job,
                     GError **error)
{
    g_autoptr(GVariant) request = g_variant_ref_sink(g_variant_new(
        "(bu@may@mayttx)", is_stream, options->format, new_string(options->jar_name),
        new_string(options->pattern), options->size, options->max_expanded_bytes, options->default_mtime_ns));
    int ends[2], buffer_bytes = SOCKET_BUFFER_BYTES;

    if (g_variant_get_size(request) > JOB_MAX_BYTES)
        return error_set(error, NODE_ERROR_LIMIT, "the pattern exceeds the limit of %d KB",
                         JOB_MAX_BYTES >> 10);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set_errno(error, "cannot start indexing");
    job->socket = ends[0];
    auto_fd int socket = ends[1];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_set_errno(error, "cannot start indexing");
    job->lifeline = ends[1];
    auto_fd int lifeline = ends[0];
    setsockopt(job->socket, SOL_SOCKET, SO_SNDBUF, &buffer_bytes, sizeof buffer_bytes);

    int fds[JOB_N_FDS] = {[JOB_SOCKET] = socket, [JOB_BLOB] = job->blob_fd, [JOB_LIFELINE] = lifeline};
    if (fd_send(indexer->socket, g_variant_get_data(request), g_variant_get_size(request), fds, JOB_N_FDS) <
        0)
        return error_set_errno(error, "cannot reach the archive indexer");
    return true;
}

static IndexerStream *start_job(Indexer *indexer, const IndexerOptions *options, bool is_stream, int blob_fd,
                                Cancel *cancel, GError **error)
{
    g_autoptr(IndexerStream) job = g_new(IndexerStream, 1);

    *job = (IndexerStream){.socket = -1, .lifeline = -1, .blob_fd = blob_fd, .cancel = cancel_ref(cancel)};
    return send_job(indexer, options, is_stream, job, error) ? g_steal_pointer(&job) : NULL;
}

static bool receive(IndexerStream *job, void *buffer, size_t size, GError **error)
{
    for (uint8_t *next = buffer; size > 0;) {
        if (!cancel_wait(job->cancel, job->socket, POLLIN, SILENCE_TIMEOUT_MS, error))
            return false;
        ssize_t got = TEMP_FAILURE_RETRY(read(job->socket, next, size));
        if (got <= 0)
            return error_set(error, NODE_ERROR_FAILED,
                             "the process that indexes the archive crashed, or ran out of memory or time");
        next += got;
        size -= (size_t)got;
    }
    return true;
}

/* The child has parsed a stranger's bytes, so its reply is checked like any other input. */
static Index *receive_index(IndexerStream *job, GError **error)
{
    JobReply reply;

    if (!receive(job, &reply, sizeof reply, error))
        return NULL;
    bool sane = reply.size <= (reply.failed ? MAX_MESSAGE_BYTES : INDEX_MAX_BYTES);
    g_autofree char *body = sane ? g_try_malloc(reply.size + 1) : NULL;
    if (body == NULL) {
        error_format(error, NODE_ERROR_LIMIT, "the archive's index does not fit in memory");
        return NULL;
    }
    if (!receive(job, body, reply.size, error))
        return NULL;
    job->replied = true;
    if (reply.failed) {
        g_autofree char *message = g_utf8_make_valid(body, (gssize)reply.size);
        error_format(error, reply.code <= NODE_ERROR_UNSUPPORTED ? reply.code : NODE_ERROR_FAILED, "%s",
                     message);
        return NULL;
    }
    g_autoptr(GBytes) bytes = g_bytes_new_take(g_steal_pointer(&body), reply.size);
    return index_open(bytes, error);
}

Index *indexer_read_zip(Indexer *indexer, const IndexerOptions *options, int blob_fd, Cancel *cancel,
                        GError **error)
{
    g_autoptr(IndexerStream) job = start_job(indexer, options, false, blob_fd, cancel, error);

    return job != NULL ? indexer_stream_finish(job, error) : NULL;
}

IndexerStream *indexer_stream_new(Indexer *indexer, const IndexerOptions *options, int out_fd, Cancel *cancel,
                                  GError **error)
{
    return start_job(indexer, options, true, out_fd, cancel, error);
}

bool indexer_stream_write(void *stream, const void *bytes, size_t size, GError **error)
{
    IndexerStream *job = stream;

    if (!cancel_check(job->cancel, error))
        return false;
    for (const uint8_t *next = bytes; size > 0;) {
        ssize_t sent = send(job->socket, next, size, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent >= 0) {
            next += sent;
            size -= (size_t)sent;
        } else if (errno == EAGAIN || errno == EINTR) {
            if (!cancel_wait(job->cancel, job->socket, POLLOUT, SILENCE_TIMEOUT_MS, error))
                return false;
        } else if (errno == EPIPE || errno == ECONNRESET) {
            g_autoptr(Index) early = receive_index(job, error);
            return early != NULL && error_set(error, NODE_ERROR_FAILED, "the indexer ended before its input");
        } else {
            return error_set_errno(error, "cannot pass the archive to the indexer");
        }
    }
    return true;
}

Index *indexer_stream_finish(IndexerStream *stream, GError **error)
{
    shutdown(stream->socket, SHUT_WR);
    return receive_index(stream, error);
}

void indexer_stream_free(IndexerStream *stream)
{
    if (stream == NULL)
        return;
    /* This kills the child. Its socket closes once it can no longer write to the blob. */
    fd_clear(&stream->lifeline);
    if (stream->socket >= 0 && !stream->replied)
        poll(&(struct pollfd){.fd = stream->socket}, 1, EXIT_TIMEOUT_MS);
    fd_clear(&stream->socket);
    cancel_unref(stream->cancel);
    g_free(stream);
}
