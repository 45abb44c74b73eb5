#include "nmd/yarn/departed.h"
#include <string.h>

#define PREFIX "yarn/departed/"

enum {
    SWEEP_INTERVAL_S = 30
};

/* One allocation for each, since a busy node has tens of thousands. */
typedef struct {
    uint32_t until_s;
    char id[];
} Entry;

struct NmDeparted {
    NmStore *store;
    GHashTable *ids; /* the set of Entry.id */
    guint sweeper;
};

static Entry *entry_of(void *id)
{
    return (Entry *)((char *)id - offsetof(Entry, id));
}

static void free_entry(void *id)
{
    g_free(entry_of(id));
}

static void insert(NmDeparted *departed, const char *id, int64_t until_ms)
{
    size_t size = strlen(id) + 1;
    Entry *entry = g_malloc(sizeof *entry + size);

    entry->until_s = (uint32_t)CLAMP(until_ms / 1000, 0, UINT32_MAX);
    memcpy(entry->id, id, size);
    g_hash_table_add(departed->ids, entry->id);
}

static void load(const char *key, const void *value, size_t size, void *data)
{
    int64_t until_ms = 0;

    memcpy(&until_ms, value, MIN(size, sizeof until_ms));
    insert(data, key + strlen(PREFIX), until_ms);
}

static gboolean drop_if_expired(void *id, void *, void *data)
{
    NmDeparted *departed = data;

    if (entry_of(id)->until_s >= g_get_real_time() / G_USEC_PER_SEC)
        return false;
    g_autofree char *key = g_strconcat(PREFIX, id, NULL);
    nm_store_delete(departed->store, key);
    return true;
}

static gboolean sweep(void *data)
{
    NmDeparted *departed = data;

    g_hash_table_foreach_remove(departed->ids, drop_if_expired, departed);
    return G_SOURCE_CONTINUE;
}

NmDeparted *nm_departed_new(NmStore *store)
{
    NmDeparted *departed = g_new0(NmDeparted, 1);

    departed->store = store;
    departed->ids = g_hash_table_new_full(g_str_hash, g_str_equal, free_entry, NULL);
    departed->sweeper = g_timeout_add_seconds(SWEEP_INTERVAL_S, sweep, departed);
    nm_store_foreach(store, PREFIX, load, departed);
    return departed;
}

void nm_departed_free(NmDeparted *departed)
{
    g_source_remove(departed->sweeper);
    g_hash_table_unref(departed->ids);
    g_free(departed);
}

void nm_departed_add(NmDeparted *departed, const char *id, int64_t until_ms)
{
    g_autofree char *key = g_strconcat(PREFIX, id, NULL);

    insert(departed, id, until_ms);
    nm_store_put(departed->store, key, &until_ms, sizeof until_ms);
}

bool nm_departed_contains(const NmDeparted *departed, const char *id)
{
    return g_hash_table_contains(departed->ids, id);
}
