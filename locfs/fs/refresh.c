#include "locfs/fs/refresh.h"

enum {
    PAUSE_MS = 10,
    /* So many files go without waiting for a pause. */
    BATCH_FILES = 4096,
    /* Any beyond these are left to the next stat. */
    MAX_FILES = 16 * BATCH_FILES,
};

struct Refresh {
    Disk *disk;
    GMutex lock;
    GArray *noted, *listed; /* inodes */
    int64_t noted_us;
    bool is_running;
};

Refresh *refresh_new(Disk *disk)
{
    Refresh *refresh = g_new0(Refresh, 1);

    refresh->disk = disk;
    g_mutex_init(&refresh->lock);
    refresh->noted = g_array_new(false, false, sizeof(fuse_ino_t));
    return refresh;
}

/* The names would otherwise keep their inodes, and those their pages, after an eviction. */
static void forget(void *disk)
{
    skeleton_forget_refreshed(disk);
}

void refresh_start(Refresh *refresh)
{
    disk_submit(refresh->disk, PRIORITY_PREDICTED, forget, NULL, refresh->disk);
}

static void have_listed(void *data)
{
    Disk *disk = ((Refresh *)data)->disk;

    grant_list_refreshed(disk->worker->grant, disk->number, NULL);
    forget(disk);
}

static gboolean start_if_due(void *data);

static void on_listed(void *data)
{
    Refresh *refresh = data;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&refresh->lock);

    g_clear_pointer(&refresh->listed, g_array_unref);
    refresh->is_running = refresh->noted->len > 0;
    if (refresh->is_running)
        g_timeout_add(PAUSE_MS, start_if_due, refresh);
}

static gboolean start_if_due(void *data)
{
    Refresh *refresh = data;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&refresh->lock);

    if (refresh->noted->len < BATCH_FILES &&
        g_get_monotonic_time() - refresh->noted_us < PAUSE_MS * G_TIME_SPAN_MILLISECOND)
        return G_SOURCE_CONTINUE;
    refresh->listed = refresh->noted;
    refresh->noted = g_array_new(false, false, sizeof(fuse_ino_t));
    disk_submit(refresh->disk, PRIORITY_PREDICTED, have_listed, on_listed, refresh);
    return G_SOURCE_REMOVE;
}

void refresh_note(Refresh *refresh, fuse_ino_t inode)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&refresh->lock);
    GArray *noted = refresh->noted;

    refresh->noted_us = g_get_monotonic_time();
    if (noted->len == 0 ||
        (noted->len < MAX_FILES && g_array_index(noted, fuse_ino_t, noted->len - 1) != inode))
        g_array_append_val(noted, inode);
    if (!refresh->is_running)
        g_timeout_add(PAUSE_MS, start_if_due, refresh);
    refresh->is_running = true;
}

GArray *refresh_get_listed(Refresh *refresh)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&refresh->lock);

    return refresh->listed == NULL ? NULL : g_array_ref(refresh->listed);
}
