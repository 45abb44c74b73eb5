#include "locfs/cache/janitor.h"
#include "locfs/cache/overlays.h"
#include "locfs/content/contents.h"
#include "locfs/fs/skeleton.h"

enum {
    BATCH_SIZE = 1024
};

typedef struct {
    void (*done)(void *data);
    void *data;
} Waiter;

typedef struct {
    DbKey key;
    Tracker__Trash *trash;
    Overlay *overlay;
    bool deleted;
} Item;

typedef struct {
    Disk *disk;
    GArray *items; /* NULL while the disk is idle */
    DbKey cursor;  /* what lies before it was tried in this pass */
} Batch;

struct Janitor {
    Worker *worker;
    bool committing;
    GArray *waiters;
    Batch batches[];
};

Janitor *janitor_new(Worker *worker)
{
    unsigned n_disks = disks_get_count(worker->disks);
    Janitor *janitor = g_malloc0(sizeof *janitor + n_disks * sizeof(Batch));

    janitor->worker = worker;
    janitor->waiters = g_array_new(false, false, sizeof(Waiter));
    for (unsigned i = 0; i < n_disks; i++)
        janitor->batches[i].disk = disks_get(worker->disks, i);
    return janitor;
}

static bool delete_item(const Disk *disk, const Item *item, GError **error)
{
    const Tracker__Resource *resource = item->trash->resource;

    if (resource == NULL) {
        skeleton_forget_content(disk, item->trash->content_id);
        return blob_remove(disk, item->trash->content_id, error);
    }
    if (item->overlay != NULL && !overlay_tear_down(item->overlay, error))
        return false;
    skeleton_forget_resource(disk, resource->key->scope_id, resource->id);
    return true;
}

static void delete_batch(void *data)
{
    Batch *batch = data;

    for (unsigned i = 0; i < batch->items->len; i++) {
        Item *item = &g_array_index(batch->items, Item, i);
        g_autoptr(GError) error = NULL;

        item->deleted = delete_item(batch->disk, item, &error);
        if (!item->deleted)
            g_warning("resource %" G_GUINT64_FORMAT ": %s; will try again", db_key_get(&item->key, 0),
                      error->message);
    }
}

static void advance(Janitor *janitor);

static void on_batch_deleted(void *data)
{
    Batch *batch = data;
    g_autoptr(GArray) items = g_steal_pointer(&batch->items);

    for (unsigned i = 0; i < items->len; i++) {
        Item *item = &g_array_index(items, Item, i);

        if (item->deleted)
            db_delete(batch->disk->worker->db, DB_TRASH, item->key);
        proto_free_Tracker__Trash(item->trash);
        g_clear_pointer(&item->overlay, overlay_unref);
    }
    advance(batch->disk->worker->janitor);
}

static void start_batch(Worker *worker, Batch *batch)
{
    g_autoptr(GArray) items = g_array_new(false, false, sizeof(Item));

    for (DbKey key = batch->cursor;
         items->len < BATCH_SIZE && db_next(db_get_batch(worker->db), DB_TRASH, &key);) {
        g_autoptr(Tracker__Trash) trash = db_get(db_get_batch(worker->db), DB_TRASH, key);
        Disk *disk = disks_find(worker->disks, trash->disk);
        Item item = {.key = key};

        batch->cursor = key;
        if (disk == NULL)
            db_delete(worker->db, DB_TRASH, key);
        if (disk != batch->disk)
            continue;
        if (trash->resource == NULL)
            contents_drop(worker->contents, trash->content_id);
        else if (trash->resource->writable)
            item.overlay = overlays_take(worker->overlays, trash, disk);
        item.trash = g_steal_pointer(&trash);
        g_array_append_val(items, item);
    }
    if (items->len > 0) {
        batch->items = g_steal_pointer(&items);
        disk_submit(batch->disk, PRIORITY_BACKGROUND, delete_batch, on_batch_deleted, batch);
    }
}

/* Nothing is deleted while a removal is uncommitted, or a crash could bring back a record without its bytes.
 */
