#include "proto/ipc/connection.h"
#include "common/error.h"
#include "proto/ipc/exception.h"
#include <string.h>

enum {
    MAX_SASL_ROUNDS = 10,
    READ_STEP = 1 << 20,
};

struct RpcConnection {
    Stream *stream;
    SaslSession *session;
    bool wrapped, usable;
    Slice unwrapped;
};

static Rpc__RpcRequestHeader make_header(int32_t call_id, const uint8_t *client_id, int32_t retry_count)
{
    Rpc__RpcRequestHeader header = RPC__RPC_REQUEST_HEADER__INIT;

    header.has_rpc_kind = header.has_rpc_op = header.has_retry_count = true;
    header.rpc_kind = RPC__RPC_KIND__RPC_PROTOCOL_BUFFER;
    header.rpc_op = RPC__RPC_REQUEST_HEADER__OPERATION__RPC_FINAL_PACKET;
    header.call_id = call_id;
    header.client_id =
        (ProtobufCBinaryData){client_id != NULL ? RPC_CLIENT_ID_SIZE : 0, (uint8_t *)client_id};
    header.retry_count = retry_count;
    return header;
}

static bool send_sasl(RpcConnection *connection, Rpc__RpcSasl__SaslState state, Slice token,
                      Rpc__RpcSasl__SaslAuth *choice, GError **error)
{
    Rpc__RpcRequestHeader header = make_header(RPC_CALL_SASL, NULL, -1);
    Rpc__RpcSasl message = RPC__RPC_SASL__INIT;
    g_autoptr(GByteArray) frame = g_byte_array_new();

    message.state = state;
    message.has_token = token.data != NULL;
    message.token = (ProtobufCBinaryData){token.size, (uint8_t *)token.data};
    message.n_auths = choice != NULL ? 1 : 0;
    message.auths = &choice;
    frame_put(frame, &header.base, &message.base, NULL);
    return stream_write(connection->stream, frame->data, frame->len, error);
}

static bool send_frame(RpcConnection *connection, const GByteArray *frame, GError **error)
{
    Slice plain = {frame->data, frame->len};
    Slice token;

    if (!connection->wrapped)
        return stream_write(connection->stream, plain.data, plain.size, error);
    while (plain.size > 0)
        if (!sasl_session_wrap(connection->session, &plain, &token, error) ||
            !send_sasl(connection, RPC__RPC_SASL__SASL_STATE__WRAP, token, NULL, error))
            return false;
    return true;
}

/* Replies come straight from the socket, or out of the tokens of replies that did. */
typedef bool (*ReadFunc)(RpcConnection *connection, RpcCall *call, uint8_t *buffer, size_t size,
                         GError **error);

static GByteArray *receive_frame(RpcConnection *connection, RpcCall *call, ReadFunc read, GError **error)
{
    g_autoptr(GByteArray) body = g_byte_array_new();
    uint32_t size;

    if (!read(connection, call, (uint8_t *)&size, sizeof size, error))
        return NULL;
    size = GUINT32_FROM_BE(size);
    if (size > RPC_MAX_FRAME) {
        error_format(error, NODE_ERROR_CORRUPT, "the answer is not Hadoop RPC (is this the right port?)");
        return NULL;
    }
    while (body->len < size) {
        guint start = body->len;

        g_byte_array_set_size(body, MIN(size, start + READ_STEP));
        if (!read(connection, call, body->data + start, body->len - start, error))
            return NULL;
    }
    return g_steal_pointer(&body);
}

static void *receive_reply(RpcConnection *connection, RpcCall *call, ReadFunc read, int32_t call_id,
                           const ProtobufCMessageDescriptor *type, GError **error)
{
    g_autoptr(GByteArray) frame = receive_frame(connection, call, read, error);
    if (frame == NULL)
        return NULL;

    Slice body = {frame->data, frame->len};
    g_autoptr(Rpc__RpcResponseHeader) header =
        frame_get_message(&body, &rpc__rpc_response_header__descriptor, error);
    if (header == NULL)
        return NULL;
    if (header->status != RPC__RPC_RESPONSE_HEADER__RPC_STATUS__FATAL &&
        header->call_id != (uint32_t)call_id) {
        error_format(error, NODE_ERROR_CORRUPT, "the server answered a call that was not made");
        return NULL;
    }
    connection->usable = call_id >= 0 && header->status != RPC__RPC_RESPONSE_HEADER__RPC_STATUS__FATAL;
    if (header->status == RPC__RPC_RESPONSE_HEADER__RPC_STATUS__SUCCESS)
        return frame_get_message(&body, type, error);

    call->exception =
        g_strdup(header->exception_class_name != NULL ? header->exception_class_name : "Exception");
    exception_to_error(call->exception, header->error_msg != NULL ? header->error_msg : "", error);
    return NULL;
}

