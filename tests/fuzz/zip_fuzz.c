/* Reads the input as a zip, both by its central directory and as a stream, and then reads every member. */
#include "common/fd.h"
#include "locfs/archive/reader.h"
#include "locfs/archive/zip.h"
#include "tests/fuzz/fuzz.h"

static bool count(void *total, const void *, size_t size, GError **)
{
    *(uint64_t *)total += size;
    return true;
}

static void read_member(int fd, uint64_t zip_size, const Index *index, const IndexEntry *entry)
{
    ByteRange range;
    ZipMember member;
    uint64_t total = 0;

    if (!zip_get_header_range(fd, zip_size, entry, &range, NULL))
        return;
    g_assert(range.offset + range.size <= zip_size);
    if (!zip_open_member(fd, zip_size, index, entry, &member, NULL))
        return;
    if (member.block_size != 0) {
        range =
            zip_get_blocks_range(entry, &member, (ByteRange){.offset = entry->size / 2, .size = entry->size});
        g_assert(range.offset + range.size <= zip_size);
    }
    bool whole = zip_expand_member(fd, entry, &member, count, &total, NULL);
    g_assert(whole ? total == entry->size : total <= entry->size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_fd int in = fuzz_open_file(data, size);
    auto_fd int out = fuzz_open_file(NULL, 0);
    IndexerOptions options = {.format = ARCHIVE_ZIP, .size = size, .max_expanded_bytes = 4 << 20};
    g_autoptr(GTimeZone) zone = g_time_zone_new_utc();
    g_autoptr(GError) error = NULL;
    g_autoptr(Index) index = archive_read_zip(&options, zone, in, &error);

    g_assert((index == NULL) == (error != NULL));
    for (uint32_t number = 0; index != NULL && number < index_get_count(index); number++)
        if (index_get(index, number)->kind != INDEX_DIRECTORY)
            read_member(in, size, index, index_get(index, number));

    if (size % 2 == 0) {
        options.format = ARCHIVE_JAR;
        options.jar_name = "job.jar";
        options.pattern = "(?:classes/|lib/).*";
    }
    g_clear_error(&error);
    g_autoptr(Index) streamed = archive_read_zip_stream(&options, zone, in, out, &error);
    g_assert((streamed == NULL) == (error != NULL));
    return 0;
}
