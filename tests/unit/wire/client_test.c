/* The RPC client against scripted servers on loopback. */
#include "common/fd.h"
#include "proto/ipc/client.h"
#include "proto/ipc/idle.h"
#include "tests/unit/wire/check.h"
#include <netinet/in.h>
#include <unistd.h>

#define STANDBY "org.apache.hadoop.ipc.StandbyException"
#define REFUSAL "org.apache.hadoop.security.AccessControlException"

/* Each letter of `script` deals with one call: echo it, say standby, refuse, hang up, cancel, or ignore it.
 */
typedef struct {
    const char *script;
    Cancel *cancel;
    int listener;
    char address[32];
    GThread *thread;
    int n_connections, n_calls, last_call_id, last_retry_count;
} Server;

static void answer(int fd, char action, int32_t call_id, Slice request)
{
    Rpc__RpcResponseHeader header = RPC__RPC_RESPONSE_HEADER__INIT;
    g_autoptr(Rpc__RequestHeader) method =
        frame_get_message(&request, &rpc__request_header__descriptor, NULL);
    g_autoptr(GByteArray) frame = g_byte_array_new();

    header.call_id = (uint32_t)call_id;
    if (action != 'e') {
        header.status = RPC__RPC_RESPONSE_HEADER__RPC_STATUS__ERROR;
        header.exception_class_name = action == 's' ? STANDBY : REFUSAL;
        header.error_msg = "not now\n\tat Some.java";
    }
    frame_put(frame, &header.base, action == 'e' ? &method->base : NULL, NULL);
    fd_write(fd, frame->data, frame->len);
}

static void serve_connection(Server *server, int fd)
{
    uint8_t bytes[1024];
    uint32_t size;

    fd_read(fd, bytes, RPC_PREAMBLE_SIZE);
    while (fd_read(fd, &size, sizeof size) && ntohl(size) < sizeof bytes && fd_read(fd, bytes, ntohl(size))) {
        Slice body = {bytes, ntohl(size)};
        g_autoptr(Rpc__RpcRequestHeader) header =
            frame_get_message(&body, &rpc__rpc_request_header__descriptor, NULL);

        if (header->call_id < 0)
            continue;
        char action = server->script[server->n_calls++];
        server->last_call_id = header->call_id;
        server->last_retry_count = header->retry_count;
        if (action == 'h')
            return;
        if (action == 'c')
            cancel_trigger(server->cancel);
        else if (action != 'i')
            answer(fd, action, header->call_id, body);
    }
}

static void *serve(void *data)
{
    Server *server = data;

    for (int fd; (fd = accept(server->listener, NULL, NULL)) >= 0; close(fd)) {
        server->n_connections++;
        serve_connection(server, fd);
    }
    return NULL;
}

typedef struct {
    Server servers[2];
    Conf *conf;
    Security *security;
    RpcClient *client;
} Setup;

static void start(Setup *setup, const char *first, const char *second, const char *timeout_ms, int retry_ms)
{
    const char *addresses[3] = {};

    for (size_t i = 0; i < (second != NULL ? 2 : 1); i++) {
        Server *server = &setup->servers[i];
        struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
        socklen_t size = sizeof address;

        server->script = i == 0 ? first : second;
        server->cancel = cancel_new();
        server->listener = socket(AF_INET, SOCK_STREAM, 0);
        assert_int_equal(bind(server->listener, (struct sockaddr *)&address, size), 0);
        assert_int_equal(listen(server->listener, 8), 0);
        getsockname(server->listener, (struct sockaddr *)&address, &size);
        g_snprintf(server->address, sizeof server->address, "127.0.0.1:%u", ntohs(address.sin_port));
        addresses[i] = server->address;
        server->thread = g_thread_new("server", serve, server);
    }
    setup->conf = conf_new_from_pairs("ipc.client.rpc-timeout.ms", timeout_ms, NULL);
    setup->security = security_new(setup->conf, NULL);
    setup->client =
        rpc_client_new(setup->conf, setup->security,
                       &(RpcService){.protocol = "Echo", .addresses = addresses, .retry_ms = retry_ms}, NULL);
}

