#include "proto/ipc_server/handshake.h"
#include "common/error.h"
#include <string.h>

void rpc_handshake_clear(RpcHandshake *handshake)
{
    g_clear_pointer(&handshake->session, sasl_session_free);
    g_clear_pointer(&handshake->identifier, g_bytes_unref);
}

static GBytes *get_password(void *data, Slice identifier, GError **error)
{
    RpcHandshake *handshake = data;
    g_autoptr(GBytes) named = g_bytes_new(identifier.data, identifier.size);

    /* DIGEST-MD5 lets a client prove one name and ask to act as another. */
    if (handshake->identifier != NULL && !g_bytes_equal(handshake->identifier, named)) {
        error_format(error, NODE_ERROR_DENIED, "Client named two different tokens");
        return NULL;
    }
    if (handshake->identifier == NULL)
        handshake->identifier = g_steal_pointer(&named);

    GBytes *password = handshake->protocol->get_password(handshake->protocol->data, identifier, error);
    if (password == NULL)
        handshake->exception = RPC_INVALID_TOKEN_EXCEPTION;
    return password;
}

static ProtobufCBinaryData field_of_slice(Slice bytes)
{
    return (ProtobufCBinaryData){bytes.size, (uint8_t *)bytes.data};
}

static bool offer(RpcHandshake *handshake, Rpc__RpcSasl *answer, Arena *arena, GError **error)
{
    Slice challenge = {};

    if (handshake->session != NULL) {
        handshake->exception = RPC_ACCESS_CONTROL_EXCEPTION;
        return error_set(error, NODE_ERROR_DENIED, "Client already attempted negotiation");
    }
    handshake->session =
        sasl_session_new_server(handshake->protocol->protection, get_password, handshake, error);
    if (handshake->session == NULL || !sasl_session_step(handshake->session, (Slice){}, &challenge, error))
        return false;

    Rpc__RpcSasl__SaslAuth *auth = arena_new_message(arena, &rpc__rpc_sasl__sasl_auth__descriptor);
    auth->method = "TOKEN";
    auth->mechanism = "DIGEST-MD5";
    auth->protocol = "";
    auth->server_id = "default";
    auth->has_challenge = true;
    auth->challenge = field_of_slice(challenge);
    answer->state = RPC__RPC_SASL__SASL_STATE__NEGOTIATE;
    answer->auths = arena_new_array(arena, 1);
    answer->auths[answer->n_auths++] = auth;
    return true;
}

static bool check_response(RpcHandshake *handshake, const Rpc__RpcSasl *message, Rpc__RpcSasl *answer,
                           GError **error)
{
    Slice token = {};

    if (handshake->session == NULL || !message->has_token || message->token.len == 0)
        return error_set(error, NODE_ERROR_INVALID, "Client did not send a token");
    if (!sasl_session_step(handshake->session, slice_of_field(message->token), &token, error))
        return false;
    if (!sasl_session_is_complete(handshake->session) || handshake->identifier == NULL)
        return error_set(error, NODE_ERROR_DENIED, "Client did not answer the challenge");
    handshake->complete = true;
    answer->state = RPC__RPC_SASL__SASL_STATE__SUCCESS;
    answer->has_token = true;
    answer->token = field_of_slice(token);
    return true;
}

static bool initiate(RpcHandshake *handshake, const Rpc__RpcSasl *message, Rpc__RpcSasl *answer, Arena *arena,
                     GError **error)
{
    if (message->n_auths != 1)
        return error_set(error, NODE_ERROR_INVALID, "Client mechanism is malformed");
    /* A client that guessed without asking is told what there is. */
    if (handshake->session == NULL)
        return offer(handshake, answer, arena, error);
    if (strcmp(message->auths[0]->method, "TOKEN") != 0) {
        handshake->exception = RPC_ACCESS_CONTROL_EXCEPTION;
        return error_set(error, NODE_ERROR_DENIED, "%.20s authentication is not enabled.  Available:[TOKEN]",
                         message->auths[0]->method);
    }
    return check_response(handshake, message, answer, error);
}

Rpc__RpcSasl *rpc_handshake_step(RpcHandshake *handshake, const Rpc__RpcSasl *message, Arena *arena,
                                 GError **error)
{
    Rpc__RpcSasl *answer = arena_new_message(arena, &rpc__rpc_sasl__descriptor);

    handshake->exception = RPC_SASL_EXCEPTION;
    switch (message->state) {
    case RPC__RPC_SASL__SASL_STATE__NEGOTIATE:
        return offer(handshake, answer, arena, error) ? answer : NULL;
    case RPC__RPC_SASL__SASL_STATE__INITIATE:
        return initiate(handshake, message, answer, arena, error) ? answer : NULL;
    case RPC__RPC_SASL__SASL_STATE__RESPONSE:
        return check_response(handshake, message, answer, error) ? answer : NULL;
    default:
        error_format(error, NODE_ERROR_INVALID, "Client sent unsupported state %d", (int)message->state);
        return NULL;
    }
}
