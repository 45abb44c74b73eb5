/* The server's side of Hadoop's SASL negotiation, in which a client shows that it has a token's password. */
#pragma once
#include "proto/control/arena.h"
#include "proto/ipc_server/call.h"

#define RPC_ACCESS_CONTROL_EXCEPTION "org.apache.hadoop.security.AccessControlException"
#define RPC_INVALID_TOKEN_EXCEPTION "org.apache.hadoop.security.token.SecretManager$InvalidToken"
#define RPC_SASL_EXCEPTION "javax.security.sasl.SaslException"

/* Starts as all zero but for `protocol`, and must not move. */
typedef struct {
    const RpcProtocol *protocol;
    SaslSession *session;
    GBytes *identifier; /* the token's; proven once `complete` */
    bool complete;
    const char *exception; /* after a failure, the Java class that the client is to throw */
} RpcHandshake;

void rpc_handshake_clear(RpcHandshake *handshake);

/* The answer to one message, valid until the next call. */
Rpc__RpcSasl *rpc_handshake_step(RpcHandshake *handshake, const Rpc__RpcSasl *message, Arena *arena,
                                 GError **error);
