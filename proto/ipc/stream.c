#include "proto/ipc/stream.h"
#include "common/error.h"
#include "common/fd.h"
#include "proto/ipc/address.h"
#include "proto/ipc/cipher.h"
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/uio.h>

enum {
    READ_AHEAD = 4096,
    MAX_MESSAGE = 1 << 20,
    MAX_WRAPPED = 16 << 20,
    MAX_VARINT_SIZE = 5,
};

struct Stream {
    int fd;
    int timeout_ms;
    Cancel *cancel;
    SaslSession *session;
    Slice unwrapped;
    Cipher *read_cipher, *write_cipher;
    Slice ahead; /* in `buffer` */
    uint8_t buffer[READ_AHEAD];
};

static int connect_to(const AddressList *address, int timeout_ms, Cancel *cancel, GError **error)
{
    auto_fd int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    const int on = 1;
    int failure = 0;
    socklen_t size = sizeof failure;

    if (fd < 0 || (connect(fd, address->ai_addr, address->ai_addrlen) != 0 && errno != EINPROGRESS)) {
        failure = errno;
    } else {
        if (!cancel_wait(cancel, fd, POLLOUT, timeout_ms, error))
            return -1;
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &size);
    }
    if (failure != 0) {
        error_format(error, NODE_ERROR_UNAVAILABLE, "%s", g_strerror(failure));
        return -1;
    }
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    return fd_steal(&fd);
}

Stream *stream_connect(const char *host, uint16_t port, int timeout_ms, Cancel *cancel, GError **error)
{
    g_autoptr(AddressList) addresses = address_resolve(host, port, error);
    g_autoptr(GError) failure = NULL;

    if (addresses == NULL)
        return NULL;
    for (const AddressList *each = addresses; each != NULL; each = each->ai_next) {
        g_clear_error(&failure);
        int fd = connect_to(each, timeout_ms, cancel, &failure);
        if (fd >= 0)
            return stream_new(fd, timeout_ms, cancel);
    }
    g_propagate_prefixed_error(error, g_steal_pointer(&failure), "cannot connect: ");
    return NULL;
}

Stream *stream_new(int fd, int timeout_ms, Cancel *cancel)
{
    Stream *stream = g_new0(Stream, 1);

    stream->fd = fd;
    stream_set_limits(stream, timeout_ms, cancel);
    return stream;
}

void stream_free(Stream *stream)
{
    if (stream == NULL)
        return;
    fd_clear(&stream->fd);
    cancel_unref(stream->cancel);
    sasl_session_free(stream->session);
    cipher_free(stream->read_cipher);
    cipher_free(stream->write_cipher);
    g_free(stream);
}

void stream_set_limits(Stream *stream, int timeout_ms, Cancel *cancel)
{
    Cancel *previous = stream->cancel;

    stream->timeout_ms = timeout_ms;
    stream->cancel = cancel_ref(cancel);
    cancel_unref(previous);
}

/* Follows a failed transfer: waits if that is all it takes. *deadline_ms is 0 until the first wait. */
static bool await(Stream *stream, short events, int64_t *deadline_ms, GError **error)
{
    if (errno != EAGAIN && errno != EINTR)
        return error_set(error, NODE_ERROR_UNAVAILABLE, "%s", g_strerror(errno));

    int64_t now_ms = g_get_monotonic_time() / 1000;
    if (*deadline_ms == 0)
        *deadline_ms = now_ms + stream->timeout_ms;
    if (cancel_wait(stream->cancel, stream->fd, events, (int)MAX(0, *deadline_ms - now_ms), NULL))
        return true;
    return cancel_check(stream->cancel, error) &&
           error_set(error, NODE_ERROR_TIMED_OUT, "timed out after %d ms", stream->timeout_ms);
}

/* Moves what it can from `from` to the front of `room`. */
static void drain(Slice *from, struct iovec *room)
{
    Slice piece = {};

    slice_take(from, MIN(from->size, room->iov_len), &piece);
    if (piece.size == 0)
        return;
    memcpy(room->iov_base, piece.data, piece.size);
    *room = (struct iovec){(uint8_t *)room->iov_base + piece.size, room->iov_len - piece.size};
}

/* Bulk data lands in the caller's buffer, and the same system call brings the header that follows it. */
static bool receive(Stream *stream, void *buffer, size_t size, GError **error)
{
    struct iovec rooms[] = {{buffer, size}, {stream->buffer, sizeof stream->buffer}};
    int64_t deadline_ms = 0;

    drain(&stream->ahead, &rooms[0]);
    while (rooms[0].iov_len > 0) {
        if (!cancel_check(stream->cancel, error))
            return false;
        ssize_t count = readv(stream->fd, rooms, G_N_ELEMENTS(rooms));
        if (count == 0)
            return error_set(error, NODE_ERROR_UNAVAILABLE, "the peer closed the connection");
        if (count < 0) {
            if (!await(stream, POLLIN, &deadline_ms, error))
                return false;
            continue;
        }
        size_t wanted = MIN((size_t)count, rooms[0].iov_len);
        rooms[0] = (struct iovec){(uint8_t *)rooms[0].iov_base + wanted, rooms[0].iov_len - wanted};
        stream->ahead = (Slice){stream->buffer, (size_t)count - wanted};
    }
    return true;
}

