/* Hadoop RPC frames: a u32 length, then protobuf messages, each after its length as a varint. */
#pragma once
#include "proto/control/channel.h"
#include "proto/ipc/writable.h"
#include "proto/rpc.pb-c.h"

/* A connection opens with "hrpc", RPC_VERSION, a service class and one of RPC_AUTH_*. */
enum {
    RPC_PREAMBLE_SIZE = 7,
    RPC_VERSION = 9,
    RPC_AUTH_NONE = 0,
    RPC_AUTH_SASL = 0xDF,
    RPC_CLIENT_ID_SIZE = 16,
    RPC_MAX_FRAME = 128 << 20,
};

enum {
    RPC_CALL_CONTEXT = -3,
    RPC_CALL_PING = -4,
    RPC_CALL_SASL = -33,
};

PROTO_AUTOPTR(Rpc__RpcRequestHeader)
PROTO_AUTOPTR(Rpc__RpcResponseHeader)
PROTO_AUTOPTR(Rpc__RpcSasl)
PROTO_AUTOPTR(Rpc__RequestHeader)
PROTO_AUTOPTR(Rpc__IpcConnectionContext)

/* Appends one frame, holding the ProtobufCMessages up to the first NULL. */
void frame_put(GByteArray *out, const ProtobufCMessage *first, ...) G_GNUC_NULL_TERMINATED;

/* Appends one message after its length. */
void frame_put_message(GByteArray *out, const ProtobufCMessage *message);

/* Unpacks the next message of a frame's body. Fails with NODE_ERROR_CORRUPT. */
void *frame_get_message(Slice *body, const ProtobufCMessageDescriptor *type, GError **error);

bool frame_get_varint(Slice *in, uint32_t *value);
