/* Gives the input to the RPC server twice: as a stranger's bytes, and as those of a client that has
 * authenticated, at the protection level that the input's size selects. */
#include "nmd/yarn/convert.h"
#include "proto/ipc_server/peer.h"
#include "tests/fuzz/fuzz.h"

static GBytes *get_password(void *, Slice, GError **)
{
    return g_bytes_new_static("secret", 6);
}

static bool authorize(void *, Slice, const char *, GError **)
{
    return true;
}

static void start_containers(void *conf, RpcCall *call, const void *message)
{
    const Yarn__StartContainersRequest *request = message;
    g_autoptr(Arena) arena = arena_new();

    for (size_t i = 0; i < request->n_start_container_request; i++) {
        const Nmd__Context *context = nm_convert_context(
            conf, request->start_container_request[i]->container_launch_context, arena, NULL);

        if (context != NULL && !protobuf_c_message_check(&context->base))
            g_error("a launch context became an invalid message");
    }
    rpc_call_reply(call, message);
}

static void ignore_output(void *)
{
}

static void put_sasl(GByteArray *out, Rpc__RpcSasl__SaslState state, Slice token)
{
    Rpc__RpcRequestHeader header = RPC__RPC_REQUEST_HEADER__INIT;
    Rpc__RpcSasl message = RPC__RPC_SASL__INIT;

    header.has_rpc_kind = header.has_rpc_op = true;
    header.rpc_kind = RPC__RPC_KIND__RPC_PROTOCOL_BUFFER;
    header.call_id = RPC_CALL_SASL;
    message.state = state;
    message.has_token = true;
    message.token = (ProtobufCBinaryData){token.size, (uint8_t *)token.data};
    frame_put(out, &header.base, &message.base, NULL);
}

static Rpc__RpcSasl *exchange(RpcPeer *peer, Rpc__RpcSasl__SaslState state, Slice token)
{
    g_autoptr(GByteArray) out = g_byte_array_new();
    uint32_t size = 0;

    put_sasl(out, state, token);
    if (!rpc_peer_feed(peer, (Slice){out->data, out->len}, NULL))
        g_error("the handshake failed");

    Slice reply = rpc_peer_get_output(peer);
    writable_get_u32(&reply, &size);
    g_autoptr(Rpc__RpcResponseHeader) header =
        frame_get_message(&reply, &rpc__rpc_response_header__descriptor, NULL);
    Rpc__RpcSasl *answer = frame_get_message(&reply, &rpc__rpc_sasl__descriptor, NULL);
    if (header == NULL || answer == NULL)
        g_error("the server's reply is malformed");
    rpc_peer_drop_output(peer, sizeof size + size);
    return answer;
}

static SaslSession *authenticate(RpcPeer *peer, Protection level)
{
    SaslSession *session = sasl_session_new_digest_client("", "default", "aWQ=", "c2VjcmV0", level, NULL);
    Slice token = {};

    rpc_peer_feed(peer, (Slice){(const uint8_t *)"hrpc\x09\x00\xdf", RPC_PREAMBLE_SIZE}, NULL);
    g_autoptr(Rpc__RpcSasl) offer = exchange(peer, RPC__RPC_SASL__SASL_STATE__NEGOTIATE, token);
    sasl_session_step(session, slice_of_field(offer->auths[0]->challenge), &token, NULL);
    g_autoptr(Rpc__RpcSasl) success = exchange(peer, RPC__RPC_SASL__SASL_STATE__RESPONSE, token);
    if (!sasl_session_step(session, slice_of_field(success->token), &token, NULL))
        g_error("the server did not prove itself");
    return session;
}

static void feed_as_client(const RpcProtocol *protocol, Slice input)
{
    g_autoptr(RpcPeer) peer = rpc_peer_new(protocol, "127.0.0.1", ignore_output, NULL);
    g_autoptr(SaslSession) session = authenticate(peer, protocol->protection);
    g_autoptr(GByteArray) wrapped = g_byte_array_new();

    if (protocol->protection != PROTECTION_AUTHENTICATION) {
        for (Slice token; input.size > 0 && sasl_session_wrap(session, &input, &token, NULL);)
            put_sasl(wrapped, RPC__RPC_SASL__SASL_STATE__WRAP, token);
        input = (Slice){wrapped->data, wrapped->len};
    }
    rpc_peer_feed(peer, input, NULL);
}

static void feed_as_stranger(const RpcProtocol *protocol, Slice input)
{
    g_autoptr(RpcPeer) peer = rpc_peer_new(protocol, "127.0.0.1", ignore_output, NULL);
    Slice first = {};

    slice_take(&input, input.size / 2, &first);
    if (rpc_peer_feed(peer, first, NULL))
        rpc_peer_feed(peer, input, NULL);
    if (rpc_peer_is_authenticated(peer) || rpc_peer_count_calls(peer) > 0)
        g_error("a client got in without seeing the challenge");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const RpcMethod method = {"startContainers", &yarn__start_containers_request__descriptor,
                                     start_containers};
    static Conf *conf;

    if (conf == NULL)
        conf = conf_new_from_pairs("fs.defaultFS", "hdfs://cluster", NULL);

    RpcProtocol protocol = {"P",     &method,      1,         (Protection)(1 << size % 3),
                            1 << 20, get_password, authorize, conf};
    feed_as_stranger(&protocol, (Slice){data, size});
    feed_as_client(&protocol, (Slice){data, size});
    return 0;
}
