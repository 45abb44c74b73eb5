#include "proto/control/arena.h"

/* Two bytes of an empty list entry unpack to over a hundred. Real messages grow less than tenfold. */
enum {
    UNPACK_GROWTH = 16,
    UNPACK_SLACK_BYTES = 1 << 20,
    ALLOCATION_OVERHEAD_BYTES = 24,
    /* Unpacking makes many small pieces, which are cut from blocks of this size. */
    BLOCK_BYTES = 4096,
};

struct Arena {
    GPtrArray *blocks;
    char *room;
    size_t room_size, unpack_budget;
    ProtobufCAllocator allocator;
};

Arena *arena_new(void)
{
    Arena *arena = g_new0(Arena, 1);

    arena->blocks = g_ptr_array_new_with_free_func(g_free);
    return arena;
}

void arena_free(Arena *arena)
{
    g_ptr_array_unref(arena->blocks);
    g_free(arena);
}

void *arena_keep(Arena *arena, void *memory)
{
    g_ptr_array_add(arena->blocks, memory);
    return memory;
}

void *arena_new_array(Arena *arena, size_t count)
{
    return arena_keep(arena, (void *)g_new0(void *, count + 1));
}

void *arena_new_message(Arena *arena, const ProtobufCMessageDescriptor *type)
{
    void *message = arena_keep(arena, g_malloc(type->sizeof_message));

    protobuf_c_message_init(type, message);
    return message;
}

ProtobufCBinaryData arena_pack(Arena *arena, const ProtobufCMessage *message)
{
    uint8_t *bytes = arena_keep(arena, g_malloc(protobuf_c_message_get_packed_size(message) + 1));

    return (ProtobufCBinaryData){.len = protobuf_c_message_pack(message, bytes), .data = bytes};
}

static void *allocate_within_budget(void *data, size_t size)
{
    Arena *arena = data;
    size_t cost = size + ALLOCATION_OVERHEAD_BYTES;

    if (cost > arena->unpack_budget)
        return NULL;
    arena->unpack_budget -= cost;
    size = (size / alignof(max_align_t) + 1) * alignof(max_align_t);
    if (size > BLOCK_BYTES / 8)
        return arena_keep(arena, g_malloc(size));
    if (size > arena->room_size) {
        arena->room = arena_keep(arena, g_malloc(BLOCK_BYTES));
        arena->room_size = BLOCK_BYTES;
    }
    arena->room_size -= size;
    return arena->room + arena->room_size;
}

static void free_later(void *, void *)
{
}

static ProtobufCAllocator *get_allocator(Arena *arena, size_t budget)
{
    arena->allocator = (ProtobufCAllocator){allocate_within_budget, free_later, arena};
    arena->unpack_budget = budget;
    return &arena->allocator;
}

ProtobufCAllocator *arena_get_allocator(Arena *arena)
{
    return arena == NULL ? NULL : get_allocator(arena, SIZE_MAX);
}

static void *unpack_within(Arena *arena, const ProtobufCMessageDescriptor *type, Slice bytes, size_t budget)
{
    return protobuf_c_message_unpack(type, get_allocator(arena, budget), bytes.size, bytes.data);
}

void *arena_copy(Arena *arena, const ProtobufCMessage *message)
{
    return unpack_within(arena, message->descriptor, slice_of_field(arena_pack(arena, message)), SIZE_MAX);
}

void *arena_unpack(Arena *arena, const ProtobufCMessageDescriptor *type, Slice bytes)
{
    return unpack_within(arena, type, bytes, bytes.size * UNPACK_GROWTH + UNPACK_SLACK_BYTES);
}
