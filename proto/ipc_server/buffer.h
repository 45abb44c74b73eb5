/* Bytes that are appended at the back and taken from the front, in time proportional to their number. */
#pragma once
#include "proto/ipc/writable.h"

/* All zero is an empty buffer. */
typedef struct {
    GByteArray *bytes;
    size_t taken;
} RpcBuffer;

void rpc_buffer_clear(RpcBuffer *buffer);

/* The array to append to. */
GByteArray *rpc_buffer_get_back(RpcBuffer *buffer);
void rpc_buffer_append(RpcBuffer *buffer, Slice bytes);

/* Valid until the buffer changes. */
Slice rpc_buffer_peek(const RpcBuffer *buffer);
void rpc_buffer_drop(RpcBuffer *buffer, size_t size);
