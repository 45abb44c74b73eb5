#include "proto/ipc_server/server.h"
#include "common/fd.h"
#include "proto/ipc_server/peer.h"
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

enum {
    READ_BYTES = 64 << 10,
    COMPLAINTS_PER_SECOND = 10,
};

struct RpcServer {
    const RpcProtocol *protocol;
    RpcServerLimits limits;
    int listen_fd;
    guint listener;
    /* Connections before and after authentication; in each, the one whose last call is oldest comes first. */
    GQueue strangers, clients;
    size_t buffered_bytes;
    int64_t complaint_second;
    unsigned complaints;
};

typedef struct {
    GSource source;
    RpcServer *server;
    RpcPeer *peer;
    int fd;
    void *fd_tag;
    char address[INET6_ADDRSTRLEN];
    GQueue *queue;
    GList link;
    int64_t deadline_us;
    uint64_t calls;
    size_t buffered_bytes;
} Connection;

/* Anyone can cause these lines, so they must not be able to fill the log's disk. */
static void complain(const Connection *connection, const char *why)
{
    RpcServer *server = connection->server;
    int64_t second = g_get_monotonic_time() / G_USEC_PER_SEC;

    if (second != server->complaint_second) {
        server->complaint_second = second;
        server->complaints = 0;
    }
    if (server->complaints++ < COMPLAINTS_PER_SECOND)
        g_warning("closing the RPC connection from %s: %s", connection->address, why);
}

static void close_connection(Connection *connection)
{
    g_queue_unlink(connection->queue, &connection->link);
    connection->server->buffered_bytes -= connection->buffered_bytes;
    rpc_peer_free(connection->peer);
    g_source_destroy(&connection->source);
    fd_clear(&connection->fd);
    g_source_unref(&connection->source);
}

static void renew(Connection *connection, GQueue *queue)
{
    if (connection->queue != NULL)
        g_queue_unlink(connection->queue, &connection->link);
    connection->queue = queue;
    g_queue_push_tail_link(queue, &connection->link);
    connection->deadline_us = g_get_monotonic_time() + connection->server->limits.idle_timeout_ms * 1000;
}

static bool send_output(Connection *connection)
{
    Slice output = rpc_peer_get_output(connection->peer);

    if (output.size == 0)
        return true;
    ssize_t sent = send(connection->fd, output.data, output.size, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent > 0)
        rpc_peer_drop_output(connection->peer, (size_t)sent);
    return sent >= 0 || errno == EAGAIN || errno == EINTR;
}

static void on_output(void *data)
{
    Connection *connection = data;

    g_source_set_ready_time(&connection->source, 0);
}

static bool take_input(Connection *connection, GIOCondition ready)
{
    g_autoptr(GError) error = NULL;
    uint8_t bytes[READ_BYTES];
    ssize_t size = 0;

    if ((ready & (G_IO_ERR | G_IO_HUP)) != 0)
        return false;
    if ((ready & G_IO_IN) != 0) {
        size = recv(connection->fd, bytes, sizeof bytes, MSG_DONTWAIT);
        if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR))
            return false;
    }
    if (rpc_peer_feed(connection->peer, (Slice){bytes, (size_t)MAX(size, 0)}, &error))
        return true;
    complain(connection, error->message);
    send_output(connection);
    return false;
}

static void shed_memory(RpcServer *server)
{
    while (server->buffered_bytes > server->limits.max_buffered_bytes && server->clients.head != NULL) {
        Connection *largest = server->clients.head->data;

        for (GList *link = server->clients.head; link != NULL; link = link->next) {
            Connection *connection = link->data;

            if (connection->buffered_bytes > largest->buffered_bytes)
                largest = connection;
        }
        complain(largest, "too many bytes of unfinished requests and unread replies");
        close_connection(largest);
    }
}

/* Strangers' bytes are not counted, because their frames are small. */
static void account(Connection *connection)
{
    RpcServer *server = connection->server;

    if (!rpc_peer_is_authenticated(connection->peer))
        return;
    if (connection->queue != &server->clients || connection->calls != rpc_peer_count_calls(connection->peer))
        renew(connection, &server->clients);
    connection->calls = rpc_peer_count_calls(connection->peer);
    server->buffered_bytes -= connection->buffered_bytes;
    connection->buffered_bytes = rpc_peer_count_buffered(connection->peer);
    server->buffered_bytes += connection->buffered_bytes;
}

static bool serve(Connection *connection)
{
    if (!take_input(connection, g_source_query_unix_fd(&connection->source, connection->fd_tag)))
        return false;

    bool was_busy = rpc_peer_is_busy(connection->peer);
    if (!send_output(connection))
        return false;
    account(connection);

    bool busy = rpc_peer_is_busy(connection->peer);
    g_source_modify_unix_fd(&connection->source, connection->fd_tag,
                            (busy ? 0 : G_IO_IN) |
                                (rpc_peer_get_output(connection->peer).size > 0 ? G_IO_OUT : 0));
    /* Whole frames may have been left waiting while it was busy. */
    g_source_set_ready_time(&connection->source, was_busy && !busy ? 0 : connection->deadline_us);
    return g_get_monotonic_time() < connection->deadline_us;
}

static gboolean dispatch(GSource *source, GSourceFunc, void *)
{
    Connection *connection = (Connection *)source;

    if (serve(connection))
        shed_memory(connection->server);
    else
        close_connection(connection);
    return G_SOURCE_CONTINUE;
}

static Connection *find_weakest(RpcServer *server)
{
    return g_queue_peek_head(server->strangers.length > 0 ? &server->strangers : &server->clients);
}

static void read_address(Connection *connection)
{
    struct sockaddr_storage address = {};
    socklen_t size = sizeof address;

    if (getpeername(connection->fd, (struct sockaddr *)&address, &size) < 0 ||
        getnameinfo((struct sockaddr *)&address, size, connection->address, sizeof connection->address, NULL,
                    0, NI_NUMERICHOST) != 0)
        g_strlcpy(connection->address, "unknown", sizeof connection->address);
}

static void accept_connection(int fd, void *data)
{
    static GSourceFuncs functions = {.dispatch = dispatch};
    RpcServer *server = data;
    int on = 1;

    if (server->strangers.length + server->clients.length >= server->limits.max_connections) {
        Connection *weakest = find_weakest(server);

        complain(weakest, "too many connections");
        close_connection(weakest);
    }
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);

    Connection *connection = (Connection *)g_source_new(&functions, sizeof *connection);
    connection->server = server;
    connection->fd = fd;
    connection->link.data = connection;
    read_address(connection);
    connection->peer = rpc_peer_new(server->protocol, connection->address, on_output, connection);
    connection->fd_tag = g_source_add_unix_fd(&connection->source, fd, G_IO_IN);
    renew(connection, &server->strangers);
    g_source_set_ready_time(&connection->source, connection->deadline_us);
    g_source_attach(&connection->source, NULL);
}

RpcServer *rpc_server_new(int listen_fd, const RpcProtocol *protocol, const RpcServerLimits *limits)
{
    RpcServer *server = g_new0(RpcServer, 1);

    server->protocol = protocol;
    server->limits = *limits;
    server->listen_fd = listen_fd;
    server->listener = channel_serve(listen_fd, accept_connection, server);
    return server;
}

void rpc_server_free(RpcServer *server)
{
    for (Connection *connection; (connection = find_weakest(server)) != NULL;) {
        send_output(connection);
        close_connection(connection);
    }
    g_source_remove(server->listener);
    fd_clear(&server->listen_fd);
    g_free(server);
}
