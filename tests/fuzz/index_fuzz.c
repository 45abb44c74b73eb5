/* An index that opens must be safe to walk, and must find each of its own entries. */
#include "locfs/archive/index.h"
#include "tests/fuzz/fuzz.h"
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GBytes) bytes = g_bytes_new(data, size);
    g_autoptr(Index) index = index_open(bytes, NULL);

    for (uint32_t number = 1; index != NULL && number < index_get_count(index); number++) {
        const IndexEntry *entry = index_get(index, number);
        g_assert(entry->parent < number);
        g_assert(index_find(index, index_get(index, entry->parent), index_get_name(index, entry)) == number);
        if (entry->kind == INDEX_HARD_LINK)
            entry = index_get(index, (uint32_t)entry->offset);
        if (entry->kind == INDEX_SYMLINK)
            g_assert(strlen(index_get_target(index, entry)) > 0);
    }
    return 0;
}
