/* Finding the central directory from the records at a zip's end. */
#include "common/error.h"
#include "locfs/archive/zip_record.h"

enum {
    END_SIZE = 22,
    END64_SIZE = 56,
    LOCATOR_SIZE = 20,
    LOCATOR_SIGNATURE = 0x07064b50,
    TAIL_SIZE = END64_SIZE + LOCATOR_SIZE + END_SIZE + UINT16_MAX,
};

ByteRange zip_get_tail(uint64_t zip_size)
{
    uint64_t size = MIN(zip_size, (uint64_t)TAIL_SIZE);
    return (ByteRange){.offset = zip_size - size, .size = size};
}

/* `end` is a position in `bytes`, which start at byte `base` of the zip. */
static bool parse_end(const uint8_t *bytes, size_t end, uint64_t base, ZipDirectory *directory)
{
    const uint8_t *record = bytes + end;
    uint64_t size = zip_u32(record + 12), offset = zip_u32(record + 16);
    bool split = zip_u16(record + 4) != 0;

    directory->count = zip_u16(record + 10);
    if (end >= END64_SIZE + LOCATOR_SIZE && zip_u32(record - LOCATOR_SIZE) == LOCATOR_SIGNATURE &&
        zip_u32(record - LOCATOR_SIZE - END64_SIZE) == ZIP_END64_SIGNATURE) {
        end -= END64_SIZE + LOCATOR_SIZE;
        record = bytes + end;
        split = zip_u32(record + 16) != 0;
        directory->count = zip_u64(record + 32);
        size = zip_u64(record + 40);
        offset = zip_u64(record + 48);
    }
    if (split || size > base + end || offset > base + end - size || (size == 0 && directory->count != 0))
        return false;
    directory->range = (ByteRange){.offset = base + end - size, .size = size};
    directory->prefix = directory->range.offset - offset;
    return true;
}

bool zip_locate_directory(int fd, uint64_t zip_size, ZipDirectory *directory, GError **error)
{
    ByteRange tail = zip_get_tail(zip_size);
    g_autofree uint8_t *bytes = g_malloc(tail.size + 1);

    if (!zip_read(fd, zip_size, tail.offset, bytes, tail.size, error))
        return false;
    for (size_t comment = 0; comment <= UINT16_MAX && END_SIZE + comment <= tail.size; comment++) {
        size_t end = tail.size - END_SIZE - comment;
        if (zip_u32(bytes + end) == ZIP_END_SIGNATURE && zip_u16(bytes + end + 20) == comment &&
            parse_end(bytes, end, tail.offset, directory))
            return true;
    }
    return error_set(error, NODE_ERROR_NOT_FOUND, "the zip has no central directory");
}

bool zip_find_directory(int blob_fd, uint64_t zip_size, ByteRange *directory, GError **error)
{
    ZipDirectory found;

    if (!zip_locate_directory(blob_fd, zip_size, &found, error))
        return false;
    /* A zip cut off after a stored jar looks like that jar with a prefix. Only its start tells them apart. */
    if (found.prefix != 0 || (found.range.size == 0 && found.range.offset != 0))
        return error_set(error, NODE_ERROR_NOT_FOUND, "the zip's central directory is not where it says");
    if (found.count > INDEX_MAX_ENTRIES)
        return error_set(error, NODE_ERROR_LIMIT, "the archive exceeds the limit of %d entries",
                         INDEX_MAX_ENTRIES);
    *directory = (ByteRange){.offset = found.range.offset, .size = zip_size - found.range.offset};
    return true;
}
