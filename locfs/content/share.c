#include "locfs/content/share.h"
#include "common/fd.h"
#include "locfs/content/member.h"
#include <fcntl.h>
#include <unistd.h>

enum {
    DISK_BLOCK = 4096,
    /* Less than this may free no whole block. */
    MIN_MEMBER_BYTES = 2 * DISK_BLOCK,
    /* Less than this is not worth a commit of its own. */
    MIN_BLOB_BYTES = 128 << 10,
    COMPARE_BYTES = 128 << 10,
};

typedef struct {
    uint8_t digest[DB_DIGEST_SIZE];
    ByteRange own;
    Tracker__Loan loan; /* lender_id is 0 if nobody else has the bytes */
} Piece;

struct Sharing {
    Content *content;
    GArray *pieces;
    Tracker__Loans *loans;
};

static bool are_equal(const Content *content, int fd, ByteRange own, const Tracker__Place *place)
{
    auto_fd int lender_fd = blob_open(content->disk, place->content_id, BLOB_MAIN, O_RDONLY, NULL);
    g_autofree char *bytes = g_malloc(2 * (size_t)COMPARE_BYTES);

    for (uint64_t done = 0; done < own.size; done += COMPARE_BYTES) {
        size_t n = MIN(own.size - done, COMPARE_BYTES);

        if (!fd_read_at(fd, bytes, n, own.offset + done) ||
            !fd_read_at(lender_fd, bytes + n, n, place->offset + done) || memcmp(bytes, bytes + n, n) != 0)
            return false;
    }
    return true;
}

static Tracker__Place *find_place(DbView *view, const Piece *piece)
{
    return db_get(view, DB_DIGESTS, db_key_bytes(piece->digest, sizeof piece->digest));
}

static void add_piece(Sharing *sharing, int fd, Piece *piece, const void *traits, size_t traits_size)
{
    const Content *content = sharing->content;
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    size_t size = sizeof piece->digest;

    g_checksum_update(checksum, (const guchar *)content->disk->path, (gssize)strlen(content->disk->path) + 1);
    g_checksum_update(checksum, (const guchar *)&piece->own.size, sizeof piece->own.size);
    g_checksum_update(checksum, traits, (gssize)traits_size);
    g_checksum_get_digest(checksum, piece->digest, &size);

    DbView *view = db_view_new(content->worker->db);
    g_autoptr(Tracker__Place) place = find_place(view, piece);

    db_view_free(view);
    if (place != NULL && place->content_id != content->id && are_equal(content, fd, piece->own, place)) {
        piece->loan.lender_id = place->content_id;
        piece->loan.offset = place->offset;
    }
    g_array_append_vals(sharing->pieces, piece, 1);
}

static void add_member(Sharing *sharing, uint32_t number)
{
    const IndexEntry *entry = index_get(sharing->content->index, number);
    g_auto(MemberPlace) place = {.fd = -1};
    ByteRange missing;

    if (!entry_is_zip_member(entry) || entry->packed_size < MIN_MEMBER_BYTES ||
        !member_locate(sharing->content, number, &place, &missing, NULL))
        return;
    Piece piece = {.own = {place.zip.data_offset, entry->packed_size}, .loan = TRACKER__LOAN__INIT};
    uint64_t traits[] = {entry->crc, entry->size, entry->kind};

    piece.loan.entry = number;
    piece.loan.block_size = place.zip.block_size;
    add_piece(sharing, place.fd, &piece, traits, sizeof traits);
}

static void add_blob(Sharing *sharing)
{
    const Content *content = sharing->content;
    Piece piece = {.own = {0, content->layout->blob_bytes}, .loan = TRACKER__LOAN__INIT};
    auto_fd int fd = piece.own.size < MIN_BLOB_BYTES ? -1 : content_open_blob(content, NULL);

    if (fd >= 0)
        add_piece(sharing, fd, &piece, content->checksums, content->n_chunks * sizeof(uint32_t));
}

/* A PATTERN jar shows its whole blob as a file, so none of its members can be cut out. */
static bool shows_only_members(const Content *content)
{
    for (uint32_t number = 0; number < index_get_count(content->index); number++) {
        if (index_get(content->index, number)->kind == INDEX_PLAIN)
            return false;
    }
    return true;
}

