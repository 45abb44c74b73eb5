#include "locfs/fs/read.h"
#include "common/error.h"
#include "common/fd.h"
#include "locfs/content/member.h"
#include "locfs/content/profile.h"
#include "locfs/fs/refresh.h"
#include "locfs/fs/reply.h"
#include <errno.h>
#include <fcntl.h>
#include <signal.h>

enum {
    /* Room for a local header's name and extra field, when a small member is fetched with its header. */
    HEADER_GUESS_BYTES = 1024
};

typedef struct {
    Want want;
    fuse_req_t request;
    Content *content;
    uint32_t number;
    const IndexEntry *entry;
    ByteRange range; /* in the file */
    int64_t parked_us;
} Read;

/* What an attempt that could not reply is waiting for. */
typedef struct {
    ByteRange missing;
    bool needs_check;
    GError *error;
} Obstacle;

static bool has(const Read *read, ByteRange range, Obstacle *obstacle)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&read->content->lock);

    profile_note(read->content, read->number, range);
    obstacle->missing = range;
    return content_has(read->content, range);
}

static bool reply_from(const Read *read, int fd, uint64_t start, Obstacle *obstacle)
{
    /* Only FUSE threads have pipes for splicing: pool threads are many, and come and go. */
    return fd >= 0 && (reply_from_file(read->request, fd, start + read->range.offset, read->range.size,
                                       read->parked_us == 0) ||
                       blob_fail(read->content->disk, "read", &obstacle->error));
}

static bool try_plain(const Read *read, Obstacle *obstacle)
{
    if (!has(read, (ByteRange){read->entry->offset + read->range.offset, read->range.size}, obstacle))
        return false;
    auto_fd int fd = content_open_blob(read->content, &obstacle->error);

    return reply_from(read, fd, read->entry->offset, obstacle);
}

static bool member_has(const Read *read, const MemberPlace *place, ByteRange range, Obstacle *obstacle)
{
    return place->is_borrowed || has(read, range, obstacle);
}

static bool member_is_whole(const Read *read, const MemberPlace *place, Obstacle *obstacle)
{
    return member_has(read, place, (ByteRange){place->zip.data_offset, read->entry->packed_size}, obstacle);
}

static bool require_check(const Read *read, const MemberPlace *place, Obstacle *obstacle)
{
    obstacle->needs_check = member_is_whole(read, place, obstacle);
    return false;
}

static bool admit(const Read *read, const MemberPlace *place, Obstacle *obstacle)
{
    return member_admit_read(read->content, read->number, place, read->range.size) ||
           require_check(read, place, obstacle);
}

static bool try_small_member(const Read *read, const MemberPlace *place, Obstacle *obstacle)
{
    char *buffer = reply_get_buffer(read->entry->size);

    if (!member_is_whole(read, place, obstacle) ||
        !member_decode(read->entry, place, buffer, &obstacle->error))
        return false;
    fuse_reply_buf(read->request, buffer + read->range.offset, read->range.size);
    return true;
}

static bool try_blocks(const Read *read, const MemberPlace *place, Obstacle *obstacle)
{
    char *buffer = reply_get_buffer(read->range.size);

    if (!member_has(read, place, zip_get_blocks_range(read->entry, &place->zip, read->range), obstacle))
        return false;
    if (zip_read_blocks(place->fd, read->entry, &place->zip, read->range, buffer, &obstacle->error)) {
        if (!admit(read, place, obstacle))
            return false;
        fuse_reply_buf(read->request, buffer, read->range.size);
        return true;
    }
    if (error_is(obstacle->error, NODE_ERROR_UNSUPPORTED)) {
        g_clear_error(&obstacle->error);
        member_note_irregular(read->content, read->number);
        require_check(read, place, obstacle);
    }
    return false;
}

static bool try_stored(const Read *read, const MemberPlace *place, Obstacle *obstacle)
{
    if (!member_has(read, place, (ByteRange){place->zip.data_offset + read->range.offset, read->range.size},
                    obstacle))
        return false;
    return admit(read, place, obstacle) && reply_from(read, place->fd, place->zip.data_offset, obstacle);
}

static bool try_expanded(const Read *read, Obstacle *obstacle)
{
    auto_fd int fd =
        blob_open(read->content->disk, read->content->id, BLOB_EXPANDED, O_RDONLY, &obstacle->error);

    return reply_from(read, fd, read->entry->expanded_offset, obstacle);
}

static bool try_member(const Read *read, Obstacle *obstacle)
{
    const IndexEntry *entry = read->entry;
    bool is_small = entry->size <= MEMBER_SMALL_BYTES;
    g_auto(MemberPlace) place = {.fd = -1};

    has(read, (ByteRange){entry->offset, ZIP_HEADER_SIZE}, obstacle);
    if (!member_locate(read->content, read->number, &place, &obstacle->missing, &obstacle->error)) {
        obstacle->missing.size += is_small ? entry->packed_size + HEADER_GUESS_BYTES : 0;
        return false;
    }
    if (is_small)
        return try_small_member(read, &place, obstacle);
    switch (member_get_access(read->content, read->number, &place)) {
    case MEMBER_EXPANDED:
        return try_expanded(read, obstacle);
    case MEMBER_IN_PLACE:
        return (entry->kind == INDEX_ZIP_STORED ? try_stored : try_blocks)(read, &place, obstacle);
    default:
        return require_check(read, &place, obstacle);
    }
}

