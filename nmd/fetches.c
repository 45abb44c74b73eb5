/* A container's links, and the resources that it waits for. */
#include "nmd/as_user.h"
#include "nmd/core.h"
#include "nmd/launch/links.h"

void nm_fetch_free(void *data)
{
    NmFetch *fetch = data;

    nm_message_free(fetch->link);
    g_free(fetch->error);
    g_free(fetch->path);
    g_free(fetch);
}

static NmFetch *fetch_at(const NmContainer *container, unsigned position)
{
    return container->fetches->pdata[position];
}

static int compare_index(const void *index, const void *element)
{
    unsigned a = *(const unsigned *)index, b = (*(NmFetch *const *)element)->index;

    return (a > b) - (a < b);
}

/* NULL for one that has been dropped. */
static NmFetch *find(const NmContainer *container, unsigned index)
{
    NmFetch **found = container->fetches->len == 0
                          ? NULL
                          : bsearch(&index, container->fetches->pdata, container->fetches->len,
                                    sizeof(void *), compare_index);

    return found != NULL ? *found : NULL;
}

static void drop_where(NmContainer *container, bool (*is_dropped)(const NmFetch *fetch, const void *data),
                       const void *data)
{
    GPtrArray *fetches = container->fetches;
    unsigned n_kept = 0;

    for (unsigned i = 0; i < fetches->len; i++) {
        NmFetch *fetch = fetches->pdata[i];

        if (!is_dropped(fetch, data)) {
            fetches->pdata[i] = fetches->pdata[n_kept];
            fetches->pdata[n_kept++] = fetch;
        }
    }
    g_ptr_array_set_size(fetches, (int)n_kept);
}

static bool is_newer(const NmFetch *fetch, const void *generation)
{
    return fetch->generation > *(const unsigned *)generation;
}

void nm_fetches_drop_newer(NmContainer *container, unsigned generation)
{
    drop_where(container, is_newer, &generation);
}

static bool is_tried_again(const NmFetch *fetch, const void *names)
{
    return fetch->state == NM_FETCH_FAILED && g_hash_table_contains((GHashTable *)names, fetch->link->name);
}

unsigned nm_fetches_add(NmContainer *container, Nmd__Link *const *links, size_t n_links, unsigned generation)
{
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    int64_t now_ms = nm_now_ms();

    for (size_t i = 0; i < n_links; i++) {
        NmFetch *fetch = g_new(NmFetch, 1);

        *fetch = (NmFetch){.link = proto_copy(&links[i]->base),
                           .requested_ms = now_ms,
                           .index = container->priv->next_index++,
                           .generation = generation};
        fetch->link->spec->has_held_id = false;
        g_ptr_array_add(container->fetches, fetch);
        g_hash_table_add(names, fetch->link->name);
    }
    drop_where(container, is_tried_again, names);
    return container->fetches->len - (unsigned)n_links;
}

GPtrArray *nm_fetches_get_linked(const NmContainer *container)
{
    g_autoptr(GHashTable) positions = g_hash_table_new(g_str_hash, g_str_equal);
    GPtrArray *linked = g_ptr_array_new();

    for (unsigned i = 0; i < container->fetches->len; i++) {
        NmFetch *fetch = fetch_at(container, i);
        void *position = NULL;

        if (fetch->path == NULL || fetch->state == NM_FETCH_FAILED ||
            fetch->generation > container->priv->generation)
            continue;
        if (!g_hash_table_lookup_extended(positions, fetch->link->name, NULL, &position)) {
            g_hash_table_insert(positions, fetch->link->name, GUINT_TO_POINTER(linked->len));
            g_ptr_array_add(linked, fetch);
        } else if (fetch->generation > ((NmFetch *)linked->pdata[GPOINTER_TO_UINT(position)])->generation) {
            linked->pdata[GPOINTER_TO_UINT(position)] = fetch;
        }
    }
    return linked;
}

static bool is_awaited(const NmContainer *container, const NmFetch *fetch)
{
    return container->state == NM_STATE_LOCALIZING ||
           (container->state == NM_STATE_REINITIALIZING && fetch->generation > container->priv->generation);
}

void nm_fetches_check(NmContainer *container)
{
    bool has_dirs = !container->application->priv->is_opening;

    if (container->priv->n_awaited == 0 && (container->state == NM_STATE_REINITIALIZING ||
                                            (container->state == NM_STATE_LOCALIZING && has_dirs)))
        nm_container_handle(container, NM_EVENT_LOCALIZED, NULL);
}

