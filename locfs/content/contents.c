#include "locfs/content/contents.h"
#include "locfs/content/fetch.h"
#include "locfs/content/upkeep.h"

struct Contents {
    Worker *worker;
    void (*on_breakage)(Content *content, const GError *cause);
    GMutex lock;
    GHashTable *loaded; /* &id -> Content */
    uint64_t n_removals;
};

typedef struct {
    Content *content;
    GError *cause;
} Breakage;

Contents *contents_new(Worker *worker, void (*on_breakage)(Content *content, const GError *cause))
{
    Contents *contents = g_new0(Contents, 1);

    contents->worker = worker;
    contents->on_breakage = on_breakage;
    g_mutex_init(&contents->lock);
    contents->loaded = g_hash_table_new(g_int64_hash, g_int64_equal);
    return contents;
}

Content *contents_peek(Contents *contents, uint64_t id)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&contents->lock);
    Content *content = g_hash_table_lookup(contents->loaded, &id);

    return content == NULL ? NULL : content_ref(content);
}

static void insert(Contents *contents, Content *content)
{
    g_hash_table_insert(contents->loaded, &content->id, content_ref(content));
    upkeep_wake(contents->worker->upkeep);
}

/* Loads without the lock, since a large index takes a while. What was loaded is out of date if any content
 * left memory meanwhile. */
Content *contents_get(Contents *contents, uint64_t id)
{
    g_autoptr(Content) loaded = NULL;

    for (uint64_t n_removals = 0;;) {
        g_mutex_lock(&contents->lock);
        Content *content = g_hash_table_lookup(contents->loaded, &id);

        if (content == NULL && loaded != NULL && n_removals == contents->n_removals)
            insert(contents, content = loaded);
        if (content != NULL)
            content_ref(content)->used_us = g_get_monotonic_time();
        n_removals = contents->n_removals;
        g_mutex_unlock(&contents->lock);
        if (content != NULL)
            return content;

        g_autoptr(DbView) view = db_view_new(contents->worker->db);

        g_clear_pointer(&loaded, content_unref);
        loaded = content_load(contents->worker, view, id);
        if (loaded == NULL)
            return NULL;
    }
}

static int compare_ids(const void *a, const void *b)
{
    return tracker_compare_ids(&(*(Content *const *)a)->id, &(*(Content *const *)b)->id);
}

GPtrArray *contents_list(Contents *contents)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&contents->lock);
    GPtrArray *all = g_ptr_array_new_with_free_func((GDestroyNotify)content_unref);
    GHashTableIter loaded;
    void *content;

    g_hash_table_iter_init(&loaded, contents->loaded);
    while (g_hash_table_iter_next(&loaded, NULL, &content))
        g_ptr_array_add(all, content_ref(content));
    g_ptr_array_sort(all, compare_ids);
    return all;
}

void contents_add(Contents *contents, Content *content)
{
    content_save(content, true);

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&contents->lock);

    insert(contents, content);
}

void contents_unload_if_unused(Contents *contents, Content *content)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&contents->lock);

    if (content->references == 2 && !content->unsaved &&
        g_hash_table_remove(contents->loaded, &content->id)) {
        contents->n_removals++;
        content_unref(content);
    }
}

void contents_drop(Contents *contents, uint64_t id)
{
    g_mutex_lock(&contents->lock);
    g_autoptr(Content) content = g_hash_table_lookup(contents->loaded, &id);

    g_hash_table_remove(contents->loaded, &id);
    contents->n_removals++;
    g_mutex_unlock(&contents->lock);
    if (content != NULL) {
        fetch_give_up(content);
        cancel_trigger(content->cancel);
    }
}

static gboolean deliver_breakage(void *data)
{
    g_autofree Breakage *breakage = data;
    g_autoptr(Content) content = breakage->content;
    g_autoptr(GError) cause = breakage->cause;

    g_mutex_lock(&content->lock);
    bool was_retried = content->health == CONTENT_GOOD;

    g_mutex_unlock(&content->lock);
    if (!was_retried)
        content->worker->contents->on_breakage(content, cause);
    return G_SOURCE_REMOVE;
}

void contents_report_breakage(Content *content, const GError *cause)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);

    if (content->health != CONTENT_GOOD)
        return;
    Breakage *breakage = g_new(Breakage, 1);

    content->health = CONTENT_BREAKING;
    g_free(content->failure);
    content->failure = g_strdup(cause->message);
    *breakage = (Breakage){content_ref(content), g_error_copy(cause)};
    g_idle_add_full(G_PRIORITY_DEFAULT, deliver_breakage, breakage, NULL);
}

unsigned contents_get_count(Contents *contents)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&contents->lock);

    return g_hash_table_size(contents->loaded);
}