/* The servers' counts may be read after this. */
static void finish(Setup *setup)
{
    rpc_client_free(setup->client);
    for (size_t i = 0; i < G_N_ELEMENTS(setup->servers) && setup->servers[i].thread != NULL; i++) {
        shutdown(setup->servers[i].listener, SHUT_RDWR);
        g_thread_join(setup->servers[i].thread);
        close(setup->servers[i].listener);
        cancel_unref(setup->servers[i].cancel);
    }
    security_free(setup->security);
    conf_free(setup->conf);
}

static bool call(Setup *setup, char **exception, GError **error)
{
    Rpc__UserInformation request = RPC__USER_INFORMATION__INIT;
    g_autoptr(Rpc__RequestHeader) echo =
        rpc_client_call(setup->client, &(Caller){.user = "alice"}, "ping", &request.base,
                        &rpc__request_header__descriptor, setup->servers[0].cancel, exception, error);

    return echo != NULL && g_str_equal(echo->method_name, "ping");
}

static void exception_fails_the_call_and_keeps_the_connection(void **)
{
    Setup setup = {};
    g_autofree char *exception = NULL;
    g_autoptr(GError) error = NULL;

    start(&setup, "re", NULL, "60000", 60000);
    assert_false(call(&setup, &exception, &error));
    assert_true(call(&setup, NULL, NULL));
    finish(&setup);

    assert_string_equal(exception, REFUSAL);
    assert_error(error, NODE_ERROR_DENIED, "AccessControlException: not now");
    assert_null(strchr(error->message, '\n'));
    assert_int_equal(setup.servers[0].n_connections, 1);
}

static void active_server_is_found_and_remembered(void **)
{
    Setup setup = {};

    start(&setup, "ss", "see", "60000", 60000);
    assert_true(call(&setup, NULL, NULL));
    assert_true(call(&setup, NULL, NULL));
    finish(&setup);

    assert_int_equal(setup.servers[0].n_calls, 2);
    assert_int_equal(setup.servers[1].n_calls, 3);
}

static void call_on_a_closed_connection_is_repeated_under_its_id(void **)
{
    Setup setup = {};

    start(&setup, "ehe", NULL, "60000", 0);
    assert_true(call(&setup, NULL, NULL));
    assert_true(call(&setup, NULL, NULL));
    finish(&setup);

    assert_int_equal(setup.servers[0].last_call_id, 1);
    assert_int_equal(setup.servers[0].last_retry_count, 1);
}

static void silent_server_meets_the_deadline(void **)
{
    Setup setup = {};
    g_autoptr(GError) error = NULL;

    start(&setup, "i", NULL, "50", INT_MAX);
    assert_false(call(&setup, NULL, &error));
    finish(&setup);

    assert_error(error, NODE_ERROR_TIMED_OUT, "timed out after 50 ms");
}

static void cancelling_ends_a_call(void **)
{
    Setup setup = {};
    g_autoptr(GError) error = NULL;

    start(&setup, "c", NULL, "600000", 0);
    assert_false(call(&setup, NULL, &error));
    finish(&setup);

    assert_error(error, NODE_ERROR_CANCELLED, "");
}

static void signal_close(void *queue)
{
    g_async_queue_push(queue, queue);
}

static void idle_connections_close_by_themselves(void **)
{
    g_autoptr(GAsyncQueue) closed = g_async_queue_new();
    IdleSet *set = idle_set_new(1, signal_close);

    for (int round = 0; round < 2; round++) {
        idle_set_put(set, "key", closed);
        assert_non_null(g_async_queue_timeout_pop(closed, G_TIME_SPAN_MINUTE));
        assert_null(idle_set_take(set, "key"));
    }
    idle_set_free(set);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exception_fails_the_call_and_keeps_the_connection),
        cmocka_unit_test(active_server_is_found_and_remembered),
        cmocka_unit_test(call_on_a_closed_connection_is_repeated_under_its_id),
        cmocka_unit_test(silent_server_meets_the_deadline),
        cmocka_unit_test(cancelling_ends_a_call),
        cmocka_unit_test(idle_connections_close_by_themselves),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
