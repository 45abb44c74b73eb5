#include "proto/ipc_server/peer.h"
#include "common/error.h"
#include "proto/ipc_server/buffer.h"
#include "proto/ipc_server/handshake.h"
#include <inttypes.h>
#include <string.h>

#define IPC "org.apache.hadoop.ipc."
#define CODE(name) RPC__RPC_RESPONSE_HEADER__RPC_ERROR_CODE__##name
#define STATUS(name) RPC__RPC_RESPONSE_HEADER__RPC_STATUS__##name

enum {
    MAX_UNFINISHED_CALLS = 64,
    MAX_UNSENT_BYTES = 1 << 20,
};

typedef enum {
    STAGE_PREAMBLE,
    STAGE_HANDSHAKE,
    STAGE_CONTEXT,
    STAGE_CALLS,
    STAGE_CLOSED,
} Stage;

/* What a reply repeats from its request. */
typedef struct {
    int32_t call_id, retry_count;
    uint8_t client_id[RPC_CLIENT_ID_SIZE];
    size_t client_id_size;
} Echo;

/* The connection and each unfinished call hold a reference. */
struct RpcPeer {
    const RpcProtocol *protocol;
    char *address;
    void (*on_output)(void *data);
    void *data;
    Stage stage;
    RpcHandshake handshake;
    bool wrapping;
    RpcBuffer input, unwrapped, output;
    Echo current;
    unsigned unfinished_calls;
    uint64_t total_calls;
};

struct RpcCall {
    RpcPeer *peer;
    Echo echo;
};

static const Echo sasl_echo = {.call_id = RPC_CALL_SASL, .retry_count = -1};
static const Echo no_echo = {.call_id = -1, .retry_count = -1};

RpcPeer *rpc_peer_new(const RpcProtocol *protocol, const char *address, void (*on_output)(void *data),
                      void *data)
{
    RpcPeer *peer = g_rc_box_new0(RpcPeer);

    peer->protocol = peer->handshake.protocol = protocol;
    peer->address = g_strdup(address);
    peer->on_output = on_output;
    peer->data = data;
    peer->current = no_echo;
    return peer;
}

static void clear_peer(void *data)
{
    RpcPeer *peer = data;

    rpc_handshake_clear(&peer->handshake);
    g_free(peer->address);
}

void rpc_peer_free(RpcPeer *peer)
{
    peer->stage = STAGE_CLOSED;
    rpc_buffer_clear(&peer->input);
    rpc_buffer_clear(&peer->unwrapped);
    rpc_buffer_clear(&peer->output);
    g_rc_box_release_full(peer, clear_peer);
}

static Rpc__RpcResponseHeader header_for(const Echo *echo)
{
    Rpc__RpcResponseHeader header = RPC__RPC_RESPONSE_HEADER__INIT;

    header.call_id = (uint32_t)echo->call_id;
    header.status = STATUS(SUCCESS);
    header.has_server_ipc_version_num = header.has_client_id = header.has_retry_count = true;
    header.server_ipc_version_num = RPC_VERSION;
    header.client_id = (ProtobufCBinaryData){echo->client_id_size, (uint8_t *)echo->client_id};
    header.retry_count = echo->retry_count;
    return header;
}

static void send_wrapped(RpcPeer *peer, Slice plain)
{
    Rpc__RpcResponseHeader header = header_for(&sasl_echo);
    Rpc__RpcSasl message = RPC__RPC_SASL__INIT;

    message.state = RPC__RPC_SASL__SASL_STATE__WRAP;
    message.has_token = true;
    while (plain.size > 0) {
        Slice token = {};

        if (!sasl_session_wrap(peer->handshake.session, &plain, &token, NULL)) {
            peer->stage = STAGE_CLOSED;
            return;
        }
        message.token = (ProtobufCBinaryData){token.size, (uint8_t *)token.data};
        frame_put(rpc_buffer_get_back(&peer->output), &header.base, &message.base, NULL);
    }
}

static void send_frame(RpcPeer *peer, const Rpc__RpcResponseHeader *header, const ProtobufCMessage *body)
{
    if (!peer->wrapping) {
        frame_put(rpc_buffer_get_back(&peer->output), &header->base, body, NULL);
        return;
    }
    g_autoptr(GByteArray) plain = g_byte_array_new();
    frame_put(plain, &header->base, body, NULL);
    send_wrapped(peer, (Slice){plain->data, plain->len});
}

static void send_result(RpcPeer *peer, const Echo *echo, const ProtobufCMessage *result)
{
    Rpc__RpcResponseHeader header = header_for(echo);

    send_frame(peer, &header, result);
}

