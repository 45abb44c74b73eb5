/* Memory that is freed all at once, for protobuf messages that live as long as one call. */
#pragma once
#include "proto/ipc/writable.h"
#include <protobuf-c/protobuf-c.h>

typedef struct Arena Arena;

Arena *arena_new(void);
void arena_free(Arena *arena);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Arena, arena_free)

/* Takes memory from g_malloc, and returns it. */
void *arena_keep(Arena *arena, void *memory);
/* Room for a repeated field of `count` messages or strings. */
void *arena_new_array(Arena *arena, size_t count);
/* A message with its defaults set. */
void *arena_new_message(Arena *arena, const ProtobufCMessageDescriptor *type);
ProtobufCBinaryData arena_pack(Arena *arena, const ProtobufCMessage *message);
void *arena_copy(Arena *arena, const ProtobufCMessage *message);
/* For unpacking trusted bytes. With NULL, gives protobuf-c's own. */
ProtobufCAllocator *arena_get_allocator(Arena *arena);

/* NULL if the bytes are malformed, or would unpack to far more memory than any real message of their size. */
void *arena_unpack(Arena *arena, const ProtobufCMessageDescriptor *type, Slice bytes);

static inline Slice slice_of_field(ProtobufCBinaryData field)
{
    return (Slice){field.data, field.len};
}
