#include "proto/ipc_server/buffer.h"

void rpc_buffer_clear(RpcBuffer *buffer)
{
    if (buffer->bytes != NULL)
        g_byte_array_unref(buffer->bytes);
    *buffer = (RpcBuffer){};
}

GByteArray *rpc_buffer_get_back(RpcBuffer *buffer)
{
    if (buffer->bytes == NULL)
        buffer->bytes = g_byte_array_new();
    return buffer->bytes;
}

void rpc_buffer_append(RpcBuffer *buffer, Slice bytes)
{
    if (bytes.size > 0)
        g_byte_array_append(rpc_buffer_get_back(buffer), bytes.data, (guint)bytes.size);
}

Slice rpc_buffer_peek(const RpcBuffer *buffer)
{
    if (buffer->bytes == NULL || buffer->bytes->len == 0)
        return (Slice){};
    return (Slice){buffer->bytes->data + buffer->taken, buffer->bytes->len - buffer->taken};
}

void rpc_buffer_drop(RpcBuffer *buffer, size_t size)
{
    buffer->taken += size;

    /* Copying the rest, once it is the smaller part, also gives back the memory of a large frame. */
    Slice rest = rpc_buffer_peek(buffer);
    if (rest.size < buffer->taken) {
        RpcBuffer smaller = {};

        rpc_buffer_append(&smaller, rest);
        rpc_buffer_clear(buffer);
        *buffer = smaller;
    }
}
