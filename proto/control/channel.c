#include "proto/control/channel.h"
#include "common/error.h"
#include "common/fd.h"
#include <errno.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    LENGTH_SIZE = 4,
    READ_SIZE = 64 << 10,
    /* A peer that leaves this much unread has stopped reading. */
    MAX_UNSENT = 4 * CHANNEL_MAX_MESSAGE,
    ACCEPT_PAUSE_MS = 100,
    /* A peer whose messages have taken this long waits for the loop's next turn. */
    TURN_US = 5000,
};

GBytes *proto_pack(const ProtobufCMessage *message)
{
    uint8_t *bytes = g_malloc(protobuf_c_message_get_packed_size(message) + 1);

    return g_bytes_new_take(bytes, protobuf_c_message_pack(message, bytes));
}

void *proto_copy(const ProtobufCMessage *message)
{
    g_autoptr(GBytes) packed = proto_pack(message);
    void *copy = protobuf_c_message_unpack(message->descriptor, NULL, g_bytes_get_size(packed),
                                           g_bytes_get_data(packed, NULL));

    g_assert(copy != NULL);
    return copy;
}

/* sun_path is short, so the socket is named through a descriptor of its directory, which is returned. */
static int get_address(const char *path, struct sockaddr_un *address)
{
    g_autofree char *dir = g_path_get_dirname(path);
    g_autofree char *name = g_path_get_basename(path);
    int dir_fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (dir_fd < 0)
        return -1;
    g_autofree char *short_path = fd_path(dir_fd, name);

    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    g_strlcpy(address->sun_path, short_path, sizeof address->sun_path);
    return dir_fd;
}

int channel_listen(const char *path, GError **error)
{
    struct sockaddr_un address;
    auto_fd int dir_fd = get_address(path, &address);
    auto_fd int fd = dir_fd < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0 || (unlink(address.sun_path) != 0 && errno != ENOENT) ||
        bind(fd, (struct sockaddr *)&address, sizeof address) != 0 || chmod(address.sun_path, 0666) != 0 ||
        listen(fd, SOMAXCONN) != 0) {
        error_format_errno(error, "cannot listen on %s", path);
        return -1;
    }
    return fd_steal(&fd);
}

int channel_connect(const char *path, GError **error)
{
    struct sockaddr_un address;
    auto_fd int dir_fd = get_address(path, &address);
    auto_fd int fd = dir_fd < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd >= 0 && TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof address)) == 0)
        return fd_steal(&fd);
    if (errno == ENOENT)
        error_format(error, NODE_ERROR_UNAVAILABLE, "cannot connect to %s: %s", path, g_strerror(errno));
    else
        error_format_errno(error, "cannot connect to %s", path);
    return -1;
}

static void append_frame(GByteArray *out, const ProtobufCMessage *message, unsigned size)
{
    unsigned start = out->len;
    uint32_t length = GUINT32_TO_BE(size);

    g_byte_array_set_size(out, start + LENGTH_SIZE + size);
    memcpy(out->data + start, &length, LENGTH_SIZE);
    protobuf_c_message_pack(message, out->data + start + LENGTH_SIZE);
}

static bool parse_length(const uint8_t *bytes, size_t *size, GError **error)
{
    uint32_t length;

    memcpy(&length, bytes, LENGTH_SIZE);
    *size = GUINT32_FROM_BE(length);
    return *size <= CHANNEL_MAX_MESSAGE ||
           error_set(error, NODE_ERROR_LIMIT, "a message of %zu bytes is over the limit of %d", *size,
                     CHANNEL_MAX_MESSAGE);
}

static void *parse_body(Arena *arena, const ProtobufCMessageDescriptor *type, const uint8_t *bytes,
                        size_t size, GError **error)
{
    void *message = protobuf_c_message_unpack(type, arena_get_allocator(arena), size, bytes);

    if (message == NULL)
        error_format(error, NODE_ERROR_CORRUPT, "malformed %s", type->name);
    return message;
}

static bool fail_transfer(GError **error)
{
    if (errno == ENODATA || errno == EPIPE || errno == ECONNRESET)
        return error_set(error, NODE_ERROR_UNAVAILABLE, "the connection was closed");
    return error_set_errno(error, "the connection failed");
}

