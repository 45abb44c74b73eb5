#include "nmd/shuffle/server.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/pool.h"
#include "nmd/shuffle/reply.h"
#include <errno.h>
#include <http_parser.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

enum {
    BATCH = 64,
    SWEEP_MS = 100,
    LINGER_MS = 1000,
    MAX_LINGERING = 256,
    STALLED_THREADS = 32,
    /* In a full server, a connection that has kept us waiting this long gives way to a new one. */
    IDLE_YIELD_MS = 1000,
    STALL_YIELD_MS = 30000,
};

typedef enum {
    READING,   /* waits for a request */
    WORKING,   /* belongs to the pool, and is not watched */
    BLOCKED,   /* waits for room in the socket */
    LINGERING, /* was refused; closing it with input unread would reset it and lose the status */
} Phase;

typedef struct {
    GList link;
    NmShuffleServer *server;
    int socket;
    Phase phase;
    int64_t since_ms, deadline_ms;
    NmShuffleRequest *request;
    NmShuffleReply *reply;
} Connection;

struct NmShuffleServer {
    NmShuffleSettings settings;
    NmShuffleJobs *jobs;
    NmShuffleOutputs *outputs;
    int port, listener, epoll, stop;
    GThread *thread;
    Pool *pool;
    /* The lock covers what follows and every connection that is not WORKING. Only the server's thread closes
     * a watched connection, and never while it has events left to handle. */
    GMutex lock;
    GQueue connections;
    unsigned n_lingering;
    bool accepting;
    NmShuffleMetrics metrics;
};

static int64_t now_ms(void)
{
    return g_get_monotonic_time() / 1000;
}

static void close_connection(Connection *connection)
{
    NmShuffleServer *server = connection->server;

    server->n_lingering -= connection->phase == LINGERING;
    server->metrics.outputs_failed += connection->reply != NULL;
    g_queue_unlink(&server->connections, &connection->link);
    g_clear_pointer(&connection->request, nm_shuffle_request_free);
    g_clear_pointer(&connection->reply, nm_shuffle_reply_free);
    /* A child between fork and exec shares the socket, which would keep it in the set. */
    epoll_ctl(server->epoll, EPOLL_CTL_DEL, connection->socket, NULL);
    fd_clear(&connection->socket);
    g_free(connection);
}

static void watch(Connection *connection)
{
    struct epoll_event event = {.events = EPOLLONESHOT | (connection->phase == BLOCKED ? EPOLLOUT : EPOLLIN),
                                .data.ptr = connection};

    epoll_ctl(connection->server->epoll, EPOLL_CTL_MOD, connection->socket, &event);
}

static void wait_in(Connection *connection, Phase phase, int64_t timeout_ms)
{
    connection->phase = phase;
    connection->since_ms = now_ms();
    connection->deadline_ms = connection->since_ms + timeout_ms;
    watch(connection);
}

static void advance(Connection *connection, NmShuffleProgress progress)
{
    NmShuffleServer *server = connection->server;

    if (progress != NM_SHUFFLE_MORE && progress != NM_SHUFFLE_BROKEN)
        g_clear_pointer(&connection->reply, nm_shuffle_reply_free);
    switch (progress) {
    case NM_SHUFFLE_MORE:
        wait_in(connection, BLOCKED, server->settings.stall_timeout_ms);
        break;
    case NM_SHUFFLE_KEEP_ALIVE:
        wait_in(connection, READING, (int64_t)server->settings.keep_alive_s * 1000);
        break;
    case NM_SHUFFLE_REFUSED:
        shutdown(connection->socket, SHUT_WR);
        server->n_lingering++;
        wait_in(connection, LINGERING, LINGER_MS);
        break;
    case NM_SHUFFLE_CLOSE:
    case NM_SHUFFLE_BROKEN:
        close_connection(connection);
        break;
    }
}

static void send_in_pool(void *data)
{
    Connection *connection = data;
    NmShuffleServer *server = connection->server;
    uint64_t sent = 0;
    NmShuffleProgress progress =
        nm_shuffle_reply_send(connection->reply, server->outputs, connection->socket, &sent);

    g_mutex_lock(&server->lock);
    server->metrics.output_bytes += sent;
    server->metrics.outputs_ok += progress == NM_SHUFFLE_KEEP_ALIVE || progress == NM_SHUFFLE_CLOSE;
    server->metrics.outputs_failed += progress == NM_SHUFFLE_REFUSED;
    advance(connection, progress);
    g_mutex_unlock(&server->lock);
}