static bool try_to_reply(const Read *read, Obstacle *obstacle)
{
    g_autoptr(GRWLockReaderLocker) locker = g_rw_lock_reader_locker_new(&read->content->loans_lock);
    bool is_plain = read->entry->kind == INDEX_PLAIN;

    if ((is_plain ? try_plain : try_member)(read, obstacle)) {
        read->content->worker->counters.read_bytes += read->range.size;
        refresh_note(read->content->disk->refresh,
                     inode_make(INODE_CONTENT, read->content->id, read->number));
        return true;
    }
    return !is_plain && member_blame(read->content, read->number, &obstacle->error);
}

static void wait_behind(Read *read, Obstacle *obstacle)
{
    g_autoptr(GError) error = obstacle->error;
    /* The read can be woken, and finish, before the call that parks it has returned. */
    g_autoptr(Content) content = content_ref(read->content);
    const IndexEntry *entry = read->entry;

    if (error != NULL)
        fetch_await_verdict(content, &read->want, error);
    else if (obstacle->needs_check)
        member_await_check(content, read->number, &read->want);
    else
        fetch_await_range(content, &read->want, obstacle->missing,
                          entry->offset + (entry->kind == INDEX_PLAIN ? entry->size : entry->packed_size));
}

static void count_wait(const Read *read)
{
    Content *content = read->content;
    Counters *counters = &content->worker->counters;
    int64_t now_us = g_get_monotonic_time(), waited_ms = (now_us - read->parked_us) / 1000;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);

    counters
        ->blocked_reads[MIN(waited_ms == 0 ? 0 : g_bit_storage((gulong)waited_ms), N_BLOCKED_BUCKETS - 1)]++;
    counters->blocked_us += (uint64_t)(now_us - read->parked_us);
    fetch_note_wait(content, now_us - read->parked_us);
    if (--content->blocked.n_reads == 0)
        content->blocked.total_us += now_us - content->blocked.since_us;
}

static void wake(Want *want, WantResult result)
{
    Read *read = (Read *)want;
    Obstacle obstacle = {.error = NULL};

    if (result != WANT_READY) {
        fuse_reply_err(read->request, result == WANT_FAILED ? EIO : EINTR);
    } else if (!try_to_reply(read, &obstacle)) {
        wait_behind(read, &obstacle);
        return;
    }
    count_wait(read);
    content_unref(read->content);
    g_free(read);
}

/* A process cannot die while the kernel waits for our reply. Any other signal must not fail its read. */
static bool is_reader_dying(Want *want)
{
    const Read *read = (Read *)want;

    if (!fuse_req_interrupted(read->request))
        return false;
    g_autofree char *path = g_strdup_printf("/proc/%d/status", fuse_req_ctx(read->request)->pid);
    g_autofree char *status = NULL;
    const char *pending = g_file_get_contents(path, &status, NULL, NULL) ? strstr(status, "\nSigPnd:") : NULL;

    return pending != NULL && g_ascii_strtoull(pending + strlen("\nSigPnd:"), NULL, 16) >> (SIGKILL - 1) & 1;
}

static Read *new_parked_read(const Read *attempt)
{
    Read *read = g_new(Read, 1);
    Content *content = content_ref(attempt->content);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);

    *read = *attempt;
    read->want = (Want){.wake = wake, .is_abandoned = is_reader_dying};
    read->parked_us = g_get_monotonic_time();
    if (content->blocked.n_reads++ == 0)
        content->blocked.since_us = read->parked_us;
    return read;
}

void read_serve(fuse_req_t request, Content *content, uint32_t entry, uint64_t offset, size_t size)
{
    Read read = {
        .request = request, .content = content, .number = entry, .entry = index_get(content->index, entry)};
    Obstacle obstacle = {.error = NULL};

    if (offset >= read.entry->size) {
        fuse_reply_buf(request, NULL, 0);
        return;
    }
    read.range = (ByteRange){offset, MIN(size, read.entry->size - offset)};
    if (!try_to_reply(&read, &obstacle))
        wait_behind(new_parked_read(&read), &obstacle);
}

bool read_is_small_file(const IndexEntry *entry)
{
    return (entry->kind == INDEX_PLAIN || entry_is_zip_member(entry)) && entry->size > 0 &&
           entry->size <= MEMBER_SMALL_BYTES;
}

char *read_small_file(Content *content, uint32_t entry)
{
    g_autoptr(GRWLockReaderLocker) locker = g_rw_lock_reader_locker_new(&content->loans_lock);
    const Read read = {.content = content, .number = entry, .entry = index_get(content->index, entry)};
    char *buffer = reply_get_buffer(read.entry->size);
    g_auto(MemberPlace) place = {.fd = -1};
    Obstacle obstacle = {};

    if (read.entry->kind != INDEX_PLAIN)
        return member_locate(content, entry, &place, &obstacle.missing, NULL) &&
                       member_is_whole(&read, &place, &obstacle) &&
                       member_decode(read.entry, &place, buffer, NULL)
                   ? buffer
                   : NULL;
    if (!has(&read, (ByteRange){read.entry->offset, read.entry->size}, &obstacle))
        return NULL;
    auto_fd int fd = content_open_blob(content, NULL);

    return fd >= 0 && fd_read_at(fd, buffer, read.entry->size, read.entry->offset) ? buffer : NULL;
}
