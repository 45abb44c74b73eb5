#include "locfs/content/disks.h"
#include "common/error.h"
#include "common/fd.h"
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

enum {
    DISK_LANE_WIDTH = 4,
    /* A bad disk is probed at least this often, so that it soon returns. */
    BAD_DISK_INTERVAL_MS = 2000,
};

struct Disks {
    void (*on_change)(Disk *disk);
    unsigned count, next;
    Disk disks[];
};

typedef struct {
    Disk *disk;
    int store_fd;
    bool was_full;
    struct statvfs space;
    GError *error;
} Probe;

static DbKey get_key(const Disk *disk)
{
    return db_key_bytes(disk->path, strlen(disk->path));
}

static void note_failing(Disk *disk, bool is_failing)
{
    if (disk->history.is_failing == is_failing)
        return;
    disk->history.is_failing = is_failing;
    db_put(disk->worker->db, DB_DISKS, get_key(disk), &disk->history.base);
    db_commit_soon(disk->worker->db, NULL, NULL);
}

static void load_history(Disk *disk)
{
    g_autoptr(Tracker__Disk) stored = db_get(db_get_batch(disk->worker->db), DB_DISKS, get_key(disk));

    tracker__disk__init(&disk->history);
    if (stored == NULL)
        return;
    disk->history.failures = stored->failures;
    disk->history.is_failing = stored->is_failing;
    if (stored->is_failing && grant_mount_was_lost(disk->worker->grant, disk->number)) {
        disk->history.failures++;
        note_failing(disk, false);
    }
}

void disks_leave(Disks *disks)
{
    for (unsigned i = 0; i < disks->count; i++) {
        Disk *disk = &disks->disks[i];

        if (disk_is_readable(disk) && futimens(disk->store_fd, NULL) != 0)
            note_failing(disk, true);
    }
}

Disks *disks_new(Worker *worker, void (*on_change)(Disk *disk))
{
    unsigned count = grant_get_disk_count(worker->grant);
    Disks *disks = g_malloc0(sizeof *disks + count * sizeof(Disk));

    disks->on_change = on_change;
    disks->count = count;
    for (unsigned i = 0; i < count; i++) {
        g_autoptr(GError) error = NULL;
        Disk *disk = &disks->disks[i];

        *disk = (Disk){.worker = worker, .number = i, .path = grant_get_disk_path(worker->grant, i)};
        load_history(disk);
        disk->store_fd = grant_open_store(worker->grant, i, &error);
        if (disk->store_fd < 0)
            disk->problem = g_strdup(error->message);
    }
    return disks;
}

static void set_problem(Disk *disk, const char *problem, bool full)
{
    note_failing(disk, problem != NULL && !full);
    if (problem == NULL && disk->problem == NULL)
        return;
    if (problem == NULL)
        g_message("%s: the disk is good again", disk->path);
    else if (disk->problem == NULL || full != disk->full)
        g_warning("%s: the disk takes no new work: %s", disk->path, problem);
    g_free(disk->problem);
    disk->problem = g_strdup(problem);
    disk->full = full;
    disk->worker->disks->on_change(disk);
}

static void probe_disk(void *data)
{
    Probe *probe = data;
    const DiskLimits *limits = &probe->disk->worker->settings.disk_limits;

    /* The disk may have been full or read-only before it had a store. */
    if (probe->store_fd < 0)
        probe->store_fd = grant_open_store(probe->disk->worker->grant, probe->disk->number, &probe->error);
    if (probe->store_fd < 0)
        return;
    if (fstatvfs(probe->store_fd, &probe->space) != 0)
        error_format_errno(&probe->error, "cannot measure the disk");
    else if (limits->enabled)
        disk_probe(probe->store_fd, limits, probe->was_full, &probe->error);
}

static gboolean on_probe_due(void *data)
{
    Disk *disk = data;

    disk->timer = 0;
    disk_suspect(disk);
    return G_SOURCE_REMOVE;
}

static void schedule_probe(Disk *disk)
{
    int64_t longest_ms = disk->problem == NULL ? INT_MAX : BAD_DISK_INTERVAL_MS;

    g_clear_handle_id(&disk->timer, g_source_remove);
    disk->timer = g_timeout_add((guint)MIN(disk->worker->settings.disk_limits.interval_ms, longest_ms),
                                on_probe_due, disk);
}