static void send_exception(RpcPeer *peer, const Echo *echo, Rpc__RpcResponseHeader__RpcErrorCode code,
                           const char *exception, const char *message)
{
    Rpc__RpcResponseHeader header = header_for(echo);

    header.status = code >= CODE(FATAL_UNKNOWN) ? STATUS(FATAL) : STATUS(ERROR);
    header.has_error_detail = true;
    header.error_detail = code;
    header.exception_class_name = (char *)exception;
    header.error_msg = (char *)message;
    send_frame(peer, &header, NULL);
}

/* Tells the client why its connection ends. Returns false. */
static bool fatal(RpcPeer *peer, Rpc__RpcResponseHeader__RpcErrorCode code, const char *exception,
                  const char *message, GError **error)
{
    send_exception(peer, &peer->current, code, exception, message);
    peer->stage = STAGE_CLOSED;
    return error_set(error, NODE_ERROR_INVALID, "%s", message);
}

static bool bad_header(RpcPeer *peer, const char *message, GError **error)
{
    return fatal(peer, CODE(FATAL_INVALID_RPC_HEADER), IPC "RpcServerException", message, error);
}

static void *take_message(RpcPeer *peer, Slice *body, const ProtobufCMessageDescriptor *type, Arena *arena,
                          GError **error)
{
    uint32_t size = 0;
    Slice bytes = {};
    void *message = NULL;

    if (frame_get_varint(body, &size) && slice_take(body, size, &bytes))
        message = arena_unpack(arena, type, bytes);
    if (message == NULL)
        fatal(peer, CODE(FATAL_DESERIALIZING_REQUEST), IPC "RpcServerException",
              arena_keep(arena, g_strdup_printf("Error decoding %sProto", type->short_name)), error);
    return message;
}

static bool handle_preamble(RpcPeer *peer, Slice preamble, GError **error)
{
    if (memcmp(preamble.data, "hrpc", 4) != 0 || preamble.data[4] != RPC_VERSION) {
        g_autofree char *message = g_strdup_printf(
            "Server IPC version %d cannot communicate with client version %d", RPC_VERSION, preamble.data[4]);
        return fatal(peer, CODE(FATAL_VERSION_MISMATCH), IPC "RPC$VersionMismatch", message, error);
    }
    if (preamble.data[6] != RPC_AUTH_SASL)
        return fatal(peer, CODE(FATAL_UNAUTHORIZED), RPC_ACCESS_CONTROL_EXCEPTION,
                     "SIMPLE authentication is not enabled.  Available:[TOKEN]", error);
    peer->stage = STAGE_HANDSHAKE;
    return true;
}

static bool handle_sasl(RpcPeer *peer, Slice body, Arena *arena, GError **error)
{
    g_autoptr(GError) why = NULL;
    const Rpc__RpcSasl *message = take_message(peer, &body, &rpc__rpc_sasl__descriptor, arena, error);

    if (message == NULL)
        return false;
    if (peer->stage != STAGE_HANDSHAKE)
        return bad_header(peer, "Negotiation is already complete", error);

    const Rpc__RpcSasl *answer = rpc_handshake_step(&peer->handshake, message, arena, &why);
    if (answer == NULL)
        return fatal(peer, CODE(FATAL_UNAUTHORIZED), peer->handshake.exception, why->message, error);
    send_result(peer, &sasl_echo, &answer->base);
    if (peer->handshake.complete) {
        peer->stage = STAGE_CONTEXT;
        peer->wrapping = sasl_session_get_protection(peer->handshake.session) != PROTECTION_AUTHENTICATION;
    }
    return true;
}

static bool handle_wrapped(RpcPeer *peer, Slice body, Arena *arena, GError **error)
{
    const Rpc__RpcSasl *message = take_message(peer, &body, &rpc__rpc_sasl__descriptor, arena, error);
    Slice plain = {};

    if (message == NULL)
        return false;
    if (message->state != RPC__RPC_SASL__SASL_STATE__WRAP || message->token.len == 0 ||
        !sasl_session_unwrap(peer->handshake.session, slice_of_field(message->token), &plain, NULL))
        return fatal(peer, CODE(FATAL_UNAUTHORIZED), RPC_SASL_EXCEPTION, "Cannot unwrap the client's data",
                     error);
    rpc_buffer_append(&peer->unwrapped, plain);
    return true;
}