static void hand_to_pool(Connection *connection)
{
    NmShuffleServer *server = connection->server;

    connection->phase = WORKING;
    pool_submit(server->pool, "shuffle", server->settings.threads, 0, send_in_pool, NULL, connection);
}

/* A peer that has no room even for a refusal is not waited for. */
static void refuse(Connection *connection, int status, const char *text)
{
    NmShuffleReply *reply = nm_shuffle_reply_new_refusal(status, text);
    uint64_t sent = 0;
    NmShuffleProgress progress = nm_shuffle_reply_send(reply, NULL, connection->socket, &sent);
    bool linger = progress == NM_SHUFFLE_REFUSED && connection->server->n_lingering < MAX_LINGERING;

    nm_shuffle_reply_free(reply);
    advance(connection, linger ? NM_SHUFFLE_REFUSED : NM_SHUFFLE_BROKEN);
}

static void answer(Connection *connection)
{
    NmShuffleServer *server = connection->server;
    g_autoptr(NmShuffleRequest) request = g_steal_pointer(&connection->request);
    g_autoptr(GError) error = NULL;

    if (request->status != HTTP_STATUS_OK) {
        refuse(connection, request->status, request->refusal);
        return;
    }

    NmShuffleGrant *grant = nm_shuffle_jobs_authorize(server->jobs, request, server->port, &error);
    if (grant == NULL) {
        g_debug("%s: shuffle request refused: %s", request->job, error->message);
        refuse(connection, HTTP_STATUS_UNAUTHORIZED, error->message);
        return;
    }

    bool keep_alive = request->keep_alive || server->settings.always_keep_alive;
    connection->reply = nm_shuffle_reply_new(g_steal_pointer(&request), grant,
                                             keep_alive ? server->settings.keep_alive_s : 0);
    hand_to_pool(connection);
}

/* Peeking leaves a pipelined request in the socket, so a connection needs no buffer of its own. */
static void receive(Connection *connection)
{
    char buffer[NM_SHUFFLE_REQUEST_MAX];
    ssize_t count = recv(connection->socket, buffer, sizeof buffer, MSG_PEEK);

    if (count > 0) {
        if (connection->phase == READING) {
            if (connection->request == NULL)
                connection->request = nm_shuffle_request_new();
            count = (ssize_t)nm_shuffle_request_feed(connection->request, buffer, count);
        }
        if (count > 0)
            recv(connection->socket, buffer, count, 0);
    } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
        close_connection(connection);
        return;
    }
    if (connection->request != NULL && connection->request->status != 0)
        answer(connection);
    else
        watch(connection);
}

static bool make_room(NmShuffleServer *server)
{
    if (server->connections.length - server->n_lingering < server->settings.max_connections)
        return true;

    int64_t now = now_ms();
    for (GList *link = server->connections.head; link != NULL; link = link->next) {
        Connection *connection = link->data;
        int64_t waited_ms = now - connection->since_ms;

        if ((connection->phase == READING && waited_ms >= IDLE_YIELD_MS) ||
            (connection->phase == BLOCKED && waited_ms >= STALL_YIELD_MS)) {
            close_connection(connection);
            return true;
        }
    }
    return false;
}

static void admit(NmShuffleServer *server, int socket)
{
    bool has_room = make_room(server);
    Connection *connection = g_new0(Connection, 1);
    struct epoll_event event = {.events = EPOLLONESHOT, .data.ptr = connection};
    int on = 1;

    connection->link.data = connection;
    connection->server = server;
    connection->socket = socket;
    g_queue_push_tail_link(&server->connections, &connection->link);
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (epoll_ctl(server->epoll, EPOLL_CTL_ADD, socket, &event) != 0)
        close_connection(connection);
    else if (has_room)
        wait_in(connection, READING, server->settings.request_timeout_ms);
    else
        refuse(connection, HTTP_STATUS_TOO_MANY_REQUESTS, "");
}

