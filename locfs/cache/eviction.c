#include "locfs/cache/eviction.h"
#include "locfs/cache/holders.h"
#include "locfs/cache/janitor.h"
#include "locfs/cache/scopes.h"

enum {
    /* After a clean-up, the next waits this many times as long as it took. */
    CLEANING_PAUSE = 10
};

void eviction_remove(Worker *worker, const Tracker__Resource *resource)
{
    g_autofree char *path = scopes_get_path(worker->scopes, resource);

    records_remove_resource(worker->db, resource->id, path);
    janitor_await(worker->janitor, NULL, NULL);
}

void eviction_remove_all(Worker *worker, const GPtrArray *resources)
{
    for (unsigned i = 0; i < resources->len; i++)
        eviction_remove(worker, resources->pdata[i]);
    worker->counters.evictions += resources->len;
}

/* What dropping one reference to a content would free. `shared` has the records of those met before, with the
 * references that are left. */
static uint64_t count_freed(DbView *view, GHashTable *shared, uint64_t content_id)
{
    g_autoptr(GArray) ids = g_array_append_val(g_array_new(false, false, sizeof content_id), content_id);
    uint64_t freed = 0;

    for (unsigned i = 0; i < ids->len; i++) {
        uint64_t id = g_array_index(ids, uint64_t, i);
        Tracker__Content *known = g_hash_table_lookup(shared, &id);
        g_autoptr(Tracker__Content) fresh = known != NULL ? NULL : db_get(view, DB_CONTENTS, db_key(id));
        Tracker__Content *content = known != NULL ? known : fresh;

        if (content != NULL && --content->references == 0) {
            freed += content->stored_bytes;
            g_array_append_vals(ids, content->lender_ids, (unsigned)content->n_lender_ids);
        } else if (fresh != NULL) {
            g_hash_table_insert(shared, &content->id, g_steal_pointer(&fresh));
        }
    }
    return freed;
}

GPtrArray *eviction_choose(Worker *worker, EvictionFilter filter, const void *data, uint64_t bytes,
                           uint64_t *freed_bytes)
{
    GPtrArray *chosen = g_ptr_array_new_with_free_func((GDestroyNotify)proto_free_Tracker__Resource);
    g_autoptr(GHashTable) shared =
        g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, (GDestroyNotify)proto_free_Tracker__Content);
    DbView *batch = db_get_batch(worker->db);
    bool allowed = holders_are_known(worker->holders);
    uint64_t freed = 0;

    /* Retired resources come first, and go whatever the size. */
    for (DbKey key = db_key(0);
         allowed && db_next(batch, DB_LRU, &key) && (freed < bytes || db_key_get(&key, 0) == 0);) {
        uint64_t id = db_key_get(&key, 1);
        g_autoptr(Tracker__Resource) resource =
            tracker_find(worker->tracker, id) != NULL ? NULL : db_get(batch, DB_RESOURCES, db_key(id));

        if (resource == NULL || (resource->pinned && !resource->retired) || !filter(resource, data))
            continue;
        freed += resource->written_bytes + count_freed(batch, shared, resource->content_id);
        g_ptr_array_add(chosen, g_steal_pointer(&resource));
    }
    if (freed_bytes != NULL)
        *freed_bytes = freed;
    return chosen;
}

/* A running application keeps its resources, with what it wrote into them. */
static bool is_dispensable(const Tracker__Resource *resource, const void *data)
{
    const Disk *disk = data;

    return (resource->visibility != LOCFS__VISIBILITY__APPLICATION || resource->retired) &&
           (disk == NULL || g_str_equal(resource->disk, disk->path));
}

uint64_t eviction_get_excess(Worker *worker, uint64_t target_bytes)
{
    uint64_t stored_bytes = db_get_meta(worker->db)->stored_bytes;

    return stored_bytes - MIN(stored_bytes, target_bytes);
}

void eviction_clean(Worker *worker)
{
    uint64_t excess = eviction_get_excess(worker, (uint64_t)worker->settings.target_bytes);
    g_autoptr(GPtrArray) chosen = eviction_choose(worker, is_dispensable, NULL, excess, NULL);

    eviction_remove_all(worker, chosen);
}

static gboolean clean_after_pause(void *data)
{
    Worker *worker = data;

    worker->cleaning.timer = 0;
    eviction_clean_soon(worker);
    return G_SOURCE_REMOVE;
}

void eviction_clean_soon(Worker *worker)
{
    int64_t now_us = g_get_monotonic_time(), wait_ms = (worker->cleaning.next_us - now_us) / 1000;

    if (wait_ms <= 0) {
        eviction_clean(worker);
        worker->cleaning.next_us =
            MAX(now_us, worker->cleaning.next_us) + (1 + CLEANING_PAUSE) * (g_get_monotonic_time() - now_us);
    } else if (worker->cleaning.timer == 0) {
        worker->cleaning.timer = g_timeout_add((guint)wait_ms, clean_after_pause, worker);
    }
}

bool eviction_make_room(Worker *worker, const Disk *disk, uint64_t bytes, bool all_or_nothing)
{
    uint64_t freed = 0;
    g_autoptr(GPtrArray) chosen = eviction_choose(worker, is_dispensable, disk, bytes, &freed);

    if (all_or_nothing && freed < bytes)
        return false;
    eviction_remove_all(worker, chosen);
    return chosen->len > 0;
}

bool eviction_clear_scope(Worker *worker, uint64_t scope_id)
{
    bool found = false;

    for (DbKey key = db_key(scope_id);
         db_next(db_get_batch(worker->db), DB_MEMBERS, &key) && db_key_get(&key, 0) == scope_id;) {
        uint64_t id = db_key_get(&key, 1);
        g_autoptr(Tracker__Resource) resource = db_get(db_get_batch(worker->db), DB_RESOURCES, db_key(id));

        if (tracker_find(worker->tracker, id) == NULL)
            eviction_remove(worker, resource);
        else
            tracker_fail(tracker_find(worker->tracker, id), "the application has ended");
        found = true;
    }
    return found;
}

/* Also tries again what could not be deleted before. */
static gboolean clean_periodically(void *data)
{
    Worker *worker = data;
    g_autoptr(GPtrArray) applications = scopes_list_applications(worker->scopes);

    for (unsigned i = 0; i < applications->len; i++) {
        Scope *application = applications->pdata[i];

        if (application->closed)
            scope_close(application, NULL, NULL);
    }
    eviction_clean(worker);
    janitor_await(worker->janitor, NULL, NULL);
    return G_SOURCE_CONTINUE;
}

void eviction_start(Worker *worker)
{
    g_timeout_add((guint)MIN(worker->settings.cleanup_interval_ms, INT_MAX), clean_periodically, worker);
}