static bool read_plain(RpcConnection *connection, RpcCall *, uint8_t *buffer, size_t size, GError **error)
{
    return stream_read(connection->stream, buffer, size, error);
}

static Rpc__RpcSasl *receive_sasl(RpcConnection *connection, RpcCall *call, GError **error)
{
    return receive_reply(connection, call, read_plain, RPC_CALL_SASL, &rpc__rpc_sasl__descriptor, error);
}

static bool read_wrapped(RpcConnection *connection, RpcCall *call, uint8_t *buffer, size_t size,
                         GError **error)
{
    for (size_t done = 0; done < size;) {
        Slice piece = {};

        if (connection->unwrapped.size == 0) {
            g_autoptr(Rpc__RpcSasl) message = receive_sasl(connection, call, error);
            if (message == NULL ||
                !sasl_session_unwrap(connection->session, (Slice){message->token.data, message->token.len},
                                     &connection->unwrapped, error))
                return false;
            continue;
        }
        slice_take(&connection->unwrapped, MIN(size - done, connection->unwrapped.size), &piece);
        memcpy(buffer + done, piece.data, piece.size);
        done += piece.size;
    }
    return true;
}

static bool can_use(const RpcLogin *login, const Rpc__RpcSasl__SaslAuth *offer)
{
    if (g_str_equal(offer->method, "TOKEN"))
        return login->token != NULL && g_str_equal(offer->mechanism, "DIGEST-MD5");
    if (g_str_equal(offer->method, "KERBEROS"))
        return login->caller->is_node && security_uses_kerberos(login->security) &&
               login->service->principal_key != NULL;
    return g_str_equal(offer->method, "SIMPLE");
}

static SaslSession *new_session(const RpcLogin *login, const Rpc__RpcSasl__SaslAuth *offer, GError **error)
{
    const char *protocol = offer->protocol != NULL ? offer->protocol : "";
    const char *server = offer->server_id != NULL ? offer->server_id : "";
    Protection accepted = security_get_rpc_protection(login->security);

    if (g_str_equal(offer->method, "TOKEN"))
        return sasl_session_new_token_client(protocol, server, login->token, accepted, error);
    if (!security_check_server(login->security, login->service->principal_key,
                               login->service->principal_pattern, login->host, protocol, server, error))
        return NULL;
    void *credential = security_get_credential(login->security, error);
    if (credential == NULL)
        return NULL;
    return sasl_session_new_kerberos_client(protocol, server, credential, accepted, error);
}

/* Answers the server's list of methods. Choosing SIMPLE leaves the connection without a session. */
static bool initiate(RpcConnection *connection, const RpcLogin *login, const Rpc__RpcSasl *offers,
                     GError **error)
{
    size_t index = 0;
    Slice response = {};

    while (index < offers->n_auths && !can_use(login, offers->auths[index]))
        index++;
    if (index == offers->n_auths)
        return error_set(error, NODE_ERROR_DENIED, "Client cannot authenticate: %s has no %s for this server",
                         login->caller->user, login->caller->is_node ? "Kerberos login" : "delegation token");

    Rpc__RpcSasl__SaslAuth choice = *offers->auths[index];
    if (!g_str_equal(choice.method, "SIMPLE")) {
        connection->session = new_session(login, &choice, error);
        if (connection->session == NULL ||
            !sasl_session_step(connection->session, (Slice){choice.challenge.data, choice.challenge.len},
                               &response, error))
            return false;
    }
    choice.has_challenge = false;
    return send_sasl(connection, RPC__RPC_SASL__SASL_STATE__INITIATE, response, &choice, error);
}

