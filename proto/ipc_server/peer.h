/* The server's side of the conversation with one client: bytes in, calls and bytes out. It has no socket. */
#pragma once
#include "proto/ipc_server/call.h"

enum {
    /* The largest frame before the client has authenticated. */
    RPC_MAX_HANDSHAKE_FRAME = 16 << 10
};

typedef struct RpcPeer RpcPeer;

/* `protocol` outlives the peer's calls. on_output is called when a call ends, and must not free the peer. */
RpcPeer *rpc_peer_new(const RpcProtocol *protocol, const char *address, void (*on_output)(void *data),
                      void *data);
/* Its unfinished calls stay valid. */
void rpc_peer_free(RpcPeer *peer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RpcPeer, rpc_peer_free)

/* Takes in bytes, which may be none, and handles whole frames for as long as the peer is not busy.
 * After a failure the output ends with the client's error, and the connection must close. */
bool rpc_peer_feed(RpcPeer *peer, Slice input, GError **error);

/* Too many calls are unfinished or too much output is unsent. Feed it again once that has passed. */
bool rpc_peer_is_busy(const RpcPeer *peer);
bool rpc_peer_is_authenticated(const RpcPeer *peer);
uint64_t rpc_peer_count_calls(const RpcPeer *peer);
/* The bytes that it holds, in both directions. */
size_t rpc_peer_count_buffered(const RpcPeer *peer);

/* The bytes to send, valid until any other call here; and how many of them were sent. */
Slice rpc_peer_get_output(const RpcPeer *peer);
void rpc_peer_drop_output(RpcPeer *peer, size_t size);
