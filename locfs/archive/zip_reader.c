/* Indexing a zip: by its central directory if it has one, or else by its members' own headers. */
#include "common/error.h"
#include "common/fd.h"
#include "locfs/archive/reader.h"
#include "locfs/archive/zip_tree.h"
#include <unistd.h>

enum {
    EXPANDED_ALIGNMENT = 4096,
    SPOOL_PIECE_SIZE = 256 << 10,
    UNSPLIT_SIGNATURE = 0x30304b50, /* starts a zip that was to be split, but fitted in one part */
};

typedef struct {
    const IndexerOptions *options;
    ZipTree *tree;
    int fd;
    uint64_t zip_size;
    uint64_t expanded_bytes;
    /* Where the next expanded member goes: in the second blob, or for a stream after the zip itself. */
    uint64_t next_offset;
    bool is_stream;
} ZipReader;

static bool count_bytes(ZipReader *reader, uint64_t size, GError **error)
{
    return archive_count_bytes(&reader->expanded_bytes, size, reader->options->max_expanded_bytes, error);
}

static bool append(void *data, const void *bytes, size_t size, GError **error)
{
    ZipReader *reader = data;

    if (!count_bytes(reader, size, error))
        return false;
    if (!fd_write_at(reader->fd, bytes, size, reader->next_offset))
        return error_set_errno(error, "cannot store the archive");
    reader->next_offset += size;
    return true;
}

static bool discard(void *reader, const void *, size_t size, GError **error)
{
    return count_bytes(reader, size, error);
}

static IndexEntry describe(const ZipRecord *record)
{
    return (IndexEntry){.kind = record->method == ZIP_METHOD_STORED ? INDEX_ZIP_STORED : INDEX_ZIP_DEFLATED,
                        .size = record->size,
                        .packed_size = record->packed_size,
                        .offset = record->offset,
                        .crc = record->crc};
}

/* Checks a member whose sizes are known, and describes it as plain bytes. A stored one stays where it is. */
static bool expand(ZipReader *reader, const ZipRecord *record, uint64_t data_offset, IndexEntry *plain,
                   GError **error)
{
    IndexEntry entry = describe(record);
    ZipMember member = {.data_offset = data_offset};
    bool stored = entry.kind == INDEX_ZIP_STORED;

    if (entry.packed_size > reader->zip_size - data_offset)
        return error_set(error, NODE_ERROR_CORRUPT, "the zip is truncated");
    *plain = (IndexEntry){
        .kind = INDEX_PLAIN, .size = entry.size, .offset = stored ? data_offset : reader->next_offset};
    return zip_expand_member(reader->fd, &entry, &member, stored ? discard : append, reader, error);
}

static bool place_listed(ZipReader *reader, const ZipRecord *record, IndexEntry *entry, GError **error)
{
    g_auto(ZipRecord) local = {};

    if (reader->is_stream)
        return zip_record_read_local(reader->fd, reader->zip_size, record->offset, &local, error) &&
               expand(reader, record, local.end, entry, error);
    if (!count_bytes(reader, record->size, error))
        return false;
    *entry = describe(record);
    if (entry->kind == INDEX_ZIP_DEFLATED) {
        entry->expanded_offset = reader->next_offset;
        reader->next_offset +=
            (entry->size + EXPANDED_ALIGNMENT - 1) / EXPANDED_ALIGNMENT * EXPANDED_ALIGNMENT;
    }
    return true;
}

static bool add_listed(ZipReader *reader, const ZipDirectory *directory, ZipRecord *record, GError **error)
{
    g_autofree char *path = NULL;
    uint64_t room = directory->range.offset - directory->prefix;
    IndexEntry entry = {};

    if (!zip_tree_choose(reader->tree, record, &path, error))
        return false;
    if (path == NULL)
        return true;
    if (record->offset > room || record->packed_size > room - record->offset ||
        room - record->offset - record->packed_size < ZIP_HEADER_SIZE) {
        error_format(error, NODE_ERROR_CORRUPT, "it lies outside the zip's data");
        return zip_tree_blame(record, error);
    }
    record->offset += directory->prefix;
    if (!place_listed(reader, record, &entry, error))
        return zip_tree_blame(record, error);
    return zip_tree_add(reader->tree, path, record, &entry, error);
}

static bool read_directory(ZipReader *reader, const ZipDirectory *directory, GError **error)
{
    uint64_t position = directory->range.offset, end = position + directory->range.size, count = 0;

    for (; position < end; count++) {
        g_auto(ZipRecord) record = {};
        if (!zip_record_read_central(reader->fd, end, position, &record, error) ||
            !add_listed(reader, directory, &record, error))
            return false;
        position = record.end;
    }
    /* Writers without zip64 let the count wrap, or leave it at its largest. */
    if ((uint16_t)count != (uint16_t)directory->count && directory->count != UINT16_MAX)
        return error_set(error, NODE_ERROR_CORRUPT,
                         "the zip's central directory lacks members that it counts");
    return true;
}

Index *archive_read_zip(const IndexerOptions *options, GTimeZone *zone, int blob_fd, GError **error)
{
    g_autoptr(ZipTree) tree = zip_tree_new(options, zone, error);
    ZipReader reader = {.options = options, .tree = tree, .fd = blob_fd, .zip_size = options->size};
    ZipDirectory directory;

    if (tree == NULL || !zip_locate_directory(blob_fd, options->size, &directory, error) ||
        !read_directory(&reader, &directory, error))
        return NULL;
    return zip_tree_finish(tree, options->size, error);
}