static void on_probed(void *data)
{
    g_autofree Probe *probe = data;
    g_autoptr(GError) error = probe->error;
    Disk *disk = probe->disk;

    disk->probing = false;
    disk->store_fd = probe->store_fd;
    disk->total_bytes = (uint64_t)probe->space.f_blocks * probe->space.f_frsize;
    disk->free_bytes = (uint64_t)probe->space.f_bavail * probe->space.f_frsize;
    set_problem(disk, error == NULL ? NULL : error->message, error_is(error, NODE_ERROR_NO_SPACE));
    schedule_probe(disk);
}

static gboolean on_probe_late(void *data)
{
    Disk *disk = data;

    disk->timer = 0;
    disk_fail(disk, "the disk does not answer");
    return G_SOURCE_REMOVE;
}

void disk_suspect(Disk *disk)
{
    if (disk->probing || disk->session == NULL)
        return;
    Probe *probe = g_new0(Probe, 1);
    g_autofree char *lane = g_strconcat("probe ", disk->path, NULL);

    probe->disk = disk;
    probe->store_fd = disk->store_fd;
    probe->was_full = disk->full;
    disk->probing = true;
    g_clear_handle_id(&disk->timer, g_source_remove);
    disk->timer = g_timeout_add((guint)disk->worker->settings.disk_timeout_ms, on_probe_late, disk);
    pool_submit(disk->worker->pool, lane, 1, PRIORITY_BLOCKED, probe_disk, on_probed, probe);
}

void disk_fail(Disk *disk, const char *problem)
{
    set_problem(disk, problem, false);
    if (!disk->probing)
        schedule_probe(disk);
}

bool disks_serve(Disks *disks, const struct fuse_lowlevel_ops *operations, GError **error)
{
    for (unsigned i = 0; i < disks->count; i++) {
        Disk *disk = &disks->disks[i];
        g_autoptr(GError) failure = NULL;

        disk->session = grant_serve(disk->worker->grant, i, operations, disk, &failure);
        if (failure != NULL) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return false;
        }
        if (disk->session == NULL && disk->problem == NULL)
            disk->problem = g_strdup("the disk could not be mounted");
        else
            disk_suspect(disk);
    }
    return true;
}

unsigned disks_get_count(const Disks *disks)
{
    return disks->count;
}

Disk *disks_get(Disks *disks, unsigned number)
{
    return &disks->disks[number];
}

Disk *disks_find(Disks *disks, const char *path)
{
    for (unsigned i = 0; i < disks->count; i++) {
        if (g_str_equal(disks->disks[i].path, path))
            return &disks->disks[i];
    }
    return NULL;
}

Disk *disks_choose(Disks *disks, GPtrArray *tried)
{
    for (unsigned i = 0; i < disks->count; i++) {
        Disk *disk = &disks->disks[disks->next++ % disks->count];

        if (disk->problem == NULL && !g_ptr_array_find(tried, disk, NULL))
            return disk;
    }
    return NULL;
}

bool disk_is_readable(const Disk *disk)
{
    return disk != NULL && (disk->problem == NULL || disk->full);
}

void disk_submit(Disk *disk, int priority, PoolFunc work, PoolFunc done, void *data)
{
    pool_submit(disk->worker->pool, disk->path, DISK_LANE_WIDTH, priority, work, done, data);
}

void disks_describe(Disks *disks, Locfs__Disk ***described, size_t *count)
{
    Locfs__Disk **pointers = g_malloc(disks->count * (sizeof(void *) + sizeof(Locfs__Disk)));
    Locfs__Disk *messages = (Locfs__Disk *)(pointers + disks->count);

    for (unsigned i = 0; i < disks->count; i++) {
        const Disk *disk = &disks->disks[i];

        pointers[i] = &messages[i];
        locfs__disk__init(&messages[i]);
        messages[i].path = (char *)disk->path;
        messages[i].problem = disk->problem;
        messages[i].has_full = messages[i].has_total_bytes = messages[i].has_free_bytes = true;
        messages[i].full = disk->full;
        messages[i].total_bytes = disk->total_bytes;
        messages[i].free_bytes = disk->free_bytes;
    }
    *described = pointers;
    *count = disks->count;
}