/* Sends until all is gone or a non-blocking socket is full. */
static bool send_some(int fd, const GByteArray *out, size_t *sent, GError **error)
{
    while (*sent < out->len) {
        ssize_t n = TEMP_FAILURE_RETRY(send(fd, out->data + *sent, out->len - *sent, MSG_NOSIGNAL));

        if (n < 0)
            return errno == EAGAIN || fail_transfer(error);
        *sent += (size_t)n;
    }
    return true;
}

bool channel_write(int fd, const ProtobufCMessage *message, GError **error)
{
    g_autoptr(GByteArray) out = g_byte_array_new();
    size_t sent = 0;

    append_frame(out, message, (unsigned)protobuf_c_message_get_packed_size(message));
    return send_some(fd, out, &sent, error) && (sent == out->len || fail_transfer(error));
}

void *channel_read(int fd, const ProtobufCMessageDescriptor *type, GError **error)
{
    return channel_read_into(NULL, fd, type, error);
}

void *channel_read_into(Arena *arena, int fd, const ProtobufCMessageDescriptor *type, GError **error)
{
    uint8_t length[LENGTH_SIZE];
    size_t size = 0;

    if (!(fd_read(fd, length, sizeof length) || fail_transfer(error)) || !parse_length(length, &size, error))
        return NULL;
    g_autofree uint8_t *body = g_malloc(size);

    if (!(fd_read(fd, body, size) || fail_transfer(error)))
        return NULL;
    return parse_body(arena, type, body, size, error);
}

/* The main context holds a reference while it dispatches, so a handler may free its channel. */
struct Channel {
    GSource source;
    GPollFD watch;
    int fd;
    struct ucred peer;
    const ChannelHandlers *handlers;
    void *data;
    GByteArray *in, *out;
    size_t sent;
    GError *failure; /* from a write, for the next dispatch to report */
    bool closed;
    bool has_backlog; /* `in` may hold whole messages */
};

/* Also gives back the memory of a large message. */
static void drop_front(GByteArray **buffer, size_t size)
{
    GByteArray *old = *buffer;

    *buffer = g_byte_array_new();
    if (size < old->len)
        g_byte_array_append(*buffer, old->data + size, old->len - (unsigned)size);
    g_byte_array_unref(old);
}

void channel_flush(Channel *channel)
{
    if (channel->out->len == 0 || channel->failure != NULL ||
        !send_some(channel->fd, channel->out, &channel->sent, &channel->failure))
        return;
    if (channel->sent * 2 >= channel->out->len) {
        drop_front(&channel->out, channel->sent);
        channel->sent = 0;
    }
}

static gboolean prepare(GSource *source, int *timeout_ms)
{
    Channel *channel = (Channel *)source;

    *timeout_ms = -1;
    if (channel->closed)
        return false;
    channel_flush(channel);
    channel->watch.events = channel->out->len > 0 ? G_IO_IN | G_IO_OUT : G_IO_IN;
    return channel->failure != NULL || channel->has_backlog;
}

static bool deliver(Channel *channel, GError **error)
{
    int64_t end_us = g_get_monotonic_time() + TURN_US;
    size_t at = 0, size = 0;

    channel->has_backlog = false;
    while (!channel->closed && !channel->has_backlog && channel->in->len - at >= LENGTH_SIZE) {
        if (!parse_length(channel->in->data + at, &size, error))
            return false;
        if (channel->in->len - at - LENGTH_SIZE < size)
            break;
        void *message =
            parse_body(NULL, channel->handlers->type, channel->in->data + at + LENGTH_SIZE, size, error);

        if (message == NULL)
            return false;
        channel->handlers->on_message(channel, message, channel->data);
        protobuf_c_message_free_unpacked(message, NULL);
        at += LENGTH_SIZE + size;
        channel->has_backlog = g_get_monotonic_time() > end_us;
    }
    if (at > 0)
        drop_front(&channel->in, at);
    return true;
}

/* What the peer sent before it left is delivered before a failed write is reported. */
static bool receive(Channel *channel, GError **error)
{
    uint8_t bytes[READ_SIZE];
    ssize_t n = TEMP_FAILURE_RETRY(read(channel->fd, bytes, sizeof bytes));
    bool overflowed = error_is(channel->failure, NODE_ERROR_LIMIT);

    if (n > 0 && !overflowed) {
        g_byte_array_append(channel->in, bytes, (unsigned)n);
        return deliver(channel, error);
    }
    if (channel->failure != NULL) {
        g_propagate_error(error, g_error_copy(channel->failure));
        return false;
    }
    if (n == 0)
        errno = ENODATA;
    return errno == EAGAIN || fail_transfer(error);
}

