#include "nmd/web/site.h"
#include <string.h>

enum {
    MAX_APPLICATIONS = 5000,
    MAX_CONTAINERS = 50,
    MAX_FETCHES = 8,
    MAX_DIAGNOSTICS = 1000,
};

struct NmHistory {
    int64_t keep_us;
    GQueue applications;
    GQueue containers; /* of JSON text, which is a tenth of the size of its tree */
};

NmHistory *nm_history_new(int64_t keep_s)
{
    NmHistory *history = g_new0(NmHistory, 1);

    history->keep_us = keep_s * G_USEC_PER_SEC;
    return history;
}

static void free_application(void *data)
{
    NmPastApplication *past = data;

    g_free(past->id);
    g_free(past->user);
    g_free(past->view_acl);
    g_free(past);
}

void nm_history_free(NmHistory *history)
{
    g_queue_clear_full(&history->applications, free_application);
    g_queue_clear_full(&history->containers, free);
    g_free(history);
}

const GQueue *nm_history_get_applications(NmHistory *history)
{
    const NmPastApplication *oldest = NULL;

    while ((oldest = g_queue_peek_head(&history->applications)) != NULL &&
           (history->applications.length > MAX_APPLICATIONS || oldest->expires_us <= g_get_monotonic_time()))
        free_application(g_queue_pop_head(&history->applications));
    return &history->applications;
}

void nm_history_add_application(NmHistory *history, const NmApplication *application)
{
    NmPastApplication *past = g_new(NmPastApplication, 1);

    *past = (NmPastApplication){.id = g_strdup(application->id),
                                .user = g_strdup(application->user),
                                .view_acl = g_strdup(application->record->view_acl),
                                .expires_us = g_get_monotonic_time() + history->keep_us};
    g_queue_push_tail(&history->applications, past);
    nm_history_get_applications(history);
}

const NmPastApplication *nm_history_find_application(NmHistory *history, const char *id)
{
    for (const GList *link = nm_history_get_applications(history)->tail; link != NULL; link = link->prev) {
        const NmPastApplication *past = link->data;
        if (strcmp(past->id, id) == 0)
            return past;
    }
    return NULL;
}

json_t *nm_json_url(const char *url)
{
    g_autoptr(GString) shown = g_string_new_len(url, (gssize)strcspn(url, "?"));
    const char *slashes = strstr(shown->str, "://"), *authority = slashes != NULL ? slashes + 3 : "";
    const char *at = g_strrstr_len(authority, (gssize)strcspn(authority, "/"), "@");

    if (at != NULL)
        g_string_erase(shown, authority - shown->str, at + 1 - authority);
    return nm_json_text(shown->str);
}

static uint64_t get_delay_us(const NmFetch *fetch)
{
    int64_t ready_ms = fetch->ready_ms != 0 ? fetch->ready_ms : g_get_real_time() / 1000;

    return (uint64_t)MAX(ready_ms - fetch->requested_ms, 0) * 1000 + fetch->blocked_us;
}

/* The fetches that delayed the container most, in that order. */
static json_t *describe_fetches(const NmContainer *container)
{
    const NmFetch *slowest[MAX_FETCHES + 1];
    json_t *rows = json_array();
    size_t count = 0;

    for (unsigned i = 0; i < container->fetches->len; i++) {
        const NmFetch *fetch = container->fetches->pdata[i];
        size_t place = count;
        for (; place > 0 && get_delay_us(slowest[place - 1]) < get_delay_us(fetch); place--)
            slowest[place] = slowest[place - 1];
        slowest[place] = fetch;
        count = MIN(count + 1, (size_t)MAX_FETCHES);
    }
    for (size_t i = 0; i < count; i++) {
        const NmFetch *fetch = slowest[i];
        json_array_append_new(
            rows, json_pack("{so so sb sb sb sI sI sI}", "link", nm_json_text(fetch->link->name), "url",
                            nm_json_url(fetch->link->spec->url), "cached", fetch->cached, "pending",
                            fetch->state == NM_FETCH_PENDING, "failed", fetch->state == NM_FETCH_FAILED,
                            "requested_ms", (json_int_t)fetch->requested_ms, "ready_ms",
                            (json_int_t)fetch->ready_ms, "blocked_us", (json_int_t)fetch->blocked_us));
    }
    return rows;
}

static json_t *describe(const NmContainer *container)
{
    const NmTimeline *times = &container->timeline;
    const GString *diagnostics = container->diagnostics;
    json_t *row = json_pack(
        "{ss so so ss si sb sI sI sI sI sI}", "id", container->id, "user", nm_json_text(container->user),
        "acl", nm_json_text(container->application->record->view_acl), "state",
        nm_container_get_state_name(container), "exit_status", container->exit_status, "killed",
        container->killed, "requested_ms", (json_int_t)times->requested_ms, "localized_ms",
        (json_int_t)times->localized_ms, "launched_ms", (json_int_t)times->launched_ms, "ended_ms",
        (json_int_t)times->ended_ms, "blocked_us", (json_int_t)container->blocked_us);

    json_object_set_new(
        row, "diagnostics",
        nm_json_text(diagnostics->str + diagnostics->len - MIN(diagnostics->len, (size_t)MAX_DIAGNOSTICS)));
    json_object_set_new(
        row, "held_up_by",
        nm_json_text(container->held_up_by != NULL ? container->held_up_by->link->name : NULL));
    json_object_set_new(row, "n_fetches", json_integer(container->fetches->len));
    json_object_set_new(row, "fetches", describe_fetches(container));
    return row;
}

void nm_history_add_container(NmHistory *history, const NmContainer *container)
{
    g_autoptr(json_t) row = describe(container);

    g_queue_push_tail(&history->containers, json_dumps(row, JSON_COMPACT));
    if (history->containers.length > MAX_CONTAINERS)
        free(g_queue_pop_head(&history->containers));
}

json_t *nm_history_list_containers(const NmHistory *history, const NmNode *node)
{
    g_autoptr(GPtrArray) containers = nm_node_list_containers(node);
    json_t *rows = json_array();

    for (const GList *link = history->containers.head; link != NULL; link = link->next)
        json_array_append_new(rows, json_loads(link->data, 0, NULL));
    for (unsigned i = 0; i < containers->len; i++) {
        const NmContainer *container = containers->pdata[i];
        if (container->state != NM_STATE_DONE)
            json_array_append_new(rows, describe(container));
    }
    return rows;
}
