#include "locfs/content/checksum.h"
#include "common/error.h"
#include "common/fd.h"
#include "locfs/content/member.h"
#include <isa-l/crc.h>

void checksum_add(ChunkSummer *summer, const void *bytes, size_t size)
{
    for (const uint8_t *at = bytes, *end = at + size; at < end;) {
        size_t n = MIN((size_t)(end - at), CHUNK_SIZE - summer->filled);

        summer->crc = crc32_iscsi((uint8_t *)at, (int)n, summer->filled == 0 ? UINT32_MAX : summer->crc);
        summer->filled = (summer->filled + n) % CHUNK_SIZE;
        if (summer->filled == 0)
            *summer->next++ = summer->crc;
        at += n;
    }
}

void checksum_finish(ChunkSummer *summer)
{
    static const uint8_t zeros[4096];

    while (summer->filled > 0)
        checksum_add(summer, zeros, MIN(sizeof zeros, CHUNK_SIZE - summer->filled));
}

static bool sum_chunk(const Content *content, int fd, uint64_t chunk, uint32_t *checksum, GError **error)
{
    uint8_t bytes[CHUNK_SIZE];
    size_t size = MIN(sizeof bytes, content->layout->blob_bytes - chunk * CHUNK_SIZE);
    ChunkSummer summer = {.next = checksum};

    if (!fd_read_at(fd, bytes, size, chunk * CHUNK_SIZE))
        return blob_fail(content->disk, "read", error);
    checksum_add(&summer, bytes, size);
    checksum_finish(&summer);
    return cancel_check(content->cancel, error);
}

static bool is_sealed(Content *content)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);

    return content->checksums != NULL || content->n_chunks == 0;
}

bool checksum_seal(Content *content, GError **error)
{
    if (is_sealed(content))
        return true;
    g_autoptr(GRWLockReaderLocker) reading = g_rw_lock_reader_locker_new(&content->loans_lock);
    g_autofree uint32_t *checksums = g_new(uint32_t, content->n_chunks);
    auto_fd int fd = content_open_blob(content, error);

    for (uint64_t chunk = 0; chunk < content->n_chunks; chunk++) {
        if (fd < 0 || !sum_chunk(content, fd, chunk, &checksums[chunk], error))
            return false;
    }
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);

    if (content->checksums == NULL)
        content->checksums = g_steal_pointer(&checksums);
    content->unsaved = true;
    return true;
}

static bool has_chunk(Content *content, uint64_t chunk)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);

    return bits_get(content->present, chunk);
}

static bool verify_chunks(Content *content, GError **error)
{
    g_autoptr(GRWLockReaderLocker) reading = g_rw_lock_reader_locker_new(&content->loans_lock);

    /* Where members were given up for a lender's, their own CRCs cover all that is ever read. */
    if (content->loans != NULL && content_find_loan(content, INDEX_ROOT) == NULL)
        return true;
    auto_fd int fd = content_open_blob(content, error);

    for (uint64_t chunk = 0; fd >= 0 && chunk < content->n_chunks; chunk++) {
        uint32_t checksum = 0;

        if (!has_chunk(content, chunk))
            continue;
        if (!sum_chunk(content, fd, chunk, &checksum, error))
            return false;
        if (checksum != content->checksums[chunk])
            return error_set(error, NODE_ERROR_CORRUPT,
                             "the cached copy in %s is damaged near byte %" G_GUINT64_FORMAT,
                             content->disk->path, chunk * CHUNK_SIZE);
    }
    return fd >= 0;
}

bool checksum_verify(Content *content, GError **error)
{
    if (!content_is_intact(content))
        return error_set(error, NODE_ERROR_CORRUPT, "the cached copy in %s is missing or cut short",
                         content->disk->path);
    return checksum_seal(content, error) && verify_chunks(content, error) &&
           member_check_all(content, true, content->cancel, error);
}
