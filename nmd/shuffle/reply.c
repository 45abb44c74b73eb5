#include "nmd/shuffle/reply.h"
#include "common/fd.h"
#include "proto/ipc/writable.h"
#include <errno.h>
#include <http_parser.h>
#include <inttypes.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/socket.h>

enum {
    TURN_BYTES = 4 << 20, /* then other connections get the thread */
    RETRY_AFTER_MS = 1000,
};

struct NmShuffleReply {
    NmShuffleRequest *request;
    NmShuffleGrant *grant;
    int keep_alive_s;
    NmShuffleProgress outcome; /* NM_SHUFFLE_MORE until the status is chosen */
    NmShuffleSegment *segments;
    unsigned n_segments, next_segment;
    /* What is being sent: text, then a range of a file. */
    GByteArray *text;
    int file;
    off_t offset, end;
};

static void append_head(NmShuffleReply *reply, int status, const char *headers, int64_t body_size)
{
    g_autofree char *head = g_strdup_printf(
        "HTTP/1.1 %d %s\r\nname: mapreduce\r\nversion: 1.0.0\r\n%sContent-Length: %" PRId64 "\r\n\r\n",
        status, http_status_str(status), headers, body_size);

    g_byte_array_append(reply->text, (const guint8 *)head, strlen(head));
}

static void refuse(NmShuffleReply *reply, int status, const char *text)
{
    g_autoptr(GString) headers =
        g_string_new("Content-Type: text/plain; charset=UTF-8\r\nConnection: close\r\n");

    /* Fetchers read this header as milliseconds. */
    if (status == HTTP_STATUS_TOO_MANY_REQUESTS)
        g_string_append_printf(headers, "Retry-After: %d\r\n", RETRY_AFTER_MS);
    append_head(reply, status, headers->str, (int64_t)strlen(text));
    g_byte_array_append(reply->text, (const guint8 *)text, strlen(text));
    reply->outcome = NM_SHUFFLE_REFUSED;
}

static void append_segment_header(const NmShuffleReply *reply, unsigned i, GByteArray *out)
{
    writable_put_text(out, g_ptr_array_index(reply->request->maps, i));
    writable_put_vint(out, reply->segments[i].stored_size);
    writable_put_vint(out, reply->segments[i].raw_size);
    writable_put_vint(out, reply->request->reduce);
}

static void announce(NmShuffleReply *reply, int64_t body_size)
{
    g_autoptr(GString) headers = g_string_new(NULL);

    g_string_printf(headers, "ReplyHash: %s\r\n", reply->grant->reply_hash);
    if (reply->keep_alive_s > 0)
        g_string_append_printf(headers, "Connection: keep-alive\r\nKeep-Alive: timeout=%d\r\n",
                               reply->keep_alive_s);
    else
        g_string_append(headers, "Connection: close\r\n");
    append_head(reply, HTTP_STATUS_OK, headers->str, body_size);
    reply->outcome = reply->keep_alive_s > 0 ? NM_SHUFFLE_KEEP_ALIVE : NM_SHUFFLE_CLOSE;
}

/* The status and length come first, so every output is checked before a byte is sent. */
static void choose_status(NmShuffleReply *reply, NmShuffleOutputs *outputs)
{
    const NmShuffleRequest *request = reply->request;
    g_autoptr(GByteArray) headers = g_byte_array_new();
    g_autoptr(GError) error = NULL;
    int64_t data_size = 0;

    reply->segments = g_new0(NmShuffleSegment, request->maps->len);
    for (unsigned i = 0; i < request->maps->len; i++) {
        if (!nm_shuffle_outputs_find(outputs, reply->grant, g_ptr_array_index(request->maps, i),
                                     request->reduce, &reply->segments[i], &error)) {
            g_warning("%s: cannot shuffle to reducer %d: %s", request->job, request->reduce, error->message);
            refuse(reply, HTTP_STATUS_INTERNAL_SERVER_ERROR, error->message);
            return;
        }
        if (reply->segments[i].stored_size > INT64_MAX / 2 - data_size) {
            refuse(reply, HTTP_STATUS_INTERNAL_SERVER_ERROR, "The map outputs are too large for one reply");
            return;
        }
        append_segment_header(reply, i, headers);
        data_size += reply->segments[i].stored_size;
    }
    reply->n_segments = request->maps->len;
    announce(reply, data_size + headers->len);
}

