#include "common/error.h"
#include "locfs/archive/index_format.h"
#include <limits.h>
#include <string.h>

struct Index {
    GBytes *bytes;
    const IndexEntry *entries;
    const char *strings;
    uint32_t count, string_bytes;
};

static bool string_is_valid(const Index *index, uint32_t position, size_t max_length)
{
    return position < index->string_bytes && index->strings[position] != '\0' &&
           strnlen(index->strings + position, max_length + 1) <= max_length;
}

static bool name_is_valid(const Index *index, const IndexEntry *entry)
{
    if (!string_is_valid(index, entry->name, NAME_MAX))
        return false;
    const char *name = index_get_name(index, entry);
    return strchr(name, '/') == NULL && strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

static bool range_is_valid(uint64_t offset, uint64_t size)
{
    return size <= INT64_MAX && offset <= INT64_MAX - size;
}

static bool content_is_valid(const Index *index, const IndexEntry *entry)
{
    if (entry->kind != INDEX_DIRECTORY && entry->n_children != 0)
        return false;
    switch (entry->kind) {
    case INDEX_DIRECTORY:
        return true;
    case INDEX_SYMLINK:
        return string_is_valid(index, entry->target, PATH_MAX - 1);
    case INDEX_PLAIN:
        return range_is_valid(entry->offset, entry->size);
    case INDEX_ZIP_STORED:
    case INDEX_ZIP_DEFLATED:
        return range_is_valid(entry->offset, entry->packed_size) &&
               range_is_valid(entry->expanded_offset, entry->size);
    case INDEX_HARD_LINK:
        return entry->offset < index->count && index->entries[entry->offset].kind != INDEX_DIRECTORY &&
               index->entries[entry->offset].kind != INDEX_HARD_LINK;
    default:
        return false;
    }
}

static bool children_are_valid(const Index *index, uint32_t number)
{
    const IndexEntry *directory = &index->entries[number];
    const char *previous = "";

    for (uint32_t i = 0; i < directory->n_children; i++) {
        const IndexEntry *child = &index->entries[directory->first_child + i];
        if (child->parent != number || !name_is_valid(index, child) ||
            strcmp(previous, index_get_name(index, child)) >= 0)
            return false;
        previous = index_get_name(index, child);
    }
    return true;
}

/* In breadth-first order the children's ranges follow one another without a gap, so each entry has one
 * parent, which comes before it. */
static bool tree_is_valid(const Index *index)
{
    const IndexEntry *root = &index->entries[INDEX_ROOT];
    uint32_t claimed = 1, level_end = 1, depth = 0;

    if ((root->kind != INDEX_DIRECTORY && root->kind != INDEX_PLAIN) || root->parent != INDEX_ROOT ||
        root->name != 0)
        return false;
    for (uint32_t number = 0; number < index->count; number++) {
        const IndexEntry *entry = &index->entries[number];
        if (number == level_end) {
            level_end = claimed;
            depth++;
        }
        if (number >= claimed || depth > INDEX_MAX_DEPTH || !content_is_valid(index, entry))
            return false;
        if (entry->n_children == 0)
            continue;
        if (entry->first_child != claimed || entry->n_children > index->count - claimed ||
            !children_are_valid(index, number))
            return false;
        claimed += entry->n_children;
    }
    return true;
}

static bool load(Index *index, GError **error)
{
    size_t size = 0;
    const IndexHeader *header = g_bytes_get_data(index->bytes, &size);

    if (size < sizeof *header)
        return error_set(error, NODE_ERROR_CORRUPT, "the index is cut short");
    if (header->version != INDEX_FORMAT_VERSION)
        return error_set(error, NODE_ERROR_CORRUPT, "the index has format %u, and this release reads %d",
                         header->version, INDEX_FORMAT_VERSION);
    if (header->count == 0 || header->count > INDEX_MAX_ENTRIES || header->string_bytes == 0 ||
        header->string_bytes > INDEX_MAX_STRING_BYTES ||
        size != sizeof *header + header->count * sizeof(IndexEntry) + header->string_bytes)
        return error_set(error, NODE_ERROR_CORRUPT, "the index does not have the size that it claims");

    index->count = header->count;
    index->string_bytes = (uint32_t)header->string_bytes;
    index->entries = (const IndexEntry *)(header + 1);
    index->strings = (const char *)(index->entries + index->count);
    if (index->strings[0] != '\0' || index->strings[index->string_bytes - 1] != '\0' || !tree_is_valid(index))
        return error_set(error, NODE_ERROR_CORRUPT, "the index is not a well-formed tree");
    return true;
}

Index *index_open(GBytes *bytes, GError **error)
{
    g_autoptr(Index) index = g_new0(Index, 1);
    size_t size = 0;
    const void *data = g_bytes_get_data(bytes, &size);

    /* LMDB aligns small values to two bytes only. */
    index->bytes = (uintptr_t)data % _Alignof(IndexEntry) == 0 ? g_bytes_ref(bytes) : g_bytes_new(data, size);
    return load(index, error) ? g_steal_pointer(&index) : NULL;
}

void index_free(Index *index)
{
    if (index == NULL)
        return;
    g_bytes_unref(index->bytes);
    g_free(index);
}

GBytes *index_get_bytes(const Index *index)
{
    return index->bytes;
}

uint32_t index_get_count(const Index *index)
{
    return index->count;
}

const IndexEntry *index_get(const Index *index, uint32_t number)
{
    return number < index->count ? &index->entries[number] : NULL;
}

const char *index_get_name(const Index *index, const IndexEntry *entry)
{
    return index->strings + entry->name;
}

const char *index_get_target(const Index *index, const IndexEntry *symlink)
{
    return index->strings + symlink->target;
}

uint32_t index_find(const Index *index, const IndexEntry *directory, const char *name)
{
    uint32_t low = directory->first_child, high = low + directory->n_children;

    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        int order = strcmp(name, index_get_name(index, &index->entries[middle]));
        if (order == 0)
            return middle;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return INDEX_NONE;
}
