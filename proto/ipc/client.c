#include "proto/ipc/client.h"
#include "common/error.h"
#include "proto/ipc/address.h"
#include "proto/ipc/connection.h"
#include "proto/ipc/credentials.h"
#include "proto/ipc/idle.h"
#include <sys/random.h>

enum {
    /* A NameNode serves thousands of nodes, and answers in well under a millisecond. */
    MAX_CALLS = 8,
    IDLE_MS = 10000,
    FIRST_PAUSE_MS = 100,
    MAX_PAUSE_MS = 2000,
    CANCEL_POLL_US = 50000,
};

typedef struct {
    char *host;
    uint16_t port;
} Server;

struct RpcClient {
    Security *security;
    RpcService service; /* its strings are in `strings`; its addresses are in `servers` */
    GStringChunk *strings;
    Server *servers;
    unsigned n_servers;
    int current; /* atomic */
    int call_timeout_ms, connect_timeout_ms;
    uint8_t id[RPC_CLIENT_ID_SIZE];
    int next_call_id; /* atomic */
    IdleSet *idle;
    GMutex lock;
    GCond call_ended;
    unsigned n_calls;
};

typedef struct {
    RpcCall call;
    const Caller *caller;
    Rpc__Credentials *credentials; /* NULL unless they hold a token of the service's kind */
    char *identity;                /* equal for callers who may share a connection */
    Cancel *cancel;
} Request;

static const char *keep(RpcClient *client, const char *text)
{
    return text == NULL ? NULL : g_string_chunk_insert(client->strings, text);
}

static bool read_timeouts(RpcClient *client, const Conf *conf, GError **error)
{
    const int64_t default_ms = 120000;
    int64_t call_ms = default_ms;
    int64_t connect_ms = 20000;

    if (!conf_get_int(conf, "ipc.client.rpc-timeout.ms", INT_MIN, INT_MAX, &call_ms, error) ||
        !conf_get_int(conf, "ipc.client.connect.timeout", 0, INT_MAX, &connect_ms, error))
        return false;
    /* To Hadoop 0 means for ever, and no call of ours may take that long. */
    client->call_timeout_ms = (int)(call_ms > 0 ? call_ms : default_ms);
    client->connect_timeout_ms =
        connect_ms > 0 ? (int)MIN(connect_ms, client->call_timeout_ms) : client->call_timeout_ms;
    return true;
}

RpcClient *rpc_client_new(const Conf *conf, Security *security, const RpcService *service, GError **error)
{
    g_autoptr(RpcClient) client = g_new0(RpcClient, 1);

    g_assert(service->addresses[0] != NULL);
    g_mutex_init(&client->lock);
    g_cond_init(&client->call_ended);
    client->security = security;
    client->strings = g_string_chunk_new(256);
    client->idle = idle_set_new(IDLE_MS, (GDestroyNotify)rpc_connection_free);
    client->service = (RpcService){.protocol = keep(client, service->protocol),
                                   .principal_key = keep(client, service->principal_key),
                                   .principal_pattern = keep(client, service->principal_pattern),
                                   .token_kind = keep(client, service->token_kind),
                                   .token_service = keep(client, service->token_service),
                                   .retry_ms = service->retry_ms};
    client->servers = g_new0(Server, g_strv_length((char **)service->addresses));
    for (const char *const *address = service->addresses; *address != NULL; address++) {
        Server *server = &client->servers[client->n_servers++];

        server->host = address_split(*address, &server->port, error);
        if (server->host == NULL)
            return NULL;
    }
    if (getrandom(client->id, sizeof client->id, 0) != sizeof client->id) {
        error_format_errno(error, "cannot make an RPC client id");
        return NULL;
    }
    return read_timeouts(client, conf, error) ? g_steal_pointer(&client) : NULL;
}

void rpc_client_free(RpcClient *client)
{
    if (client == NULL)
        return;
    idle_set_free(client->idle);
    for (unsigned i = 0; i < client->n_servers; i++)
        g_free(client->servers[i].host);
    g_free(client->servers);
    g_string_chunk_free(client->strings);
    g_cond_clear(&client->call_ended);
    g_mutex_clear(&client->lock);
    g_free(client);
}

static void request_clear(Request *request)
{
    g_clear_pointer(&request->credentials, proto_free_Rpc__Credentials);
    g_free(request->identity);
    g_free(request->call.exception);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Request, request_clear)

static bool identify(const RpcClient *client, Request *request, GError **error)
{
    const Caller *caller = request->caller;
    g_autofree char *digest = NULL;

    if (client->service.token_kind != NULL && caller->credentials != NULL && !caller->is_node) {
        g_autoptr(Rpc__Credentials) credentials =
            credentials_parse(slice_of_bytes(caller->credentials), error);

        if (credentials == NULL)
            return false;
        if (credentials_find_token(credentials, client->service.token_kind, NULL) != NULL) {
            request->credentials = g_steal_pointer(&credentials);
            digest = g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, caller->credentials);
        }
    }
    request->identity =
        g_strdup_printf("%d %s %s", caller->is_node, digest != NULL ? digest : "-", caller->user);
    return true;
}

static const Rpc__Token *find_token(const RpcClient *client, const Request *request, const Server *server)
{
    const RpcService *service = &client->service;

    if (request->credentials == NULL)
        return NULL;
    if (service->token_service != NULL)
        return credentials_find_token(request->credentials, service->token_kind, service->token_service);
    return credentials_find_token_for_host(request->credentials, service->token_kind, server->host,
                                           server->port);
}