static bool transmit(Stream *stream, Slice bytes, int flags, GError **error)
{
    int64_t deadline_ms = 0;
    Slice sent;

    while (bytes.size > 0) {
        ssize_t count = send(stream->fd, bytes.data, bytes.size, flags | MSG_NOSIGNAL);
        if (count >= 0)
            slice_take(&bytes, (size_t)count, &sent);
        else if (!await(stream, POLLOUT, &deadline_ms, error))
            return false;
    }
    return true;
}

static bool receive_token(Stream *stream, GError **error)
{
    uint32_t size;

    if (!receive(stream, &size, sizeof size, error))
        return false;
    size = GUINT32_FROM_BE(size);
    if (size > MAX_WRAPPED)
        return error_set(error, NODE_ERROR_CORRUPT, "a SASL token of %u bytes is too large", size);

    g_autofree uint8_t *token = g_malloc(size);
    return receive(stream, token, size, error) &&
           sasl_session_unwrap(stream->session, (Slice){token, size}, &stream->unwrapped, error);
}

bool stream_read(Stream *stream, void *buffer, size_t size, GError **error)
{
    if (stream->session != NULL) {
        struct iovec room = {buffer, size};

        for (drain(&stream->unwrapped, &room); room.iov_len > 0; drain(&stream->unwrapped, &room))
            if (!receive_token(stream, error))
                return false;
        return true;
    }
    if (!receive(stream, buffer, size, error))
        return false;
    if (stream->read_cipher != NULL)
        cipher_apply(stream->read_cipher, buffer, buffer, size);
    return true;
}

static bool transmit_wrapped(Stream *stream, Slice plain, GError **error)
{
    while (plain.size > 0) {
        Slice token;

        if (!sasl_session_wrap(stream->session, &plain, &token, error))
            return false;
        uint32_t size = GUINT32_TO_BE((uint32_t)token.size);
        if (!transmit(stream, (Slice){(const uint8_t *)&size, sizeof size}, MSG_MORE, error) ||
            !transmit(stream, token, 0, error))
            return false;
    }
    return true;
}

bool stream_write(Stream *stream, const void *buffer, size_t size, GError **error)
{
    if (!cancel_check(stream->cancel, error))
        return false;
    if (stream->session != NULL)
        return transmit_wrapped(stream, (Slice){buffer, size}, error);
    if (stream->write_cipher == NULL)
        return transmit(stream, (Slice){buffer, size}, 0, error);

    g_autofree uint8_t *encrypted = g_malloc(size);
    cipher_apply(stream->write_cipher, buffer, encrypted, size);
    return transmit(stream, (Slice){encrypted, size}, 0, error);
}

void *stream_read_message(Stream *stream, const ProtobufCMessageDescriptor *type, GError **error)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    uint8_t byte;
    uint32_t size;

    do {
        if (!stream_read(stream, &byte, 1, error))
            return NULL;
        g_byte_array_append(bytes, &byte, 1);
    } while (byte >= 0x80 && bytes->len < MAX_VARINT_SIZE);
    if (!frame_get_varint(&(Slice){bytes->data, bytes->len}, &size) || size > MAX_MESSAGE) {
        error_format(error, NODE_ERROR_CORRUPT, "oversized %s message", type->short_name);
        return NULL;
    }

    guint start = bytes->len;
    g_byte_array_set_size(bytes, start + size);
    if (!stream_read(stream, bytes->data + start, size, error))
        return NULL;
    return frame_get_message(&(Slice){bytes->data, bytes->len}, type, error);
}

bool stream_write_message(Stream *stream, const ProtobufCMessage *message, GError **error)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();

    frame_put_message(bytes, message);
    return stream_write(stream, bytes->data, bytes->len, error);
}

bool stream_has_input(Stream *stream)
{
    struct pollfd watched = {.fd = stream->fd, .events = POLLIN};

    return stream->unwrapped.size > 0 || stream->ahead.size > 0 || poll(&watched, 1, 0) > 0;
}

void stream_start_wrapping(Stream *stream, SaslSession *session)
{
    stream->session = session;
}

bool stream_start_cipher(Stream *stream, Slice read_key, Slice read_iv, Slice write_key, Slice write_iv,
                         GError **error)
{
    stream->read_cipher = cipher_new(read_key, read_iv, 0, error);
    if (stream->read_cipher != NULL)
        stream->write_cipher = cipher_new(write_key, write_iv, 0, error);
    return stream->write_cipher != NULL;
}