static void set_accepting(NmShuffleServer *server, bool accepting)
{
    struct epoll_event event = {.events = accepting ? EPOLLIN : 0, .data.ptr = &server->listener};

    if (server->accepting != accepting)
        epoll_ctl(server->epoll, EPOLL_CTL_MOD, server->listener, &event);
    server->accepting = accepting;
}

static void accept_some(NmShuffleServer *server)
{
    for (int i = 0; i < BATCH; i++) {
        int socket = accept4(server->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

        if (socket < 0) {
            /* Out of descriptors or memory, the listener stays readable; the next sweep tries again. */
            set_accepting(server, errno == EAGAIN || errno == EINTR || errno == ECONNABORTED);
            return;
        }
        admit(server, socket);
    }
}

static void sweep(NmShuffleServer *server, int64_t now)
{
    for (GList *link = server->connections.head; link != NULL;) {
        Connection *connection = link->data;

        link = link->next;
        if (connection->phase != WORKING && now >= connection->deadline_ms)
            close_connection(connection);
    }
    set_accepting(server, true);
}

/* Returns false when the server is to stop. */
static bool handle_events(NmShuffleServer *server, const struct epoll_event *events, int count)
{
    bool has_callers = false;

    for (int i = 0; i < count; i++) {
        void *source = events[i].data.ptr;

        if (source == &server->stop)
            return false;
        if (source == &server->listener)
            has_callers = true;
        else if (((Connection *)source)->phase == BLOCKED)
            hand_to_pool(source);
        else
            receive(source);
    }
    if (has_callers)
        accept_some(server);
    return true;
}

static void *serve(void *data)
{
    NmShuffleServer *server = data;
    int64_t swept_ms = 0;
    int timeout_ms = -1;

    for (bool running = true; running;) {
        struct epoll_event events[BATCH];
        int count = epoll_wait(server->epoll, events, BATCH, timeout_ms);
        int64_t now = now_ms();

        g_mutex_lock(&server->lock);
        running = handle_events(server, events, count);
        if (now - swept_ms >= SWEEP_MS) {
            sweep(server, now);
            swept_ms = now;
        }
        timeout_ms = server->connections.length == 0 && server->accepting ? -1 : SWEEP_MS;
        g_mutex_unlock(&server->lock);
    }
    return NULL;
}

static bool watch_own(const NmShuffleServer *server, int *fd)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = fd};

    return epoll_ctl(server->epoll, EPOLL_CTL_ADD, *fd, &event) == 0;
}

NmShuffleServer *nm_shuffle_server_new(int listener, int port, const NmShuffleSettings *settings,
                                       NmShuffleJobs *jobs, GError **error)
{
    NmShuffleServer *server = g_new0(NmShuffleServer, 1);

    g_mutex_init(&server->lock);
    server->settings = *settings;
    server->settings.local_dirs = NULL;
    server->outputs = nm_shuffle_outputs_new(settings->local_dirs);
    server->pool = pool_new(settings->threads + STALLED_THREADS);
    server->jobs = jobs;
    server->port = port;
    server->listener = listener;
    server->accepting = true;
    server->epoll = epoll_create1(EPOLL_CLOEXEC);
    server->stop = eventfd(0, EFD_CLOEXEC);
    if (server->epoll < 0 || server->stop < 0 || !watch_own(server, &server->listener) ||
        !watch_own(server, &server->stop)) {
        error_format_errno(error, "cannot start the shuffle server");
        nm_shuffle_server_free(server);
        return NULL;
    }
    server->thread = g_thread_new("shuffle", serve, server);
    return server;
}

void nm_shuffle_server_free(NmShuffleServer *server)
{
    if (server->thread != NULL) {
        eventfd_write(server->stop, 1);
        g_thread_join(server->thread);
    }
    pool_free(server->pool);
    while (server->connections.head != NULL)
        close_connection(server->connections.head->data);
    nm_shuffle_outputs_free(server->outputs);
    fd_clear(&server->listener);
    fd_clear(&server->epoll);
    fd_clear(&server->stop);
    g_mutex_clear(&server->lock);
    g_free(server);
}

NmShuffleMetrics nm_shuffle_server_get_metrics(NmShuffleServer *server)
{
    g_mutex_lock(&server->lock);
    NmShuffleMetrics metrics = server->metrics;
    metrics.connections = server->connections.length - server->n_lingering;
    g_mutex_unlock(&server->lock);
    return metrics;
}
