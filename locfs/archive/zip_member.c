/* Reading the data of one zip member. */
#include "common/error.h"
#include "locfs/archive/zip_record.h"
#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>
#include <string.h>
#include <sys/uio.h>

enum {
    PIECE_SIZE = 256 << 10
};

bool zip_get_header_range(int blob_fd, uint64_t zip_size, const IndexEntry *entry, ByteRange *range,
                          GError **error)
{
    uint8_t header[ZIP_HEADER_SIZE];

    if (!zip_read(blob_fd, zip_size, entry->offset, header, sizeof header, error))
        return false;
    uint64_t size = sizeof header + zip_u16(header + 26) + zip_u16(header + 28) + ZIP_BLOCK_HEADER_SIZE;
    *range = (ByteRange){.offset = entry->offset, .size = MIN(size, zip_size - entry->offset)};
    return true;
}

static bool name_ends_with(const ZipRecord *record, bool unicode, const char *leaf)
{
    g_autofree char *name = zip_record_get_name(record, unicode);
    return name != NULL && g_str_has_suffix(name, leaf);
}

static bool header_agrees(const ZipRecord *local, const char *leaf, const IndexEntry *entry)
{
    if (local->method != (entry->kind == INDEX_ZIP_STORED ? ZIP_METHOD_STORED : ZIP_METHOD_DEFLATED) ||
        (local->flags & ZIP_FLAG_ENCRYPTED))
        return false;
    /* Tools that write a name in two encodings do not always put both into both headers. */
    if (g_str_is_ascii(leaf) && !name_ends_with(local, false, leaf) && !name_ends_with(local, true, leaf))
        return false;
    return (local->flags & ZIP_FLAG_DESCRIPTOR) || (local->crc == entry->crc && local->size == entry->size &&
                                                    local->packed_size == entry->packed_size);
}

static uint64_t count_blocks(const IndexEntry *entry)
{
    return (entry->packed_size - entry->size) / ZIP_BLOCK_HEADER_SIZE;
}

static bool block_header_fits(const uint8_t *header, const IndexEntry *entry, uint32_t block_size,
                              uint64_t block)
{
    bool last = block + 1 == count_blocks(entry);
    uint64_t length = last ? entry->size - block * block_size : block_size;

    return header[0] == last && zip_u16(header + 1) == length && zip_u16(header + 3) == (uint16_t)~length;
}

/* The block size that the first block and the member's two sizes agree on, or 0. */
static uint32_t guess_block_size(const uint8_t *header, const IndexEntry *entry)
{
    uint32_t block_size = zip_u16(header + 1);

    if (block_size == 0 || (entry->packed_size - entry->size) % ZIP_BLOCK_HEADER_SIZE != 0)
        return 0;
    uint64_t whole = entry->size / block_size, blocks = count_blocks(entry);
    bool adds_up = blocks == whole + 1 || (blocks == whole && entry->size % block_size == 0);
    return adds_up && block_header_fits(header, entry, block_size, 0) ? block_size : 0;
}

bool zip_open_member(int blob_fd, uint64_t zip_size, const Index *index, const IndexEntry *entry,
                     ZipMember *member, GError **error)
{
    g_auto(ZipRecord) local = {};
    const char *name = index_get_name(index, entry);
    uint8_t header[ZIP_BLOCK_HEADER_SIZE];

    if (!zip_record_read_local(blob_fd, zip_size, entry->offset, &local, error))
        return false;
    if (!header_agrees(&local, name, entry) || entry->packed_size > zip_size - local.end)
        return error_set(error, NODE_ERROR_CORRUPT,
                         "the header of member \"%s\" disagrees with the zip's central directory", name);
    *member = (ZipMember){.data_offset = local.end};
    if (entry->kind != INDEX_ZIP_DEFLATED || entry->packed_size < entry->size + sizeof header)
        return true;
    if (!zip_read(blob_fd, zip_size, local.end, header, sizeof header, error))
        return false;
    member->block_size = guess_block_size(header, entry);
    return true;
}

static uint64_t get_block_header_position(const ZipMember *member, uint64_t block)
{
    return zip_block_position(member, block * member->block_size) - ZIP_BLOCK_HEADER_SIZE;
}

ByteRange zip_get_blocks_range(const IndexEntry *entry, const ZipMember *member, ByteRange range)
{
    if (range.offset >= entry->size || range.size == 0)
        return (ByteRange){.offset = member->data_offset};
    uint64_t last = range.offset + MIN(range.size, entry->size - range.offset) - 1;
    uint64_t start = get_block_header_position(member, range.offset / member->block_size);
    return (ByteRange){.offset = start, .size = zip_block_position(member, last) + 1 - start};
}

enum {
    BLOCKS_PER_READ = 64
};

/* Reads up to BLOCKS_PER_READ blocks from the start of *range with one call, and advances both arguments. */
static bool read_some_blocks(int fd, const IndexEntry *entry, const ZipMember *member, ByteRange *range,
                             uint8_t **buffer, GError **error)
{
    uint8_t headers[BLOCKS_PER_READ][ZIP_BLOCK_HEADER_SIZE];
    struct iovec pieces[2 * BLOCKS_PER_READ];
    uint64_t first = range->offset / member->block_size, start = zip_block_position(member, range->offset);
    size_t n_blocks = 0, n_pieces = 0, total = 0;

    if (!zip_read(fd, INT64_MAX, get_block_header_position(member, first), headers[0], sizeof headers[0],
                  error))
        return false;
    for (; n_blocks < BLOCKS_PER_READ && range->size > 0; n_blocks++) {
        size_t size = MIN(range->size, member->block_size - range->offset % member->block_size);
        if (n_blocks > 0) {
            pieces[n_pieces++] = (struct iovec){headers[n_blocks], ZIP_BLOCK_HEADER_SIZE};
            total += ZIP_BLOCK_HEADER_SIZE;
        }
        pieces[n_pieces++] = (struct iovec){*buffer, size};
        total += size;
        *buffer += size;
        *range = (ByteRange){.offset = range->offset + size, .size = range->size - size};
    }
    ssize_t got = preadv(fd, pieces, (int)n_pieces, (off_t)start);
    if (got < 0)
        return error_set_errno(error, "cannot read the stored zip");
    if ((size_t)got != total)
        return error_set(error, NODE_ERROR_DISK, "the stored zip is shorter than it was");
    for (size_t i = 0; i < n_blocks; i++)
        if (!block_header_fits(headers[i], entry, member->block_size, first + i))
            return error_set(error, NODE_ERROR_UNSUPPORTED, "the member's blocks are not all of one size");
    return true;
}

