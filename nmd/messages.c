#include "nmd/messages.h"

void nm_message_free(void *message)
{
    protobuf_c_message_free_unpacked(message, NULL);
}

void nm_message_replace(void *message, const ProtobufCMessage *value)
{
    void **slot = message;
    void *copy = proto_copy(value);

    nm_message_free(*slot);
    *slot = copy;
}
