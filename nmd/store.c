#include "nmd/store.h"
#include "common/pool.h"
#include "nmd/database.h"

enum {
    MAX_THREADS = 2, /* for a commit and a snapshot */
    RETRY_MS = 1000,
    SNAPSHOT_MS = 5000,
};

typedef struct {
    NmStoreDone done;
    void *data;
} Waiter;

/* Changes that are committed together. */
typedef struct {
    GHashTable *changes;
    GArray *waiters;
    GError *error;
} Batch;

struct NmStore {
    NmDatabase *database;
    Pool *pool; /* its own, since jobs on a hung disk can take every thread of the node's */
    NmStoreDone on_health;
    void *data;
    Batch *open, *committing;
    guint commit_source, snapshot_source;
    bool failing, snapshot_is_stale, snapshot_is_running;
};

static Batch *batch_new(void)
{
    Batch *batch = g_new0(Batch, 1);

    batch->changes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref);
    batch->waiters = g_array_new(false, false, sizeof(Waiter));
    return batch;
}

static void batch_free(Batch *batch)
{
    g_hash_table_unref(batch->changes);
    g_array_unref(batch->waiters);
    g_clear_error(&batch->error);
    g_free(batch);
}

NmStore *nm_store_new(NmDatabase *database, NmStoreDone on_health, void *data)
{
    NmStore *store = g_new(NmStore, 1);

    *store = (NmStore){database, pool_new(MAX_THREADS), on_health, data, .open = batch_new()};
    return store;
}

bool nm_store_is_enabled(const NmStore *store)
{
    return store->database != NULL;
}

static void write_snapshot(void *data)
{
    NmStore *store = data;
    g_autoptr(GError) error = NULL;

    if (!nm_database_snapshot(store->database, &error))
        g_warning("%s", error->message);
}

static void schedule_snapshot(NmStore *store);

static void on_snapshot_written(void *data)
{
    NmStore *store = data;

    store->snapshot_is_running = false;
    schedule_snapshot(store);
}

static gboolean start_snapshot(void *data)
{
    NmStore *store = data;

    store->snapshot_source = 0;
    store->snapshot_is_stale = false;
    store->snapshot_is_running = true;
    pool_submit(store->pool, "snapshot", 1, 0, write_snapshot, on_snapshot_written, store);
    return G_SOURCE_REMOVE;
}

static void schedule_snapshot(NmStore *store)
{
    if (store->snapshot_is_stale && !store->snapshot_is_running && store->snapshot_source == 0)
        store->snapshot_source = g_timeout_add(SNAPSHOT_MS, start_snapshot, store);
}

static void commit(void *data)
{
    NmStore *store = data;

    nm_database_commit(store->database, store->committing->changes, &store->committing->error);
}

static gboolean keep_unless_superseded(void *key, void *value, void *data)
{
    GHashTable *newer = data;

    return !g_hash_table_contains(newer, key) && g_hash_table_insert(newer, key, value);
}

static void schedule_commit(NmStore *store);

static void on_committed(void *data)
{
    NmStore *store = data;
    Batch *batch = store->committing;

    if (batch->error != NULL || store->failing)
        store->on_health(batch->error, store->data);
    store->failing = batch->error != NULL;
    if (store->failing)
        g_hash_table_foreach_steal(batch->changes, keep_unless_superseded, store->open->changes);
    else if (g_hash_table_size(batch->changes) > 0)
        store->snapshot_is_stale = true;
    for (unsigned i = 0; i < batch->waiters->len; i++) {
        const Waiter *waiter = &g_array_index(batch->waiters, Waiter, i);

        waiter->done(batch->error, waiter->data);
    }
    g_clear_pointer(&store->committing, batch_free);
    schedule_commit(store);
    schedule_snapshot(store);
}

static gboolean start_commit(void *data)
{
    NmStore *store = data;

    store->commit_source = 0;
    store->committing = store->open;
    store->open = batch_new();
    if (g_hash_table_size(store->committing->changes) == 0)
        on_committed(store);
    else
        pool_submit(store->pool, "commit", 1, G_PRIORITY_HIGH, commit, on_committed, store);
    return G_SOURCE_REMOVE;
}

static void schedule_commit(NmStore *store)
{
    bool has_work = g_hash_table_size(store->open->changes) > 0 || store->open->waiters->len > 0;

    if (has_work && store->committing == NULL && store->commit_source == 0)
        store->commit_source = g_timeout_add(store->failing ? RETRY_MS : 0, start_commit, store);
}

static void change(NmStore *store, const char *key, GBytes *value)
{
    g_hash_table_insert(store->open->changes, g_strdup(key), value);
    schedule_commit(store);
}

void nm_store_put(NmStore *store, const char *key, const void *value, size_t size)
{
    if (store->database != NULL)
        change(store, key, g_bytes_new(value, size));
}

void nm_store_delete(NmStore *store, const char *key)
{
    if (store->database != NULL)
        change(store, key, NULL);
}

void nm_store_flush(NmStore *store, NmStoreDone done, void *data)
{
    Waiter waiter = {done, data};

    g_array_append_val(store->open->waiters, waiter);
    schedule_commit(store);
}

void nm_store_foreach(NmStore *store, const char *prefix, NmStoreVisit visit, void *data)
{
    if (store->database != NULL)
        nm_database_foreach(store->database, prefix, visit, data);
}

static void commit_what_is_left(NmStore *store)
{
    g_autoptr(GError) error = NULL;

    if (store->committing != NULL)
        g_hash_table_foreach_steal(store->committing->changes, keep_unless_superseded, store->open->changes);
    if (!nm_database_commit(store->database, store->open->changes, &error))
        g_warning("%s", error->message);
    else if (store->snapshot_is_stale || g_hash_table_size(store->open->changes) > 0)
        write_snapshot(store);
}

void nm_store_free(NmStore *store)
{
    pool_free(store->pool);
    if (store->database != NULL)
        commit_what_is_left(store);
    g_clear_handle_id(&store->commit_source, g_source_remove);
    g_clear_handle_id(&store->snapshot_source, g_source_remove);
    g_clear_pointer(&store->committing, batch_free);
    g_clear_pointer(&store->database, nm_database_close);
    batch_free(store->open);
    g_free(store);
}
