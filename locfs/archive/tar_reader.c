/* Indexing a tar. libarchive reads the headers; members' bytes go from the decompressor's pieces to the blob
 * without another copy, one write for each piece. */
#include "common/error.h"
#include "common/fd.h"
#include "locfs/archive/decompressor.h"
#include "locfs/archive/reader.h"
#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <limits.h>
#include <sys/uio.h>
#include <unistd.h>

/* More than the headers and padding of INDEX_MAX_ENTRIES members with long names. */
#define MAX_HEADER_BYTES ((uint64_t)INDEX_MAX_ENTRIES * 4096)

typedef struct {
    const IndexerOptions *options;
    struct archive *archive;
    Decompressor *decompressor;
    IndexBuilder *builder;
    GError *error; /* the first one, which libarchive's own would hide */
    int out_fd;
    uint64_t blob_size;

    const uint8_t *piece;
    size_t piece_size;
    /* Parts of the piece that belong from queue_start to queue_end in the blob. */
    struct iovec queue[IOV_MAX];
    int n_queued;
    uint64_t queue_start, queue_end;
} TarReader;

static bool flush(TarReader *reader)
{
    struct iovec *next = reader->queue, *end = next + reader->n_queued;

    reader->n_queued = 0;
    while (next < end) {
        ssize_t size =
            TEMP_FAILURE_RETRY(pwritev(reader->out_fd, next, (int)(end - next), (off_t)reader->queue_start));
        if (size < 0)
            return error_set_errno(&reader->error, "cannot store the archive");
        reader->queue_start += (uint64_t)size;
        for (; next < end && (size_t)size >= next->iov_len; next++)
            size -= (ssize_t)next->iov_len;
        if (next < end)
            *next = (struct iovec){(uint8_t *)next->iov_base + size, next->iov_len - (size_t)size};
    }
    return true;
}

static bool store(TarReader *reader, const void *bytes, size_t size, uint64_t offset)
{
    if ((offset != reader->queue_end || reader->n_queued == IOV_MAX) && !flush(reader))
        return false;
    if (reader->n_queued == 0)
        reader->queue_start = offset;
    reader->queue[reader->n_queued++] = (struct iovec){(void *)bytes, size};
    reader->queue_end = offset + size;
    /* What libarchive has copied into a buffer of its own lasts only until its next call. */
    return (uintptr_t)bytes - (uintptr_t)reader->piece < reader->piece_size || flush(reader);
}

static bool next_piece(TarReader *reader)
{
    return reader->error == NULL && flush(reader) &&
           decompressor_read(reader->decompressor, &reader->piece, &reader->piece_size, &reader->error);
}

static la_ssize_t give_piece(struct archive *, void *data, const void **bytes)
{
    TarReader *reader = data;

    if (!next_piece(reader))
        return ARCHIVE_FATAL;
    *bytes = reader->piece;
    return (la_ssize_t)reader->piece_size;
}

static bool fail(TarReader *reader, const char *what)
{
    const char *cause = archive_error_string(reader->archive);

    if (reader->error == NULL)
        error_format(&reader->error, NODE_ERROR_CORRUPT, "%s: %s", what,
                     cause != NULL ? cause : "bad header");
    return false;
}

/* The holes of a sparse member stay holes in the blob. */
static bool store_member(TarReader *reader, IndexEntry *entry)
{
    const void *bytes = NULL;
    size_t size = 0;
    la_int64_t offset = 0;
    int status = ARCHIVE_OK;

    entry->offset = reader->blob_size;
    if (!archive_count_bytes(&reader->blob_size, entry->size, reader->options->max_expanded_bytes,
                             &reader->error))
        return false;
    while ((status = archive_read_data_block(reader->archive, &bytes, &size, &offset)) == ARCHIVE_OK) {
        if (size == 0)
            continue;
        if ((uint64_t)offset > entry->size || size > entry->size - (uint64_t)offset)
            return error_set(&reader->error, NODE_ERROR_CORRUPT, "it has data beyond its size");
        if (!store(reader, bytes, size, entry->offset + (uint64_t)offset))
            return false;
    }
    return status == ARCHIVE_EOF || fail(reader, "the tar is truncated or damaged");
}