bool zip_read_blocks(int blob_fd, const IndexEntry *entry, const ZipMember *member, ByteRange range,
                     void *buffer, GError **error)
{
    uint8_t *next = buffer;

    if (range.offset > entry->size || range.size > entry->size - range.offset)
        return error_set(error, NODE_ERROR_INVALID, "the range ends after the member");
    while (range.size > 0)
        if (!read_some_blocks(blob_fd, entry, member, &range, &next, error))
            return false;
    return true;
}

static bool pass_on(const uint8_t *bytes, size_t size, ZipSink sink, void *sink_data, ZipTotals *totals,
                    GError **error)
{
    totals->crc = crc32_gzip_refl(totals->crc, bytes, size);
    totals->size += size;
    return sink == NULL || size == 0 || sink(sink_data, bytes, size, error);
}

bool zip_inflate(int fd, ByteRange packed, uint64_t max_size, ZipSink sink, void *sink_data,
                 ZipTotals *totals, GError **error)
{
    /* Reads start small, since a member whose end is unknown is most often short. */
    size_t read_size = 4096, out_size = MIN(max_size, (uint64_t)PIECE_SIZE - 1) + 1;
    g_autofree struct inflate_state *state = g_new(struct inflate_state, 1);
    g_autofree uint8_t *in = g_malloc(MIN(packed.size, (uint64_t)PIECE_SIZE) + 1), *out = g_malloc(out_size);
    uint64_t taken = 0;

    *totals = (ZipTotals){};
    isal_inflate_init(state);
    while (state->block_state != ISAL_BLOCK_FINISH) {
        if (state->avail_in == 0 && taken < packed.size) {
            state->next_in = in;
            state->avail_in = (uint32_t)MIN(packed.size - taken, read_size);
            if (!zip_read(fd, INT64_MAX, packed.offset + taken, in, state->avail_in, error))
                return false;
            taken += state->avail_in;
            read_size = MIN(read_size * 8, (size_t)PIECE_SIZE);
        }
        bool starved = state->avail_in == 0;
        state->next_out = out;
        state->avail_out = (uint32_t)out_size;
        if (isal_inflate(state) != ISAL_DECOMP_OK)
            return error_set(error, NODE_ERROR_CORRUPT, "its compressed data is damaged");
        size_t size = out_size - state->avail_out;
        if (starved && size == 0 && state->block_state != ISAL_BLOCK_FINISH)
            return error_set(error, NODE_ERROR_CORRUPT, "its compressed data is truncated");
        if (size > max_size - totals->size)
            return error_set(error, NODE_ERROR_CORRUPT, "it expands to more than the size it claims");
        if (!pass_on(out, size, sink, sink_data, totals, error))
            return false;
    }
    totals->packed_size = taken - state->avail_in - (uint64_t)state->read_in_length / 8;
    return true;
}

static bool copy_member(int fd, const IndexEntry *entry, const ZipMember *member, ZipSink sink,
                        void *sink_data, ZipTotals *totals, GError **error)
{
    g_autofree uint8_t *buffer = g_malloc(MIN(entry->size, (uint64_t)PIECE_SIZE) + 1);

    while (totals->size < entry->size) {
        ByteRange range = {totals->size, MIN(entry->size - totals->size, (uint64_t)PIECE_SIZE)};
        bool read = member->block_size != 0 ? zip_read_blocks(fd, entry, member, range, buffer, error)
                                            : zip_read(fd, INT64_MAX, member->data_offset + range.offset,
                                                       buffer, range.size, error);
        if (!read || !pass_on(buffer, range.size, sink, sink_data, totals, error))
            return false;
    }
    return true;
}

bool zip_check_totals(const ZipTotals *found, uint64_t size, uint32_t crc, GError **error)
{
    if (found->size != size)
        return error_set(error, NODE_ERROR_CORRUPT, "it is shorter than the size it claims");
    if (found->crc != crc)
        return error_set(error, NODE_ERROR_CORRUPT, "its CRC is %08x, where the zip says %08x", found->crc,
                         crc);
    return true;
}

bool zip_expand_member(int blob_fd, const IndexEntry *entry, const ZipMember *member, ZipSink sink,
                       void *sink_data, GError **error)
{
    ZipTotals totals = {};
    ByteRange packed = {.offset = member->data_offset, .size = entry->packed_size};
    bool inflate = entry->kind == INDEX_ZIP_DEFLATED && member->block_size == 0 && packed.size > 0;
    bool done = false;

    if (inflate)
        done = zip_inflate(blob_fd, packed, entry->size, sink, sink_data, &totals, error);
    else
        done = (packed.size == 0) || copy_member(blob_fd, entry, member, sink, sink_data, &totals, error);
    return done && zip_check_totals(&totals, entry->size, entry->crc, error);
}
