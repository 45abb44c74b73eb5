/* A Hadoop RPC server on the default main context. It never blocks, and no client can use up its connections
 * or its memory: past a limit it closes the connection that has the least claim. */
#pragma once
#include "proto/ipc_server/call.h"

typedef struct {
    unsigned max_connections;
    size_t max_buffered_bytes; /* over all connections */
    /* A connection that makes no call for this long is closed, whatever else it sends. */
    int64_t idle_timeout_ms;
} RpcServerLimits;

typedef struct RpcServer RpcServer;

/* Takes a non-blocking, listening socket. `protocol` outlives the server and its calls. */
RpcServer *rpc_server_new(int listen_fd, const RpcProtocol *protocol, const RpcServerLimits *limits);
void rpc_server_free(RpcServer *server);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RpcServer, rpc_server_free)
