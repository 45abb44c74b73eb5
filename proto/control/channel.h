/* The daemons' control sockets: protobuf messages on a Unix stream, each after its length as a u32. */
#pragma once
#include "proto/control/arena.h"
#include <glib.h>
#include <protobuf-c/protobuf-c.h>
#include <sys/socket.h>

enum {
    CHANNEL_MAX_MESSAGE = 64 << 20
};

/* Makes g_autoptr work for an unpacked message type. */
#define PROTO_AUTOPTR(Type)                                                  \
    static inline void proto_free_##Type(Type *message)                      \
    {                                                                        \
        protobuf_c_message_free_unpacked((ProtobufCMessage *)message, NULL); \
    }                                                                        \
    G_DEFINE_AUTOPTR_CLEANUP_FUNC(Type, proto_free_##Type)

GBytes *proto_pack(const ProtobufCMessage *message);
/* A deep copy, to be freed as an unpacked message. */
void *proto_copy(const ProtobufCMessage *message);

/* Paths may be of any length. Listening replaces an old socket, and lets everyone connect: servers
 * authorize by channel_get_peer. Connecting fails with NODE_ERROR_UNAVAILABLE if nobody listens. */
int channel_listen(const char *path, GError **error);
int channel_connect(const char *path, GError **error);

/* Blocking calls, for nmctl and helper processes. A closed peer is NODE_ERROR_UNAVAILABLE. */
bool channel_write(int fd, const ProtobufCMessage *message, GError **error);
void *channel_read(int fd, const ProtobufCMessageDescriptor *type, GError **error);
/* The same, but the message belongs to the arena unless that is NULL. */
void *channel_read_into(Arena *arena, int fd, const ProtobufCMessageDescriptor *type, GError **error);

/* One connection, served by the default main context and used from its thread only. */
typedef struct Channel Channel;

typedef struct {
    const ProtobufCMessageDescriptor *type;
    /* The message is borrowed for the call. */
    void (*on_message)(Channel *channel, const void *message, void *data);
    /* The peer left, sent something malformed or stopped reading. The owner must free the channel. */
    void (*on_close)(Channel *channel, const GError *why, void *data);
} ChannelHandlers;

/* Takes fd. `handlers` must outlive the channel. */
Channel *channel_new(int fd, const ChannelHandlers *handlers, void *data);
/* Writes what it can without waiting. Safe inside the handlers. */
void channel_free(Channel *channel);

/* Never blocks and never calls a handler. Messages sent in one turn of the loop leave in one write. */
void channel_send(Channel *channel, const ProtobufCMessage *message);
/* Writes now what the socket takes, for a caller about to do something slow. */
void channel_flush(Channel *channel);
size_t channel_get_unsent(const Channel *channel);
const struct ucred *channel_get_peer(const Channel *channel);

/* Calls `accept` with each new connection's descriptor, which it takes. Returns the GSource's id. */
guint channel_serve(int listen_fd, void (*accept)(int fd, void *data), void *data);
