/* A tar, compressed or not, gives an error or an index whose files all lie inside the blob. */
#include "common/fd.h"
#include "locfs/archive/reader.h"
#include "tests/fuzz/fuzz.h"
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_fd int in = fuzz_open_file(data, size);
    auto_fd int out = fuzz_open_file(NULL, 0);
    IndexerOptions options = {.format = ARCHIVE_TAR, .max_expanded_bytes = 4 << 20};
    g_autoptr(GError) error = NULL;
    g_autoptr(Index) index = archive_read_tar(&options, in, out, &error);
    uint64_t blob_size = (uint64_t)lseek(out, 0, SEEK_END);

    g_assert((index == NULL) == (error != NULL));
    for (uint32_t number = 0; index != NULL && number < index_get_count(index); number++) {
        const IndexEntry *entry = index_get(index, number);
        g_assert(entry->kind != INDEX_PLAIN || entry->offset + entry->size <= blob_size);
    }
    return 0;
}