/* The token alone says who the caller is, so nothing in the context is used. */
static bool handle_context(RpcPeer *peer, Slice body, Arena *arena, GError **error)
{
    g_autoptr(GError) why = NULL;

    if (peer->stage == STAGE_HANDSHAKE)
        return bad_header(peer, "Connection header sent during SASL negotiation", error);
    if (peer->stage != STAGE_CONTEXT)
        return bad_header(peer, "Connection context already processed", error);
    if (take_message(peer, &body, &rpc__ipc_connection_context__descriptor, arena, error) == NULL)
        return false;
    if (!peer->protocol->authorize(peer->protocol->data, slice_of_bytes(peer->handshake.identifier),
                                   peer->address, &why))
        return fatal(peer, CODE(FATAL_UNAUTHORIZED),
                     "org.apache.hadoop.security.authorize.AuthorizationException", why->message, error);
    peer->stage = STAGE_CALLS;
    return true;
}

/* Answers the call itself if there is no such method. */
static const RpcMethod *find_method(RpcPeer *peer, const Rpc__RequestHeader *header, Arena *arena)
{
    const RpcProtocol *protocol = peer->protocol;

    if (strcmp(header->declaring_class_protocol_name, protocol->name) != 0) {
        send_exception(peer, &peer->current, CODE(ERROR_NO_SUCH_PROTOCOL), IPC "RpcNoSuchProtocolException",
                       arena_keep(arena, g_strdup_printf("Unknown protocol: %.200s",
                                                         header->declaring_class_protocol_name)));
        return NULL;
    }
    if (header->client_protocol_version != 1) {
        send_exception(peer, &peer->current, CODE(ERROR_RPC_VERSION_MISMATCH), IPC "RPC$VersionMismatch",
                       arena_keep(arena, g_strdup_printf("Protocol %s version mismatch. (client = %" PRIu64
                                                         ", server = 1)",
                                                         protocol->name, header->client_protocol_version)));
        return NULL;
    }
    for (size_t i = 0; i < protocol->n_methods; i++) {
        if (strcmp(protocol->methods[i].name, header->method_name) == 0)
            return &protocol->methods[i];
    }
    send_exception(peer, &peer->current, CODE(ERROR_NO_SUCH_METHOD), IPC "RpcNoSuchMethodException",
                   arena_keep(arena, g_strdup_printf("Unknown method %.200s called on %s protocol.",
                                                     header->method_name, protocol->name)));
    return NULL;
}

static bool handle_call(RpcPeer *peer, Slice body, Arena *arena, GError **error)
{
    if (peer->stage != STAGE_CALLS)
        return bad_header(peer, "Connection context not established", error);

    const Rpc__RequestHeader *header =
        take_message(peer, &body, &rpc__request_header__descriptor, arena, error);
    if (header == NULL)
        return false;
    const RpcMethod *method = find_method(peer, header, arena);
    if (method == NULL)
        return true;
    const void *request = take_message(peer, &body, method->request_type, arena, error);
    if (request == NULL)
        return false;

    RpcCall *call = g_new(RpcCall, 1);
    *call = (RpcCall){g_rc_box_acquire(peer), peer->current};
    peer->unfinished_calls++;
    peer->total_calls++;
    method->handle(peer->protocol->data, call, request);
    return true;
}

static bool take_header(RpcPeer *peer, Slice *body, Arena *arena, GError **error)
{
    const Rpc__RpcRequestHeader *header =
        take_message(peer, body, &rpc__rpc_request_header__descriptor, arena, error);

    if (header == NULL)
        return false;
    peer->current = (Echo){.call_id = header->call_id,
                           .retry_count = header->retry_count,
                           .client_id_size = MIN(header->client_id.len, RPC_CLIENT_ID_SIZE)};
    if (peer->current.client_id_size > 0)
        memcpy(peer->current.client_id, header->client_id.data, peer->current.client_id_size);
    if (!header->has_rpc_op || header->rpc_op != RPC__RPC_REQUEST_HEADER__OPERATION__RPC_FINAL_PACKET)
        return bad_header(peer, "IPC Server does not implement this rpc header operation", error);
    if (header->rpc_kind != RPC__RPC_KIND__RPC_PROTOCOL_BUFFER)
        return bad_header(peer, "Unknown rpc kind in rpc header", error);
    return true;
}

