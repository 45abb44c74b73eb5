/* One authenticated RPC connection, carrying one call at a time. For client.c. */
#pragma once
#include "proto/ipc/client.h"
#include "proto/ipc/stream.h"

typedef struct RpcConnection RpcConnection;

typedef struct {
    Security *security;
    const RpcService *service;
    const char *host;
    const Caller *caller;
    const Rpc__Token *token; /* may be NULL */
} RpcLogin;

typedef struct {
    const uint8_t *client_id;
    int32_t id, retry_count;
    const char *protocol, *method;
    const ProtobufCMessage *request;
    const ProtobufCMessageDescriptor *response_type;
    char *exception; /* set if the server threw; the caller frees it */
} RpcCall;

/* Takes `stream`. `call` is the first call to be made, which a refused login sets the exception of. */
RpcConnection *rpc_connection_open(Stream *stream, const RpcLogin *login, RpcCall *call, GError **error);
void rpc_connection_free(RpcConnection *connection);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RpcConnection, rpc_connection_free)

/* Borrowed. */
Stream *rpc_connection_get_stream(RpcConnection *connection);

void *rpc_connection_call(RpcConnection *connection, RpcCall *call, GError **error);

/* Whether it can carry another call. */
bool rpc_connection_is_usable(const RpcConnection *connection);
