#include "locfs/cache/overlays.h"
#include "common/error.h"
#include "locfs/cache/holders.h"
#include "locfs/cache/scopes.h"

enum {
    MAX_RESTING = 64,
    /* Each mount is a row in df. */
    REST_S = 30,
};

struct Overlays {
    Worker *worker;
    GHashTable *by_id; /* &resource id -> Overlay */
    GQueue resting;    /* longest first */
};

struct Overlay {
    Disk *disk;
    uint64_t id, content_id;
    char *path;
    Account *owner;
    GList resting_link; /* has data while it is in the queue */
    guint rest_timer;
    atomic_bool in_use;
    _Atomic uint64_t written_bytes;

    GMutex lock; /* held while the mount changes */
    bool mounted, discarded;
};

Overlay *overlay_ref(Overlay *overlay)
{
    return g_atomic_rc_box_acquire(overlay);
}

static void overlay_clear(void *data)
{
    Overlay *overlay = data;

    g_free(overlay->path);
    account_unref(overlay->owner);
    g_mutex_clear(&overlay->lock);
}

void overlay_unref(Overlay *overlay)
{
    g_atomic_rc_box_release_full(overlay, overlay_clear);
}

Overlays *overlays_new(Worker *worker)
{
    Overlays *overlays = g_new0(Overlays, 1);

    overlays->worker = worker;
    overlays->by_id = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, (GDestroyNotify)overlay_unref);
    return overlays;
}

static void end_rest(Overlays *overlays, Overlay *overlay)
{
    if (g_steal_pointer(&overlay->resting_link.data) != NULL)
        g_queue_unlink(&overlays->resting, &overlay->resting_link);
    g_clear_handle_id(&overlay->rest_timer, g_source_remove);
}

static Overlay *get(Overlays *overlays, const Tracker__Resource *resource, const char *path, Disk *disk)
{
    Overlay *overlay = g_hash_table_lookup(overlays->by_id, &resource->id);

    if (overlay == NULL) {
        overlay = g_atomic_rc_box_new0(Overlay);
        overlay->disk = disk;
        overlay->id = resource->id;
        overlay->content_id = resource->content_id;
        overlay->path = g_strdup(path);
        overlay->owner = account_new("", resource->uid, resource->gid, NULL, 0);
        overlay->written_bytes = resource->written_bytes;
        g_mutex_init(&overlay->lock);
        g_hash_table_insert(overlays->by_id, &overlay->id, overlay);
    }
    end_rest(overlays, overlay);
    return overlay_ref(overlay);
}

Overlay *overlays_use(Overlays *overlays, const Tracker__Resource *resource, Disk *disk)
{
    g_autofree char *path = scopes_get_path(overlays->worker->scopes, resource);
    Overlay *overlay = get(overlays, resource, path, disk);

    overlay->in_use = true;
    return overlay;
}

Overlay *overlays_take(Overlays *overlays, const Tracker__Trash *trash, Disk *disk)
{
    Overlay *overlay = get(overlays, trash->resource, trash->path, disk);

    g_hash_table_remove(overlays->by_id, &overlay->id);
    return overlay;
}

bool overlay_bring_up(Overlay *overlay, int64_t mtime_ns, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&overlay->lock);

    if (overlay->discarded)
        return error_set(error, NODE_ERROR_CANCELLED, "the resource was removed");
    overlay->mounted =
        overlay->mounted ||
        grant_mount_overlay(overlay->disk->worker->grant, overlay->disk->number, overlay->id,
                            overlay->content_id, overlay->path, overlay->owner, mtime_ns, error);
    return overlay->mounted;
}

static bool unmount(Overlay *overlay, GError **error)
{
    overlay->mounted = false;
    return grant_unmount_overlay(overlay->disk->worker->grant, overlay->disk->number, overlay->id,
                                 overlay->path, overlay->discarded, error);
}

bool overlay_tear_down(Overlay *overlay, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&overlay->lock);

    overlay->discarded = true;
    return unmount(overlay, error);
}

static void unmount_if_unused(void *data)
{
    Overlay *overlay = data;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&overlay->lock);
    g_autoptr(GError) error = NULL;

    if (!overlay->in_use && !overlay->discarded && !unmount(overlay, &error))
        g_warning("resource %" G_GUINT64_FORMAT ": %s", overlay->id, error->message);
}

static void on_unmounted(void *data)
{
    Overlay *overlay = data;

    if (!overlay->in_use && overlay->resting_link.data == NULL)
        g_hash_table_remove(overlay->disk->worker->overlays->by_id, &overlay->id);
    overlay_unref(overlay);
}

static void measure(void *data)
{
    Overlay *overlay = data;
    uint64_t bytes = 0;

    if (grant_measure_overlay(overlay->disk->worker->grant, overlay->disk->number, overlay->id, &bytes, NULL))
        overlay->written_bytes = bytes;
}

static void on_measured(void *data)
{
    Overlay *overlay = data;
    Db *db = overlay->disk->worker->db;
    g_autoptr(Tracker__Resource) record = db_get(db_get_batch(db), DB_RESOURCES, db_key(overlay->id));

    if (record != NULL && record->written_bytes != overlay->written_bytes) {
        record->written_bytes = overlay->written_bytes;
        tracker_update(overlay->disk->worker->tracker, record);
    }
    overlay_unref(overlay);
}

static gboolean unmount_rested(void *data)
{
    Overlay *overlay = data;

    /* A container that nmd has yet to name may be using it. */
    if (!holders_are_known(overlay->disk->worker->holders))
        return G_SOURCE_CONTINUE;
    end_rest(overlay->disk->worker->overlays, overlay);
    disk_submit(overlay->disk, PRIORITY_BACKGROUND, unmount_if_unused, on_unmounted, overlay_ref(overlay));
    return G_SOURCE_REMOVE;
}

void overlays_rest(Overlays *overlays, Overlay *overlay)
{
    overlay->in_use = false;
    overlay->resting_link.data = overlay;
    g_queue_push_tail_link(&overlays->resting, &overlay->resting_link);
    disk_submit(overlay->disk, PRIORITY_BACKGROUND, measure, on_measured, overlay_ref(overlay));
    overlay->rest_timer = g_timeout_add_seconds(REST_S, unmount_rested, overlay);
    if (overlays->resting.length > MAX_RESTING)
        unmount_rested(g_queue_peek_head(&overlays->resting));
}
