/* Conveniences for the protobuf messages that the core keeps and sends. */
#pragma once
#include "proto/control/account.h"
#include "proto/control/channel.h"
#include "proto/nmd_store.pb-c.h"

/* Sets an optional scalar field. */
#define NM_SET(message, field, value) ((message).has_##field = true, (message).field = (value))

/* Frees an unpacked message, or NULL. */
void nm_message_free(void *message);
#define NM_CLEAR_MESSAGE(pointer) g_clear_pointer(pointer, nm_message_free)

/* Replaces *message, which may be NULL, with a copy of `value`, which may point into it. */
void nm_message_replace(void *message, const ProtobufCMessage *value);

static inline int64_t nm_now_ms(void)
{
    return g_get_real_time() / G_TIME_SPAN_MILLISECOND;
}
