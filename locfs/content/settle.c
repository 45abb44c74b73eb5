#include "locfs/content/settle.h"
#include "common/error.h"
#include "common/fd.h"
#include "locfs/content/checksum.h"
#include "locfs/content/contents.h"
#include "locfs/content/share.h"
#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    LOWEST_PRIORITY = 19,
    /* Even at that priority, summing a blob slows the first reads of it. */
    UNREAD_MS = 200,
};

typedef struct {
    Content *content;
    bool syncs, may_share;
    uint8_t *present; /* as it was before the sync */
    uint64_t fetched_bytes;
    Sharing *sharing;
    GError *error;
} Settlement;

static void submit(Settlement *settlement, PoolFunc work, PoolFunc done)
{
    Content *content = settlement->content;

    pool_submit(content->worker->idle_pool, content->disk->path, 1, PRIORITY_BACKGROUND, work, done,
                settlement);
}

static void yield_to_containers(void)
{
    setpriority(PRIO_PROCESS, (id_t)gettid(), LOWEST_PRIORITY);
}

static void start_next(void *disk);

static void finish(void *data)
{
    g_autofree Settlement *settlement = data;
    g_autoptr(Content) content = settlement->content;
    g_autoptr(GError) error = settlement->error;

    g_mutex_lock(&content->lock);
    if (error == NULL && settlement->syncs) {
        memcpy(content->durable, settlement->present, bits_size(content->n_bits));
        content->durable_bytes = settlement->fetched_bytes;
    } else if (error != NULL) {
        /* After a failed sync the kernel may have dropped the bytes, and a second one would not say so. */
        content_forget_unsynced(content);
    }
    bool may_lend = error == NULL && content->health == CONTENT_GOOD;

    g_mutex_unlock(&content->lock);
    if (error != NULL && cancel_check(content->cancel, NULL))
        contents_report_breakage(content, error);
    bool offered = may_lend && settlement->sharing != NULL && share_offer(settlement->sharing);
    content_save(content, false);
    content->settling = false;
    g_clear_pointer(&settlement->sharing, share_free);
    g_free(settlement->present);
    /* The next one must see these offers. */
    if (offered)
        db_commit_soon(content->worker->db, start_next, content->disk);
    else
        start_next(content->disk);
}

static bool sync_blob(const Content *content, BlobKind kind, GError **error)
{
    auto_fd int fd = blob_open(content->disk, content->id, kind, O_RDONLY, NULL);

    if (fd < 0 && kind == BLOB_EXPANDED && errno == ENOENT)
        return true;
    return (fd >= 0 && fdatasync(fd) == 0) || blob_fail(content->disk, "sync", error);
}

static void sync_content(void *data)
{
    Settlement *settlement = data;
    Content *content = settlement->content;

    yield_to_containers();
    if (settlement->sharing != NULL)
        share_apply(settlement->sharing);
    /* A blob's name is durable only once its directory is. */
    auto_fd int dir_fd = openat(content->disk->store_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (sync_blob(content, BLOB_MAIN, &settlement->error) &&
        sync_blob(content, BLOB_EXPANDED, &settlement->error) && fsync(dir_fd) != 0)
        blob_fail(content->disk, "sync", &settlement->error);
}

static void start_sync(void *settlement)
{
    submit(settlement, sync_content, finish);
}

static void examine(void *data)
{
    Settlement *settlement = data;

    yield_to_containers();
    if (checksum_seal(settlement->content, &settlement->error) && settlement->may_share)
        settlement->sharing = share_find(settlement->content);
}

/* Sharing comes first, so that bytes which the disk already has are never written to it. */
static void on_examined(void *data)
{
    Settlement *settlement = data;

    if (settlement->error != NULL || !settlement->syncs)
        finish(settlement);
    else if (settlement->sharing != NULL && share_record(settlement->sharing))
        db_commit_soon(settlement->content->worker->db, start_sync, settlement);
    else
        start_sync(settlement);
}

static void start_next(void *data)
{
    Disk *disk = data;

    g_queue_pop_head(&disk->settlements);
    if (disk->settlements.length > 0)
        submit(g_queue_peek_head(&disk->settlements), examine, on_examined);
}

bool settle_if_due(Content *content)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);
    size_t size = bits_size(content->n_bits);
    bool unsynced = memcmp(content->present, content->durable, size) != 0;
    bool unsealed = content->checksums == NULL && content->fetched_bytes > 0 && content->n_chunks > 0;
    bool unread = g_get_monotonic_time() - content->used_us >= UNREAD_MS * G_TIME_SPAN_MILLISECOND;
    bool quiet =
        g_get_monotonic_time() - content->changed_us >= content->worker->settings.sync_delay_ms * 1000;

    if (content->settling || content->health != CONTENT_GOOD || !disk_is_readable(content->disk))
        return content->settling;
    if (!(unsealed && (unread || quiet)) && !(unsynced && quiet))
        return unsynced || unsealed;
    Settlement *settlement = g_new(Settlement, 1);

    *settlement = (Settlement){.content = content_ref(content),
                               .syncs = quiet,
                               .may_share = quiet && content->loans == NULL &&
                                            content->fetched_bytes == content->source_bytes &&
                                            content->durable_bytes < content->source_bytes,
                               .present = memcpy(g_malloc(size), content->present, size),
                               .fetched_bytes = content->fetched_bytes};
    content->settling = true;
    g_queue_push_tail(&content->disk->settlements, settlement);
    if (content->disk->settlements.length == 1)
        submit(settlement, examine, on_examined);
    return true;
}