static bool begin_segment(NmShuffleReply *reply)
{
    unsigned i = reply->next_segment++;
    const NmShuffleSegment *segment = &reply->segments[i];
    g_autoptr(GError) error = NULL;

    fd_clear(&reply->file);
    reply->file =
        nm_shuffle_segment_open(segment, reply->grant, g_ptr_array_index(reply->request->maps, i), &error);
    if (reply->file < 0) {
        g_warning("%s: shuffle broke off: %s", reply->request->job, error->message);
        return false;
    }
    append_segment_header(reply, i, reply->text);
    reply->offset = segment->offset;
    reply->end = segment->offset + segment->stored_size;
    return true;
}

static ssize_t send_text(NmShuffleReply *reply, int socket)
{
    int more = reply->offset < reply->end ? MSG_MORE : 0;
    ssize_t count = send(socket, reply->text->data, reply->text->len, MSG_NOSIGNAL | more);

    if (count > 0)
        g_byte_array_remove_range(reply->text, 0, count);
    return count;
}

static ssize_t send_range(NmShuffleReply *reply, int socket, uint64_t *sent)
{
    ssize_t count =
        sendfile(socket, reply->file, &reply->offset, MIN(reply->end - reply->offset, TURN_BYTES));

    if (count > 0)
        *sent += count;
    else if (count == 0)
        g_warning("%s: shuffle broke off: a map output was truncated", reply->request->job);
    else if (errno == EIO)
        g_warning("%s: shuffle broke off: %s", reply->request->job, g_strerror(EIO));
    return count;
}

NmShuffleProgress nm_shuffle_reply_send(NmShuffleReply *reply, NmShuffleOutputs *outputs, int socket,
                                        uint64_t *sent)
{
    if (reply->outcome == NM_SHUFFLE_MORE)
        choose_status(reply, outputs);
    for (size_t turn = 0;;) {
        if (reply->offset == reply->end && reply->next_segment < reply->n_segments && !begin_segment(reply))
            return NM_SHUFFLE_BROKEN;
        if (reply->text->len == 0 && reply->offset == reply->end)
            return reply->outcome;
        if (turn >= TURN_BYTES)
            return NM_SHUFFLE_MORE;

        ssize_t count = reply->text->len > 0 ? send_text(reply, socket) : send_range(reply, socket, sent);
        if (count <= 0)
            return count < 0 && (errno == EAGAIN || errno == EINTR) ? NM_SHUFFLE_MORE : NM_SHUFFLE_BROKEN;
        turn += count;
    }
}

NmShuffleReply *nm_shuffle_reply_new(NmShuffleRequest *request, NmShuffleGrant *grant, int keep_alive_s)
{
    NmShuffleReply *reply = g_new0(NmShuffleReply, 1);

    reply->request = request;
    reply->grant = grant;
    reply->keep_alive_s = keep_alive_s;
    reply->text = g_byte_array_new();
    reply->file = -1;
    return reply;
}

NmShuffleReply *nm_shuffle_reply_new_refusal(int status, const char *text)
{
    NmShuffleReply *reply = nm_shuffle_reply_new(NULL, NULL, 0);

    refuse(reply, status, text);
    return reply;
}

void nm_shuffle_reply_free(NmShuffleReply *reply)
{
    g_clear_pointer(&reply->request, nm_shuffle_request_free);
    g_clear_pointer(&reply->grant, nm_shuffle_grant_free);
    g_byte_array_unref(reply->text);
    fd_clear(&reply->file);
    g_free(reply->segments);
    g_free(reply);
}
