#include "proto/hdfs/striped.h"
#include "common/error.h"
#include "proto/hdfs/erasure.h"
#include <string.h>

typedef struct {
    Hdfs__ExtendedBlock block;
    GArray *replicas;
    bool avoided; /* it failed, or is likely to */
} Member;

typedef struct {
    const HdfsReader *reader;
    Erasure erasure;
    Member members[ERASURE_MAX_BLOCKS];
} Group;

static void group_clear(Group *group)
{
    for (size_t i = 0; i < G_N_ELEMENTS(group->members); i++)
        g_clear_pointer(&group->members[i].replicas, g_array_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Group, group_clear)

static bool find_members(Group *group, const Hdfs__LocatedBlock *located, GError **error)
{
    if (located->block_indices.len != located->n_locs || located->n_block_tokens != located->n_locs)
        return error_set(error, NODE_ERROR_CORRUPT, "the NameNode sent a malformed block group");
    for (unsigned index = 0; index < group->erasure.n_blocks; index++) {
        Member *member = &group->members[index];

        member->block = *located->b;
        member->block.block_id += index;
        member->block.num_bytes = erasure_get_block_size(&group->erasure, located->b->num_bytes, index);
        member->replicas = g_array_new(false, false, sizeof(Replica));
        for (size_t i = 0; i < located->n_locs; i++) {
            const Replica replica = {located->locs[i]->id, located->block_tokens[i]};

            if (located->block_indices.data[i] == index)
                g_array_append_val(member->replicas, replica);
        }
        member->avoided = replicas_are_suspect(group->reader, member->replicas);
    }
    return true;
}

/* Reads as much of the range as the member has. */
static bool read_member(Group *group, Member *member, uint64_t offset, uint64_t length, Sink *sink,
                        GError **error)
{
    uint64_t size = member->block.num_bytes;

    if (offset >= size)
        return true;
    member->avoided = !replicas_read(group->reader, &member->block, member->replicas, offset,
                                     MIN(length, size - offset), sink, error);
    return !member->avoided;
}

static GByteArray *read_padded(Group *group, Member *member, uint64_t offset, size_t size, GError **error)
{
    g_autoptr(GByteArray) bytes = g_byte_array_sized_new((guint)size);
    Sink sink = {sink_append_to_array, bytes};

    if (!read_member(group, member, offset, size, &sink, error))
        return NULL;
    g_byte_array_set_size(bytes, (guint)size);
    memset(bytes->data + sink.count, 0, size - sink.count);
    return g_steal_pointer(&bytes);
}

/* The members other than `lost`, those to avoid last. */
static void order_members(const Group *group, unsigned lost, unsigned *order)
{
    for (int avoided = 0; avoided <= 1; avoided++)
        for (unsigned index = 0; index < group->erasure.n_blocks; index++)
            if (index != lost && group->members[index].avoided == avoided)
                *order++ = index;
}

static bool rebuild(Group *group, unsigned lost, uint64_t offset, size_t size, Sink *sink, GError **error)
{
    const Erasure *erasure = &group->erasure;
    g_autoptr(GPtrArray) buffers = g_ptr_array_new_with_free_func((GDestroyNotify)g_byte_array_unref);
    g_autoptr(GError) failure = NULL;
    unsigned order[ERASURE_MAX_BLOCKS];
    unsigned indices[ERASURE_MAX_BLOCKS];
    uint8_t *blocks[ERASURE_MAX_BLOCKS];

    order_members(group, lost, order);
    for (unsigned i = 0; i + 1 < erasure->n_blocks && buffers->len < erasure->n_data; i++) {
        g_clear_error(&failure);
        GByteArray *bytes = read_padded(group, &group->members[order[i]], offset, size, &failure);

        if (bytes != NULL) {
            indices[buffers->len] = order[i];
            blocks[buffers->len] = bytes->data;
            g_ptr_array_add(buffers, bytes);
        }
    }
    if (buffers->len < erasure->n_data)
        return cancel_check(group->reader->cancel, error) &&
               error_set(error, NODE_ERROR_UNAVAILABLE, "too few blocks are left to rebuild it (%u of %u)",
                         buffers->len, erasure->n_data);

    g_autofree uint8_t *result = g_malloc(size);
    return erasure_rebuild(erasure, indices, blocks, lost, result, size, error) &&
           sink_write(sink, result, size, error);
}

/* Reads a range inside one cell: directly or else from parity, or the other way round. */
static bool read_cell(Group *group, unsigned index, uint64_t offset, size_t size, Sink *sink, GError **error)
{
    Member *member = &group->members[index];
    g_autoptr(GError) unread = NULL;
    g_autoptr(GError) unbuilt = NULL;
    uint64_t count_before = sink->count;
    bool direct = !member->avoided;

    for (int attempt = 0; attempt < 2; attempt++, direct = !direct) {
        uint64_t done = sink->count - count_before;
        GError **failure = direct ? &unread : &unbuilt;

        if (direct ? read_member(group, member, offset + done, size - done, sink, failure)
                   : rebuild(group, index, offset + done, size - done, sink, failure))
            return true;
        if (sink->failed || error_is(*failure, NODE_ERROR_CANCELLED)) {
            g_propagate_error(error, g_steal_pointer(failure));
            return false;
        }
    }
    return error_set(error, (NodeError)unread->code, "%s; %s", unread->message, unbuilt->message);
}

bool striped_read(const HdfsReader *reader, const Hdfs__ErasureCodingPolicy *policy,
                  const Hdfs__LocatedBlock *located, uint64_t offset, uint64_t length, Sink *sink,
                  GError **error)
{
    g_auto(Group) group = {.reader = reader};
    const Erasure *erasure = &group.erasure;

    if (!erasure_from_policy(policy, &group.erasure, error) || !find_members(&group, located, error))
        return false;
    for (uint64_t end = offset + length; offset < end;) {
        uint64_t cell = offset / erasure->cell_size;
        uint64_t within = offset % erasure->cell_size;
        size_t size = MIN(end - offset, erasure->cell_size - within);

        if (!read_cell(&group, (unsigned)(cell % erasure->n_data),
                       cell / erasure->n_data * erasure->cell_size + within, size, sink, error))
            return false;
        offset += size;
    }
    return true;
}