static void advance(Janitor *janitor)
{
    bool busy = janitor->committing;

    for (unsigned i = 0; !janitor->committing && i < disks_get_count(janitor->worker->disks); i++) {
        Batch *batch = &janitor->batches[i];

        if (!disk_is_readable(batch->disk))
            continue;
        if (batch->items == NULL)
            start_batch(janitor->worker, batch);
        busy |= batch->items != NULL;
    }
    if (busy)
        return;
    g_autoptr(GArray) waiters = janitor->waiters;

    janitor->waiters = g_array_new(false, false, sizeof(Waiter));
    for (unsigned i = 0; i < waiters->len; i++)
        g_array_index(waiters, Waiter, i).done(g_array_index(waiters, Waiter, i).data);
}

static void on_committed(void *data)
{
    Janitor *janitor = data;

    /* An earlier waiter of this commit may have removed more. */
    db_commit(janitor->worker->db);
    janitor->committing = false;
    for (unsigned i = 0; i < disks_get_count(janitor->worker->disks); i++)
        janitor->batches[i].cursor = db_key(0);
    advance(janitor);
}

void janitor_await(Janitor *janitor, void (*done)(void *data), void *data)
{
    Waiter waiter = {done, data};

    if (done != NULL)
        g_array_append_val(janitor->waiters, waiter);
    if (!janitor->committing)
        db_commit_soon(janitor->worker->db, on_committed, janitor);
    janitor->committing = true;
}

typedef struct {
    Disk *disk;
    GArray *ids;
} Sweep;

static void find_orphans(void *data)
{
    Sweep *sweep = data;
    g_autoptr(GArray) ids = blob_list(sweep->disk);
    g_autoptr(DbView) view = db_view_new(sweep->disk->worker->db);

    for (unsigned i = 0; i < ids->len; i++) {
        uint64_t id = g_array_index(ids, uint64_t, i);
        g_autoptr(Tracker__Content) record = db_get(view, DB_CONTENTS, db_key(id));
        const Disk *home = record == NULL ? NULL : disks_find(sweep->disk->worker->disks, record->disk);

        /* The id of a download that was never committed can go to one on another disk. */
        if (record == NULL)
            g_array_append_val(sweep->ids, id);
        else if (home != NULL && home != sweep->disk)
            blob_remove(sweep->disk, id, NULL);
    }
}

static void on_orphans_found(void *data)
{
    g_autofree Sweep *sweep = data;
    g_autoptr(GArray) ids = sweep->ids;
    Worker *worker = sweep->disk->worker;
    Tracker__Meta *meta = db_get_meta(worker->db);

    for (unsigned i = 0; i < ids->len; i++) {
        uint64_t id = g_array_index(ids, uint64_t, i);
        g_autoptr(Tracker__Content) record = db_get(db_get_batch(worker->db), DB_CONTENTS, db_key(id));

        if (record != NULL || tracker_find(worker->tracker, id) != NULL)
            continue;
        /* The id may be of a download that was never committed, and must not be given out now. */
        meta->next_id = MAX(meta->next_id, id + 1);
        records_trash_content(worker->db, id, sweep->disk->path);
    }
    janitor_await(worker->janitor, NULL, NULL);
}

void janitor_start(Janitor *janitor)
{
    Worker *worker = janitor->worker;
    bool is_new = db_count(db_get_batch(worker->db), DB_SCOPES) == 0;

    for (unsigned i = 0; i < disks_get_count(worker->disks); i++) {
        Disk *disk = disks_get(worker->disks, i);
        g_autoptr(GError) error = NULL;

        if (!disk_is_readable(disk))
            continue;
        /* Overlays of a lost tracker must not be taken for those of new resources with their ids. */
        if (is_new && !grant_reset_disk(worker->grant, i, &error))
            disk_fail(disk, error->message);

        Sweep *sweep = g_new(Sweep, 1);

        *sweep = (Sweep){disk, g_array_new(false, false, sizeof(uint64_t))};
        disk_submit(disk, PRIORITY_BACKGROUND, find_orphans, on_orphans_found, sweep);
    }
}