static int64_t get_mtime_ns(struct archive_entry *header)
{
    const int64_t ns_per_s = 1000000000, max_s = INT64_MAX / ns_per_s - 1;
    int64_t seconds = archive_entry_mtime(header);

    return CLAMP(seconds, -max_s, max_s) * ns_per_s + archive_entry_mtime_nsec(header);
}

static bool describe(TarReader *reader, struct archive_entry *header, IndexEntry *entry, const char **target)
{
    *entry = (IndexEntry){.kind = INDEX_PLAIN, .mtime_ns = get_mtime_ns(header)};
    *target = archive_entry_hardlink(header);
    if (*target != NULL) {
        entry->kind = INDEX_HARD_LINK;
        return true;
    }
    switch (archive_entry_filetype(header)) {
    case AE_IFREG:
        entry->size = (uint64_t)archive_entry_size(header);
        return store_member(reader, entry);
    case AE_IFDIR:
        entry->kind = INDEX_DIRECTORY;
        return true;
    case AE_IFLNK:
        entry->kind = INDEX_SYMLINK;
        *target = archive_entry_symlink(header) != NULL ? archive_entry_symlink(header) : "";
        return true;
    case AE_IFIFO:
        return true;
    default:
        return error_set(&reader->error, NODE_ERROR_UNSUPPORTED, "it is not a file, a directory or a link");
    }
}

static bool add_member(TarReader *reader, struct archive_entry *header)
{
    const char *path = archive_entry_pathname(header), *target = NULL;
    IndexEntry entry;

    if (path == NULL)
        return fail(reader, "a member of the tar has no name");
    if (!describe(reader, header, &entry, &target)) {
        g_prefix_error(&reader->error, "member \"%.300s\": ", path);
        return false;
    }
    return index_builder_add(reader->builder, path, &entry, target, &reader->error);
}

static bool read_members(TarReader *reader)
{
    struct archive_entry *header = NULL;
    int status = ARCHIVE_OK;

    archive_read_support_format_tar(reader->archive);
    if (archive_read_open(reader->archive, reader, NULL, give_piece, NULL) != ARCHIVE_OK)
        return fail(reader, "it is not a tar archive");
    /* libarchive warns of each pax name that is not ASCII, and then gives its bytes unchanged. */
    while ((status = archive_read_next_header(reader->archive, &header)) == ARCHIVE_OK ||
           status == ARCHIVE_WARN)
        if (!add_member(reader, header))
            return false;
    if (status != ARCHIVE_EOF)
        return fail(reader, "the tar is truncated or damaged");
    /* The compressed stream's checksum comes after the tar's end. */
    do {
        if (!next_piece(reader))
            return false;
    } while (reader->piece_size > 0);
    if (ftruncate(reader->out_fd, (off_t)reader->blob_size) < 0)
        return error_set_errno(&reader->error, "cannot store the archive");
    return true;
}

Index *archive_read_tar(const IndexerOptions *options, int in_fd, int out_fd, GError **error)
{
    uint64_t max_bytes = MIN(options->max_expanded_bytes, UINT64_MAX - MAX_HEADER_BYTES) + MAX_HEADER_BYTES;
    g_autoptr(Decompressor) decompressor = decompressor_new(in_fd, max_bytes, error);
    g_autoptr(IndexBuilder) builder = index_builder_new(options->default_mtime_ns);

    if (decompressor == NULL)
        return NULL;
    TarReader reader = {.options = options,
                        .archive = archive_read_new(),
                        .decompressor = decompressor,
                        .builder = builder,
                        .out_fd = out_fd};
    bool done = read_members(&reader);
    archive_read_free(reader.archive);
    if (!done) {
        g_propagate_error(error, reader.error);
        return NULL;
    }

    g_autoptr(Index) index = index_builder_finish(builder, error);
    if (index != NULL && index_get(index, INDEX_ROOT)->kind != INDEX_DIRECTORY) {
        error_format(error, NODE_ERROR_CORRUPT, "a file in the tar has no name");
        return NULL;
    }
    return g_steal_pointer(&index);
}
