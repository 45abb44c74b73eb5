#include "proto/ipc/idle.h"

enum {
    MAX_IDLE = 64
};

typedef struct {
    char *key;
    void *connection;
    int64_t expires_us;
} Entry;

struct IdleSet {
    int64_t lifetime_us;
    GDestroyNotify close;
    GMutex lock;
    GCond wake;
    GQueue entries; /* newest first */
    GThread *reaper;
    bool reaping, stopping;
};

IdleSet *idle_set_new(int lifetime_ms, GDestroyNotify close)
{
    IdleSet *set = g_new0(IdleSet, 1);

    set->lifetime_us = (int64_t)lifetime_ms * 1000;
    set->close = close;
    g_mutex_init(&set->lock);
    g_cond_init(&set->wake);
    return set;
}

static void *unwrap_entry(Entry *entry)
{
    void *connection = entry->connection;

    g_free(entry->key);
    g_free(entry);
    return connection;
}

static void close_oldest(IdleSet *set)
{
    set->close(unwrap_entry(g_queue_pop_tail(&set->entries)));
}

static void *reap(void *data)
{
    IdleSet *set = data;

    g_mutex_lock(&set->lock);
    while (set->entries.length > 0 && !set->stopping) {
        int64_t expires_us = ((const Entry *)g_queue_peek_tail(&set->entries))->expires_us;

        if (g_get_monotonic_time() >= expires_us)
            close_oldest(set);
        else
            g_cond_wait_until(&set->wake, &set->lock, expires_us);
    }
    set->reaping = false;
    g_mutex_unlock(&set->lock);
    return NULL;
}

void idle_set_free(IdleSet *set)
{
    if (set == NULL)
        return;
    g_mutex_lock(&set->lock);
    set->stopping = true;
    g_cond_signal(&set->wake);
    g_mutex_unlock(&set->lock);
    if (set->reaper != NULL)
        g_thread_join(set->reaper);
    while (set->entries.length > 0)
        close_oldest(set);
    g_cond_clear(&set->wake);
    g_mutex_clear(&set->lock);
    g_free(set);
}

void idle_set_put(IdleSet *set, const char *key, void *connection)
{
    Entry *entry = g_new(Entry, 1);

    *entry = (Entry){g_strdup(key), connection, g_get_monotonic_time() + set->lifetime_us};
    g_mutex_lock(&set->lock);
    g_queue_push_head(&set->entries, entry);
    if (set->entries.length > MAX_IDLE)
        close_oldest(set);
    if (!set->reaping) {
        if (set->reaper != NULL)
            g_thread_join(set->reaper);
        /* If no thread can be had, the next call tries again. */
        set->reaper = g_thread_try_new("idle", reap, set, NULL);
        set->reaping = set->reaper != NULL;
    }
    g_mutex_unlock(&set->lock);
}

void *idle_set_take(IdleSet *set, const char *key)
{
    void *connection = NULL;

    g_mutex_lock(&set->lock);
    for (GList *link = set->entries.head; link != NULL; link = link->next) {
        if (g_str_equal(((const Entry *)link->data)->key, key)) {
            connection = unwrap_entry(link->data);
            g_queue_delete_link(&set->entries, link);
            break;
        }
    }
    g_mutex_unlock(&set->lock);
    return connection;
}