/* A descriptor may lack its signature, and Java widens its sizes unannounced when they need it. */
static bool check_descriptor(ZipReader *reader, const ZipRecord *record, const ZipTotals *totals,
                             uint64_t *position, GError **error)
{
    uint8_t bytes[24] = {};
    size_t size = MIN(sizeof bytes, reader->zip_size - *position);
    bool wide = record->zip64 || totals->size >= UINT32_MAX || totals->packed_size >= UINT32_MAX;

    if (!zip_read(reader->fd, reader->zip_size, *position, bytes, size, error))
        return false;
    size_t start = zip_u32(bytes) == ZIP_DESCRIPTOR_SIGNATURE ? 4 : 0, end = start + (wide ? 20 : 12);
    if (end > size)
        return error_set(error, NODE_ERROR_CORRUPT, "the zip is truncated");
    *position += end;
    return zip_check_totals(totals, wide ? zip_u64(bytes + start + 12) : zip_u32(bytes + start + 8),
                            zip_u32(bytes + start), error);
}

/* Moves *position from the start of the member's data to the next header. */
static bool place_unlisted(ZipReader *reader, const ZipRecord *record, bool wanted, uint64_t *position,
                           IndexEntry *plain, GError **error)
{
    ByteRange rest = {.offset = *position, .size = reader->zip_size - *position};
    ZipTotals totals;

    if (!(record->flags & ZIP_FLAG_DESCRIPTOR)) {
        if (record->packed_size > rest.size)
            return error_set(error, NODE_ERROR_CORRUPT, "the zip is truncated");
        *position += record->packed_size;
        return !wanted || expand(reader, record, rest.offset, plain, error);
    }
    if (!zip_record_check(record, error))
        return false;
    if (record->method == ZIP_METHOD_STORED)
        return error_set(error, NODE_ERROR_CORRUPT,
                         "it is stored without its size, and the zip's central directory is missing");
    *plain = (IndexEntry){.kind = INDEX_PLAIN, .offset = reader->next_offset};
    if (!zip_inflate(reader->fd, rest, UINT64_MAX, wanted ? append : discard, reader, &totals, error))
        return false;
    plain->size = totals.size;
    *position += totals.packed_size;
    return check_descriptor(reader, record, &totals, position, error);
}

static bool add_unlisted(ZipReader *reader, uint64_t *position, GError **error)
{
    g_auto(ZipRecord) record = {};
    g_autofree char *path = NULL;
    IndexEntry entry = {};

    if (!zip_record_read_local(reader->fd, reader->zip_size, *position, &record, error) ||
        !zip_tree_choose(reader->tree, &record, &path, error))
        return false;
    *position = record.end;
    if (!place_unlisted(reader, &record, path != NULL, position, &entry, error))
        return zip_tree_blame(&record, error);
    return path == NULL || zip_tree_add(reader->tree, path, &record, &entry, error);
}

static bool read_headers(ZipReader *reader, uint64_t position, GError **error)
{
    while (position < reader->zip_size) {
        uint8_t bytes[4];
        if (!zip_read(reader->fd, reader->zip_size, position, bytes, sizeof bytes, error))
            return false;
        uint32_t signature = zip_u32(bytes);
        if (signature == ZIP_CENTRAL_SIGNATURE || signature == ZIP_END_SIGNATURE ||
            signature == ZIP_END64_SIGNATURE)
            break;
        if (!add_unlisted(reader, &position, error))
            return false;
    }
    return true;
}

static bool read_spooled(ZipReader *reader, GError **error)
{
    uint8_t start[8] = {};
    ZipDirectory directory;

    if (!zip_read(reader->fd, reader->zip_size, 0, start, MIN(sizeof start, reader->zip_size), error))
        return false;
    uint32_t signature = zip_u32(start);
    if (signature == ZIP_LOCAL_SIGNATURE || signature == ZIP_END_SIGNATURE) {
        /* The headers alone cannot delimit every kind of member, so prefer a directory that fits. */
        ByteRange unused;
        if (zip_find_directory(reader->fd, reader->zip_size, &unused, NULL))
            return zip_locate_directory(reader->fd, reader->zip_size, &directory, error) &&
                   read_directory(reader, &directory, error);
        return read_headers(reader, 0, error);
    }
    if ((signature == ZIP_DESCRIPTOR_SIGNATURE || signature == UNSPLIT_SIGNATURE) &&
        zip_u32(start + 4) == ZIP_LOCAL_SIGNATURE)
        return read_headers(reader, 4, error);
    if (!zip_locate_directory(reader->fd, reader->zip_size, &directory, NULL))
        return error_set(error, NODE_ERROR_CORRUPT, "it is not a zip: it neither starts nor ends as one");
    return read_directory(reader, &directory, error);
}

static bool spool(ZipReader *reader, int in_fd, GError **error)
{
    g_autofree uint8_t *buffer = g_malloc(SPOOL_PIECE_SIZE);
    ssize_t size = 0;

    while ((size = TEMP_FAILURE_RETRY(read(in_fd, buffer, SPOOL_PIECE_SIZE))) > 0)
        if (!append(reader, buffer, (size_t)size, error))
            return false;
    reader->zip_size = reader->next_offset;
    reader->expanded_bytes = 0;
    return size == 0 || error_set_errno(error, "cannot read the archive");
}

Index *archive_read_zip_stream(const IndexerOptions *options, GTimeZone *zone, int in_fd, int out_fd,
                               GError **error)
{
    g_autoptr(ZipTree) tree = zip_tree_new(options, zone, error);
    ZipReader reader = {.options = options, .tree = tree, .fd = out_fd, .is_stream = true};

    if (tree == NULL || !spool(&reader, in_fd, error) || !read_spooled(&reader, error))
        return NULL;
    return zip_tree_finish(tree, reader.zip_size, error);
}