static RpcConnection *open_connection(RpcClient *client, Request *request, const Server *server,
                                      GError **error)
{
    Stream *stream =
        stream_connect(server->host, server->port, client->connect_timeout_ms, request->cancel, error);
    if (stream == NULL)
        return NULL;

    const RpcLogin login = {client->security, &client->service, server->host, request->caller,
                            find_token(client, request, server)};
    stream_set_limits(stream, client->call_timeout_ms, request->cancel);
    return rpc_connection_open(stream, &login, &request->call, error);
}

/* Takes `connection`, and keeps it under `key` if it is still good. */
static void *call_on(RpcClient *client, Request *request, RpcConnection *connection, const char *key,
                     GError **error)
{
    Stream *stream = rpc_connection_get_stream(connection);

    stream_set_limits(stream, client->call_timeout_ms, request->cancel);
    void *response = rpc_connection_call(connection, &request->call, error);
    request->call.retry_count++;
    stream_set_limits(stream, client->call_timeout_ms, NULL);
    if (rpc_connection_is_usable(connection))
        idle_set_put(client->idle, key, connection);
    else
        rpc_connection_free(connection);
    return response;
}

static void *call_server(RpcClient *client, Request *request, unsigned index, GError **error)
{
    g_autofree char *key = g_strdup_printf("%u %s", index, request->identity);
    RpcConnection *connection = idle_set_take(client->idle, key);

    g_clear_pointer(&request->call.exception, g_free);
    if (connection != NULL) {
        g_autoptr(GError) failure = NULL;
        void *response = call_on(client, request, connection, key, &failure);

        if (response != NULL)
            return response;
        /* The server may have closed it while it was idle. */
        if (!error_is(failure, NODE_ERROR_UNAVAILABLE) || request->call.exception != NULL) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return NULL;
        }
    }
    connection = open_connection(client, request, &client->servers[index], error);
    return connection == NULL ? NULL : call_on(client, request, connection, key, error);
}

static bool begin_call(RpcClient *client, Cancel *cancel, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&client->lock);

    /* Every call ahead of this one has a deadline. */
    while (client->n_calls == MAX_CALLS) {
        if (!cancel_check(cancel, error))
            return false;
        g_cond_wait_until(&client->call_ended, &client->lock, g_get_monotonic_time() + CANCEL_POLL_US);
    }
    client->n_calls++;
    return true;
}

static void end_call(RpcClient *client)
{
    g_mutex_lock(&client->lock);
    client->n_calls--;
    g_cond_signal(&client->call_ended);
    g_mutex_unlock(&client->lock);
}

static bool is_servers_fault(const GError *error)
{
    return error_is(error, NODE_ERROR_UNAVAILABLE) || error_is(error, NODE_ERROR_TIMED_OUT) ||
           error_is(error, NODE_ERROR_INVALID) || error_is(error, NODE_ERROR_CORRUPT);
}

/* Tries each server until one gives a verdict. *may_pass says whether waiting could help. */
static void *call_each(RpcClient *client, Request *request, bool *may_pass, GError **error)
{
    unsigned first = (unsigned)g_atomic_int_get(&client->current);
    g_autoptr(GString) causes = g_string_new(NULL);
    NodeError code = NODE_ERROR_UNAVAILABLE;

    *may_pass = false;
    for (unsigned i = 0; i < client->n_servers; i++) {
        unsigned index = (first + i) % client->n_servers;
        const Server *server = &client->servers[index];
        g_autoptr(GError) failure = NULL;
        void *response = call_server(client, request, index, &failure);

        if (response != NULL || !is_servers_fault(failure)) {
            if (!error_is(failure, NODE_ERROR_CANCELLED))
                g_atomic_int_set(&client->current, (int)index);
            if (response == NULL)
                g_propagate_error(error, g_steal_pointer(&failure));
            *may_pass = false;
            return response;
        }
        *may_pass |= error_is(failure, NODE_ERROR_UNAVAILABLE);
        code = *may_pass ? NODE_ERROR_UNAVAILABLE : (NodeError)failure->code;
        g_string_append_printf(causes, "%s%s:%u: %s", i > 0 ? "; " : "", server->host, server->port,
                               failure->message);
    }
    error_format(error, code, "%s", causes->str);
    return NULL;
}

static void *call_until_deadline(RpcClient *client, Request *request, GError **error)
{
    int64_t deadline_us = g_get_monotonic_time() + (int64_t)client->service.retry_ms * 1000;

    for (int pause_ms = FIRST_PAUSE_MS;; pause_ms = MIN(2 * pause_ms, MAX_PAUSE_MS)) {
        g_autoptr(GError) failure = NULL;
        bool may_pass;

        if (!begin_call(client, request->cancel, error))
            return NULL;
        void *response = call_each(client, request, &may_pass, &failure);
        end_call(client);
        if (response != NULL)
            return response;
        if (!may_pass || g_get_monotonic_time() >= deadline_us) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return NULL;
        }
        if (!cancel_wait(request->cancel, -1, 0, g_random_int_range(pause_ms / 2, pause_ms), error))
            return NULL;
    }
}

void *rpc_client_call(RpcClient *client, const Caller *caller, const char *method,
                      const ProtobufCMessage *request, const ProtobufCMessageDescriptor *response_type,
                      Cancel *cancel, char **exception, GError **error)
{
    g_auto(Request) state = {.call = {.client_id = client->id,
                                      .id = g_atomic_int_add(&client->next_call_id, 1) & INT32_MAX,
                                      .protocol = client->service.protocol,
                                      .method = method,
                                      .request = request,
                                      .response_type = response_type},
                             .caller = caller,
                             .cancel = cancel};
    void *response = identify(client, &state, error) ? call_until_deadline(client, &state, error) : NULL;

    if (exception != NULL)
        *exception = g_steal_pointer(&state.call.exception);
    return response;
}