Sharing *share_find(Content *content)
{
    Sharing *sharing = g_new(Sharing, 1);
    g_autoptr(GRWLockReaderLocker) locker = g_rw_lock_reader_locker_new(&content->loans_lock);

    *sharing = (Sharing){content, g_array_new(false, false, sizeof(Piece)), NULL};
    if (!shows_only_members(content)) {
        add_blob(sharing);
        return sharing;
    }
    for (uint32_t number = 0; number < index_get_count(content->index); number++)
        add_member(sharing, number);
    return sharing;
}

void share_free(Sharing *sharing)
{
    g_array_unref(sharing->pieces);
    g_clear_pointer(&sharing->loans, proto_free_Tracker__Loans);
    g_free(sharing);
}

static void add_lender(GArray *lender_ids, uint64_t id)
{
    for (unsigned i = 0; i < lender_ids->len; i++) {
        if (g_array_index(lender_ids, uint64_t, i) == id)
            return;
    }
    g_array_append_val(lender_ids, id);
}

bool share_record(Sharing *sharing)
{
    Db *db = sharing->content->worker->db;
    g_autoptr(Tracker__Content) stored = db_get(db_get_batch(db), DB_CONTENTS, db_key(sharing->content->id));
    g_autoptr(GPtrArray) taken = g_ptr_array_new();
    g_autoptr(GArray) lender_ids = g_array_new(false, false, sizeof(uint64_t));

    for (unsigned i = 0; stored != NULL && i < sharing->pieces->len; i++) {
        Piece *piece = &g_array_index(sharing->pieces, Piece, i);
        g_autoptr(Tracker__Place) place = find_place(db_get_batch(db), piece);

        if (place == NULL || place->content_id != piece->loan.lender_id) {
            piece->loan.lender_id = 0;
            continue;
        }
        g_ptr_array_add(taken, &piece->loan);
        add_lender(lender_ids, piece->loan.lender_id);
    }
    if (stored == NULL || taken->len == 0)
        return false;
    Tracker__Content record = *stored;
    Tracker__Loans loans = TRACKER__LOANS__INIT;

    loans.n_loans = taken->len;
    loans.loans = (Tracker__Loan **)taken->pdata;
    record.n_lender_ids = lender_ids->len;
    record.lender_ids = &g_array_index(lender_ids, uint64_t, 0);
    records_put_content(db, &record);
    db_put(db, DB_LOANS, db_key(record.id), &loans.base);
    sharing->loans = proto_copy(&loans.base);
    return true;
}

static uint64_t give_back(const Content *content, int fd, const Piece *piece)
{
    uint64_t start = (piece->own.offset + DISK_BLOCK - 1) / DISK_BLOCK * DISK_BLOCK;
    uint64_t end = (piece->own.offset + piece->own.size) / DISK_BLOCK * DISK_BLOCK;

    if (piece->loan.entry == INDEX_ROOT)
        return ftruncate(fd, 0) != 0           ? 0
               : content->layout->n_parts == 0 ? piece->own.size
                                               : content->source_bytes;
    return fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)start, (off_t)(end - start)) == 0
               ? end - start
               : 0;
}

void share_apply(Sharing *sharing)
{
    Content *content = sharing->content;
    uint64_t freed = 0;

    if (sharing->loans == NULL)
        return;
    db_sync(content->worker->db);
    g_rw_lock_writer_lock(&content->loans_lock);
    content->loans = g_steal_pointer(&sharing->loans);
    g_rw_lock_writer_unlock(&content->loans_lock);

    auto_fd int fd = blob_open(content->disk, content->id, BLOB_MAIN, O_WRONLY, NULL);

    for (unsigned i = 0; fd >= 0 && i < sharing->pieces->len; i++) {
        const Piece *piece = &g_array_index(sharing->pieces, Piece, i);

        if (piece->loan.lender_id != 0)
            freed += give_back(content, fd, piece);
    }
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);

    content->stored_bytes -= MIN(freed, content->stored_bytes);
    content->unsaved = true;
}

bool share_offer(const Sharing *sharing)
{
    bool offered = false;
    Db *db = sharing->content->worker->db;
    g_autoptr(Tracker__Content) stored = db_get(db_get_batch(db), DB_CONTENTS, db_key(sharing->content->id));

    for (unsigned i = 0; stored != NULL && i < sharing->pieces->len; i++) {
        const Piece *piece = &g_array_index(sharing->pieces, Piece, i);

        if (piece->loan.lender_id == 0) {
            records_offer(db, piece->digest, stored->id, piece->own.offset);
            offered = true;
        }
    }
    return offered;
}