void nm_fetches_await(NmContainer *container)
{
    container->priv->n_awaited = 0;
    for (unsigned i = 0; i < container->fetches->len; i++) {
        const NmFetch *fetch = fetch_at(container, i);

        container->priv->n_awaited += fetch->state == NM_FETCH_PENDING && is_awaited(container, fetch);
    }
    nm_fetches_check(container);
}

static void settle(NmFetch *fetch, const char *error)
{
    fetch->state = error != NULL ? NM_FETCH_FAILED : NM_FETCH_READY;
    fetch->error = g_strdup(error);
    fetch->ready_ms = nm_now_ms();
}

static bool has_pending(const NmContainer *container)
{
    for (unsigned i = container->fetches->len; i > 0; i--) {
        if (fetch_at(container, i - 1)->state == NM_FETCH_PENDING)
            return true;
    }
    return false;
}

/* For a resource that was added to a running container, which goes on without it. */
static void settle_addition(NmContainer *container, NmFetch *fetch, const char *error)
{
    settle(fetch, error);
    if (error != NULL)
        nm_container_note(container, "%s failed for %s : %s", fetch->link->name, container->id, error);
    /* The record holds every link, and a restart simply asks again for those that it has as pending. */
    if (!has_pending(container))
        nm_records_save_container(container);
}

typedef struct {
    NmContainer *container;
    unsigned index;
    Account *account;
    char *work_dir, *name, *target;
    GError *error;
} Linking;

static bool link_as_user(void *data, GError **error)
{
    const Linking *linking = data;

    return nm_link_make(linking->work_dir, linking->name, linking->target, false, NULL, error);
}

static void make_link(void *data)
{
    Linking *linking = data;

    nm_as_user_run(linking->account, link_as_user, linking, &linking->error);
}

static void on_linked(void *data)
{
    g_autofree Linking *linking = data;
    NmFetch *fetch = find(linking->container, linking->index);

    if (fetch != NULL && linking->container->state != NM_STATE_DONE)
        settle_addition(linking->container, fetch, linking->error != NULL ? linking->error->message : NULL);
    nm_container_unref(linking->container);
    g_clear_error(&linking->error);
    g_free(linking->work_dir);
    g_free(linking->name);
    g_free(linking->target);
}

static void link_addition(NmContainer *container, const NmFetch *fetch)
{
    Linking *linking = g_new(Linking, 1);

    *linking = (Linking){nm_container_ref(container),     fetch->index,
                         container->application->account, g_strdup(container->work_dir),
                         g_strdup(fetch->link->name),     g_strdup(fetch->path)};
    pool_submit(nm_container_get_node(container)->pool, "links", 1, 0, make_link, on_linked, linking);
}

/* After a new connection, locfs answers again for what the container already has. */
static NmFetch *find_unanswered(const NmContainer *container, unsigned index)
{
    NmFetch *fetch = find(container, index);

    return fetch != NULL && fetch->state == NM_FETCH_PENDING && fetch->path == NULL &&
                   container->state != NM_STATE_DONE
               ? fetch
               : NULL;
}

void nm_fetches_on_localized(NmContainer *container, const Locfs__Localized *event)
{
    NmFetch *fetch = find_unanswered(container, event->index);

    if (fetch == NULL)
        return;
    fetch->resource_id = event->id;
    fetch->path = g_strdup(event->path);
    fetch->source_bytes = event->source_bytes;
    fetch->cached = event->cached;
    if (event->warning != NULL)
        nm_container_warn(container, event->warning);
    if (is_awaited(container, fetch)) {
        settle(fetch, NULL);
        if (container->state == NM_STATE_LOCALIZING)
            container->held_up_by = fetch;
        container->priv->n_awaited--;
        nm_fetches_check(container);
    } else if (fetch->generation == 0 && container->work_dir != NULL) {
        link_addition(container, fetch);
    }
}

void nm_fetches_on_failed(NmContainer *container, const Locfs__Failed *event)
{
    NmFetch *fetch = find_unanswered(container, event->index);

    if (fetch == NULL)
        return;
    if (is_awaited(container, fetch)) {
        settle(fetch, event->cause);
        nm_container_handle(container, NM_EVENT_RESOURCE_FAILED, event->cause);
    } else {
        settle_addition(container, fetch, event->cause);
    }
}

void nm_fetches_on_waited(NmContainer *container, const Locfs__Waited *event)
{
    container->blocked_us += event->blocked_us;
    for (unsigned i = 0; i < container->fetches->len; i++) {
        if (fetch_at(container, i)->path != NULL && fetch_at(container, i)->resource_id == event->id)
            fetch_at(container, i)->blocked_us += event->blocked_us;
    }
}