static bool answer_challenges(RpcConnection *connection, RpcCall *call, GError **error)
{
    for (int round = 0; round < MAX_SASL_ROUNDS; round++) {
        g_autoptr(Rpc__RpcSasl) message = receive_sasl(connection, call, error);
        Slice response = {};

        if (message == NULL)
            return false;
        if (message->has_token &&
            !sasl_session_step(connection->session, (Slice){message->token.data, message->token.len},
                               &response, error))
            return false;
        if (message->state == RPC__RPC_SASL__SASL_STATE__SUCCESS &&
            sasl_session_is_complete(connection->session)) {
            connection->wrapped =
                sasl_session_get_protection(connection->session) != PROTECTION_AUTHENTICATION;
            return true;
        }
        if (message->state != RPC__RPC_SASL__SASL_STATE__CHALLENGE)
            break;
        if (!send_sasl(connection, RPC__RPC_SASL__SASL_STATE__RESPONSE, response, NULL, error))
            return false;
    }
    return error_set(error, NODE_ERROR_DENIED, "the server did not prove its identity");
}

static bool authenticate(RpcConnection *connection, const RpcLogin *login, RpcCall *call, GError **error)
{
    if (!send_sasl(connection, RPC__RPC_SASL__SASL_STATE__NEGOTIATE, (Slice){}, NULL, error))
        return false;

    g_autoptr(Rpc__RpcSasl) offers = receive_sasl(connection, call, error);
    if (offers == NULL ||
        (offers->state != RPC__RPC_SASL__SASL_STATE__SUCCESS && !initiate(connection, login, offers, error)))
        return false;
    if (connection->session != NULL)
        return answer_challenges(connection, call, error);
    return security_allows_simple(login->security) ||
           error_set(
               error, NODE_ERROR_DENIED,
               "the server wants simple authentication, which ipc.client.fallback-to-simple-auth-allowed "
               "forbids");
}

static bool send_context(RpcConnection *connection, const RpcLogin *login, const RpcCall *call,
                         GError **error)
{
    Rpc__RpcRequestHeader header = make_header(RPC_CALL_CONTEXT, call->client_id, -1);
    Rpc__IpcConnectionContext context = RPC__IPC_CONNECTION_CONTEXT__INIT;
    Rpc__UserInformation user = RPC__USER_INFORMATION__INIT;
    g_autoptr(GByteArray) frame = g_byte_array_new();

    user.effective_user = (char *)login->caller->user;
    context.user_info = connection->session == NULL ? &user : NULL;
    context.protocol = (char *)call->protocol;
    frame_put(frame, &header.base, &context.base, NULL);
    return send_frame(connection, frame, error);
}

RpcConnection *rpc_connection_open(Stream *stream, const RpcLogin *login, RpcCall *call, GError **error)
{
    g_autoptr(RpcConnection) connection = g_new0(RpcConnection, 1);
    bool uses_sasl = login->token != NULL || security_uses_kerberos(login->security);
    const uint8_t preamble[RPC_PREAMBLE_SIZE] = {
        'h', 'r', 'p', 'c', RPC_VERSION, 0, uses_sasl ? RPC_AUTH_SASL : RPC_AUTH_NONE};

    connection->stream = stream;
    if (!stream_write(stream, preamble, sizeof preamble, error) ||
        (uses_sasl && !authenticate(connection, login, call, error)) ||
        !send_context(connection, login, call, error))
        return NULL;
    return g_steal_pointer(&connection);
}

void rpc_connection_free(RpcConnection *connection)
{
    if (connection == NULL)
        return;
    stream_free(connection->stream);
    sasl_session_free(connection->session);
    g_free(connection);
}

Stream *rpc_connection_get_stream(RpcConnection *connection)
{
    return connection->stream;
}

void *rpc_connection_call(RpcConnection *connection, RpcCall *call, GError **error)
{
    Rpc__RpcRequestHeader header = make_header(call->id, call->client_id, call->retry_count);
    Rpc__RequestHeader method = RPC__REQUEST_HEADER__INIT;
    g_autoptr(GByteArray) frame = g_byte_array_new();

    method.method_name = (char *)call->method;
    method.declaring_class_protocol_name = (char *)call->protocol;
    method.client_protocol_version = 1;
    frame_put(frame, &header.base, &method.base, call->request, NULL);

    connection->usable = false;
    /* A server that refuses the connection says why and closes, which can fail the write. */
    g_autoptr(GError) unsent = NULL;
    if (!send_frame(connection, frame, &unsent) && !error_is(unsent, NODE_ERROR_UNAVAILABLE)) {
        g_propagate_error(error, g_steal_pointer(&unsent));
        return NULL;
    }
    return receive_reply(connection, call, connection->wrapped ? read_wrapped : read_plain, call->id,
                         call->response_type, error);
}

bool rpc_connection_is_usable(const RpcConnection *connection)
{
    return connection->usable;
}