static gboolean check(GSource *source)
{
    Channel *channel = (Channel *)source;

    return !channel->closed && channel->watch.revents != 0;
}

static gboolean dispatch(GSource *source, GSourceFunc, void *)
{
    Channel *channel = (Channel *)source;
    g_autoptr(GError) error = NULL;

    if ((channel->has_backlog ? deliver : receive)(channel, &error) || channel->closed)
        return G_SOURCE_CONTINUE;
    channel->closed = true;
    channel->handlers->on_close(channel, error, channel->data);
    return G_SOURCE_REMOVE;
}

static void finalize(GSource *source)
{
    Channel *channel = (Channel *)source;

    g_byte_array_unref(channel->in);
    g_byte_array_unref(channel->out);
    g_clear_error(&channel->failure);
}

Channel *channel_new(int fd, const ChannelHandlers *handlers, void *data)
{
    static GSourceFuncs funcs = {
        .prepare = prepare, .check = check, .dispatch = dispatch, .finalize = finalize};
    Channel *channel = (Channel *)g_source_new(&funcs, sizeof(Channel));
    socklen_t size = sizeof channel->peer;

    channel->fd = fd;
    channel->handlers = handlers;
    channel->data = data;
    channel->in = g_byte_array_new();
    channel->out = g_byte_array_new();
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &channel->peer, &size) != 0)
        channel->peer = (struct ucred){.uid = (uid_t)-1, .gid = (gid_t)-1};
    g_unix_set_fd_nonblocking(fd, true, NULL);
    channel->watch = (GPollFD){.fd = fd, .events = G_IO_IN};
    g_source_add_poll(&channel->source, &channel->watch);
    g_source_attach(&channel->source, NULL);
    return channel;
}

void channel_free(Channel *channel)
{
    channel_flush(channel);
    channel->closed = true;
    g_source_destroy(&channel->source);
    fd_clear(&channel->fd);
    g_source_unref(&channel->source);
}

void channel_send(Channel *channel, const ProtobufCMessage *message)
{
    size_t size = protobuf_c_message_get_packed_size(message);

    if (channel->failure != NULL)
        return;
    if (channel_get_unsent(channel) > MAX_UNSENT)
        error_format(&channel->failure, NODE_ERROR_LIMIT, "the peer has stopped reading");
    else if (size > CHANNEL_MAX_MESSAGE)
        error_format(&channel->failure, NODE_ERROR_LIMIT, "a message to send is over the limit of %d bytes",
                     CHANNEL_MAX_MESSAGE);
    else
        append_frame(channel->out, message, (unsigned)size);
}

size_t channel_get_unsent(const Channel *channel)
{
    return channel->out->len - channel->sent;
}

const struct ucred *channel_get_peer(const Channel *channel)
{
    return &channel->peer;
}

typedef struct {
    GSource source;
    GPollFD watch;
    void (*accept)(int fd, void *data);
    void *data;
} Listener;

static gboolean listener_check(GSource *source)
{
    return ((Listener *)source)->watch.revents != 0;
}

static gboolean listener_dispatch(GSource *source, GSourceFunc, void *)
{
    Listener *listener = (Listener *)source;
    int fd = accept4(listener->watch.fd, NULL, NULL, SOCK_CLOEXEC);
    /* Without a free descriptor the socket stays readable, and the loop would spin. */
    bool pause = fd < 0 && (errno == EMFILE || errno == ENFILE);

    listener->watch.events = pause ? 0 : G_IO_IN;
    g_source_set_ready_time(
        source, pause ? g_source_get_time(source) + ACCEPT_PAUSE_MS * G_TIME_SPAN_MILLISECOND : -1);
    if (fd >= 0)
        listener->accept(fd, listener->data);
    return G_SOURCE_CONTINUE;
}

guint channel_serve(int listen_fd, void (*accept)(int fd, void *data), void *data)
{
    static GSourceFuncs funcs = {.check = listener_check, .dispatch = listener_dispatch};
    g_autoptr(GSource) source = g_source_new(&funcs, sizeof(Listener));
    Listener *listener = (Listener *)source;

    listener->watch = (GPollFD){.fd = listen_fd, .events = G_IO_IN};
    listener->accept = accept;
    listener->data = data;
    g_source_add_poll(source, &listener->watch);
    return g_source_attach(source, NULL);
}
