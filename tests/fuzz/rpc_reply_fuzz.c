/* Plays the input as all that a server sends: to a client without a token, and to one that starts SASL. */
#include "common/fd.h"
#include "proto/hdfs.pb-c.h"
#include "proto/ipc/connection.h"
#include "tests/fuzz/fuzz.h"

enum {
    MAX_QUEUED = 64 << 10
};

static void converse(Security *security, const Rpc__Token *token, Slice input)
{
    static const uint8_t client_id[RPC_CLIENT_ID_SIZE];
    Hdfs__GetServerDefaultsRequest request = HDFS__GET_SERVER_DEFAULTS_REQUEST__INIT;
    RpcCall call = {
        client_id, 0, 0, "protocol", "method", &request.base, &hdfs__get_listing_response__descriptor};
    const RpcLogin login = {security, &(RpcService){}, "localhost", &(Caller){.user = "alice"}, token};
    g_autoptr(GError) error = NULL;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) != 0 ||
        !fd_write(ends[0], input.data, input.size))
        g_error("cannot queue the input");
    auto_fd int server = ends[0];
    shutdown(server, SHUT_WR);

    g_autoptr(RpcConnection) connection =
        rpc_connection_open(stream_new(ends[1], 0, NULL), &login, &call, &error);
    ProtobufCMessage *response = connection != NULL ? rpc_connection_call(connection, &call, &error) : NULL;
    g_assert((response == NULL) == (error != NULL));
    protobuf_c_message_free_unpacked(response, NULL);
    g_free(call.exception);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const Rpc__Token token = {.identifier = {2, (uint8_t *)"id"}, .password = {2, (uint8_t *)"pw"}};
    g_autoptr(Conf) conf = conf_new_from_pairs("hadoop.rpc.protection", "authentication,privacy", NULL);
    g_autoptr(Security) security = security_new(conf, NULL);
    const Slice input = {data, MIN(size, MAX_QUEUED)};

    converse(security, NULL, input);
    converse(security, &token, input);
    return 0;
}
