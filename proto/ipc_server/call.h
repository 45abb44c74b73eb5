/* What a Hadoop RPC server offers, and the calls that it hands over. One thread only. */
#pragma once
#include "proto/ipc/frame.h"
#include "proto/ipc/sasl.h"

typedef struct RpcCall RpcCall;

typedef struct {
    const char *name;
    const ProtobufCMessageDescriptor *request_type;
    /* The request is borrowed for the call. The handler ends `call` exactly once, now or later. */
    void (*handle)(void *data, RpcCall *call, const void *request);
} RpcMethod;

/* A protocol of version 1 whose callers authenticate with a token. */
typedef struct {
    const char *name; /* the Java interface's */
    const RpcMethod *methods;
    size_t n_methods;
    Protection protection;
    uint32_t max_request_bytes;
    /* Its error reaches the client as an InvalidToken. */
    SaslPasswordFunc get_password;
    /* Whether the holder of a valid token may connect from that numeric address. */
    bool (*authorize)(void *data, Slice identifier, const char *address, GError **error);
    void *data;
} RpcProtocol;

/* The identifier of the token whose password the caller has shown. Borrowed. */
Slice rpc_call_get_identifier(const RpcCall *call);
const char *rpc_call_get_address(const RpcCall *call);

/* Both end the call. If the caller has gone meanwhile, nothing is sent. `exception` is a Java class's name.
 */
void rpc_call_reply(RpcCall *call, const ProtobufCMessage *response);
void rpc_call_fail(RpcCall *call, const char *exception, const char *message);
