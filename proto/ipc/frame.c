#include "proto/ipc/frame.h"
#include "common/error.h"
#include <string.h>

void frame_put_message(GByteArray *out, const ProtobufCMessage *message)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    size_t rest = size;

    do {
        uint8_t byte = (uint8_t)((rest & 0x7F) | (rest > 0x7F ? 0x80 : 0));
        g_byte_array_append(out, &byte, 1);
        rest >>= 7;
    } while (rest > 0);

    guint start = out->len;
    g_byte_array_set_size(out, start + (guint)size);
    protobuf_c_message_pack(message, out->data + start);
}

void frame_put(GByteArray *out, const ProtobufCMessage *first, ...)
{
    guint start = out->len;
    va_list messages;

    writable_put_u32(out, 0);
    va_start(messages, first);
    for (const ProtobufCMessage *each = first; each != NULL;
         each = va_arg(messages, const ProtobufCMessage *))
        frame_put_message(out, each);
    va_end(messages);

    uint32_t length = GUINT32_TO_BE(out->len - start - (guint)sizeof length);
    memcpy(out->data + start, &length, sizeof length);
}

bool frame_get_varint(Slice *in, uint32_t *value)
{
    uint64_t number = 0;
    Slice byte;

    for (unsigned shift = 0; shift < 32 && slice_take(in, 1, &byte); shift += 7) {
        number |= (uint64_t)(*byte.data & 0x7F) << shift;
        if (*byte.data < 0x80) {
            *value = (uint32_t)number;
            return number <= UINT32_MAX;
        }
    }
    return false;
}

void *frame_get_message(Slice *body, const ProtobufCMessageDescriptor *type, GError **error)
{
    void *message = NULL;
    uint32_t size;
    Slice packed;

    if (frame_get_varint(body, &size) && slice_take(body, size, &packed))
        message = protobuf_c_message_unpack(type, NULL, packed.size, packed.data);
    if (message == NULL)
        error_format(error, NODE_ERROR_CORRUPT, "malformed %s message", type->short_name);
    return message;
}