static bool handle_frame(RpcPeer *peer, Slice body, bool must_be_wrapped, GError **error)
{
    g_autoptr(Arena) arena = arena_new();

    if (!take_header(peer, &body, arena, error))
        return false;

    int32_t id = peer->current.call_id;
    if (must_be_wrapped)
        return id == RPC_CALL_SASL ? handle_wrapped(peer, body, arena, error)
                                   : bad_header(peer, "Client is not wrapping data", error);
    if (id == RPC_CALL_SASL)
        return handle_sasl(peer, body, arena, error);
    if (id == RPC_CALL_CONTEXT)
        return handle_context(peer, body, arena, error);
    if (id >= 0)
        return handle_call(peer, body, arena, error);
    return id == RPC_CALL_PING || bad_header(peer, "Unknown out of band call", error);
}

/* Handles the buffer's first frame, and sets *handled, if all of it is there. */
static bool handle_next_frame(RpcPeer *peer, RpcBuffer *buffer, bool *handled, GError **error)
{
    bool must_be_wrapped = peer->wrapping && buffer == &peer->input;
    uint32_t limit =
        peer->stage == STAGE_HANDSHAKE ? RPC_MAX_HANDSHAKE_FRAME : peer->protocol->max_request_bytes;
    Slice unread = rpc_buffer_peek(buffer);
    Slice body = {};
    uint32_t size = 0;

    peer->current = no_echo;
    if (!writable_get_u32(&unread, &size))
        return true;
    if (size > limit) {
        g_autofree char *message = g_strdup_printf("Requested data length %" PRIu32
                                                   " is longer than maximum configured RPC length %" PRIu32,
                                                   size, limit);
        return bad_header(peer, message, error);
    }
    if (!slice_take(&unread, size, &body))
        return true;
    if (!handle_frame(peer, body, must_be_wrapped, error))
        return false;
    rpc_buffer_drop(buffer, sizeof size + size);
    *handled = true;
    return true;
}

bool rpc_peer_feed(RpcPeer *peer, Slice input, GError **error)
{
    rpc_buffer_append(&peer->input, input);
    if (peer->stage == STAGE_PREAMBLE) {
        if (rpc_buffer_peek(&peer->input).size < RPC_PREAMBLE_SIZE)
            return true;
        if (!handle_preamble(peer, rpc_buffer_peek(&peer->input), error))
            return false;
        rpc_buffer_drop(&peer->input, RPC_PREAMBLE_SIZE);
    }
    for (bool handled = true; handled && peer->stage != STAGE_CLOSED && !rpc_peer_is_busy(peer);) {
        handled = false;
        if (!handle_next_frame(peer, &peer->unwrapped, &handled, error) ||
            (!handled && !handle_next_frame(peer, &peer->input, &handled, error)))
            return false;
    }
    return peer->stage != STAGE_CLOSED || error_set(error, NODE_ERROR_FAILED, "cannot wrap a reply");
}

bool rpc_peer_is_busy(const RpcPeer *peer)
{
    return peer->unfinished_calls >= MAX_UNFINISHED_CALLS ||
           rpc_buffer_peek(&peer->output).size >= MAX_UNSENT_BYTES;
}

bool rpc_peer_is_authenticated(const RpcPeer *peer)
{
    return peer->handshake.complete;
}

uint64_t rpc_peer_count_calls(const RpcPeer *peer)
{
    return peer->total_calls;
}

size_t rpc_peer_count_buffered(const RpcPeer *peer)
{
    return rpc_buffer_peek(&peer->input).size + rpc_buffer_peek(&peer->unwrapped).size +
           rpc_buffer_peek(&peer->output).size;
}

Slice rpc_peer_get_output(const RpcPeer *peer)
{
    return rpc_buffer_peek(&peer->output);
}

void rpc_peer_drop_output(RpcPeer *peer, size_t size)
{
    rpc_buffer_drop(&peer->output, size);
}

Slice rpc_call_get_identifier(const RpcCall *call)
{
    return slice_of_bytes(call->peer->handshake.identifier);
}

const char *rpc_call_get_address(const RpcCall *call)
{
    return call->peer->address;
}

static void end_call(RpcCall *call, const ProtobufCMessage *response, const char *exception,
                     const char *message)
{
    RpcPeer *peer = call->peer;

    peer->unfinished_calls--;
    if (peer->stage != STAGE_CLOSED) {
        if (response != NULL)
            send_result(peer, &call->echo, response);
        else
            send_exception(peer, &call->echo, CODE(ERROR_APPLICATION), exception, message);
        peer->on_output(peer->data);
    }
    g_rc_box_release_full(peer, clear_peer);
    g_free(call);
}

void rpc_call_reply(RpcCall *call, const ProtobufCMessage *response)
{
    end_call(call, response, NULL, NULL);
}

void rpc_call_fail(RpcCall *call, const char *exception, const char *message)
{
    end_call(call, NULL, exception, message);
}
