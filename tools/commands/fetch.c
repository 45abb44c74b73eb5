#include "common/cancel.h"
#include "tools/choice.h"
#include "tools/commands/commands.h"
#include "tools/record.h"
#include "tools/text.h"
#include "tools/views.h"
#include "tools/wanted.h"
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

enum {
    PROGRESS_INTERVAL_MS = 100,
    BAR_WIDTH = 20
};

typedef struct {
    Session *session;
    char *holder;
    unsigned n_wanted, n_ended;
    GArray *ids;
    unsigned columns; /* of the terminal that shows progress, or 0 */
    int64_t started_us;
} Fetch;

static void erase_progress(const Fetch *fetch)
{
    if (fetch->columns > 0)
        fputs("\r\033[K", stderr);
}

static void take_event(Fetch *fetch, const Locfs__Message *message)
{
    if (message->event_case == LOCFS__MESSAGE__EVENT_LOCALIZED) {
        fetch->n_ended++;
        g_array_append_val(fetch->ids, message->localized->id);
        if (message->localized->warning != NULL) {
            erase_progress(fetch);
            text_warn("warning: %s", message->localized->warning);
        }
    } else if (message->event_case == LOCFS__MESSAGE__EVENT_FAILED) {
        fetch->n_ended++;
        fetch->session->exit_status = 1;
        erase_progress(fetch);
        text_warn("%s", message->failed->cause);
    }
}

static void draw_progress(const Fetch *fetch, uint64_t fetched, uint64_t total)
{
    g_autoptr(GString) line = g_string_new("[");
    g_autoptr(GString) out = g_string_new("\r");
    double share = total > 0 ? MIN(1, (double)fetched / (double)total) : 0;

    for (int i = 0; i < BAR_WIDTH; i++)
        g_string_append_c(line, i < (int)(share * BAR_WIDTH) ? '#' : '.');
    g_string_append_printf(line, "] %3d%%  ", (int)(share * 100));
    text_append_size(line, fetched);
    text_append_size(g_string_append(line, " of "), total);
    g_string_append_printf(line, "  %u of %u done  ", fetch->n_ended, fetch->n_wanted);
    text_append_duration(line, (g_get_monotonic_time() - fetch->started_us) / 1000);
    text_append_screen(out, line->str, fetch->columns, 1);
    fputs(out->str, stderr);
}

static bool show_progress(Fetch *fetch, GError **error)
{
    Locfs__Filter filter = LOCFS__FILTER__INIT;
    uint64_t fetched = 0, total = 0;

    filter.holder = fetch->holder;
    g_autoptr(Answer) answer = choice_list(fetch->session, &filter, error);
    if (answer == NULL)
        return false;
    for (unsigned i = 0; i < answer->messages->len; i++)
        take_event(fetch, answer->messages->pdata[i]);
    for (unsigned i = 0; i < answer->resources->len; i++) {
        const Locfs__Resource *resource = answer->resources->pdata[i];

        fetched += resource->fetched_bytes;
        total += resource->source_bytes;
    }
    draw_progress(fetch, fetched, total);
    return true;
}

static bool wait_for_all(Fetch *fetch, GError **error)
{
    int64_t drawn_us = fetch->started_us;

    while (fetch->n_ended < fetch->n_wanted) {
        int64_t left_ms = PROGRESS_INTERVAL_MS - (g_get_monotonic_time() - drawn_us) / 1000;

        if (fetch->columns > 0 &&
            (left_ms <= 0 || !cancel_wait(NULL, fetch->session->locfs_fd, POLLIN, (int)left_ms, NULL))) {
            if (!show_progress(fetch, error))
                return false;
            drawn_us = g_get_monotonic_time();
            continue;
        }
        g_autoptr(Arena) arena = arena_new();
        Locfs__Message *message = session_read_locfs(fetch->session, arena, error);
        if (message == NULL)
            return false;
        take_event(fetch, message);
    }
    return true;
}

static bool acquire(Fetch *fetch, const Wanted *wanted, GError **error)
{
    g_autofree Locfs__Spec **specs = g_new(Locfs__Spec *, wanted->links->len);
    Locfs__Acquire request = LOCFS__ACQUIRE__INIT;

    for (unsigned i = 0; i < wanted->links->len; i++)
        specs[i] = ((Nmd__Link *)wanted->links->pdata[i])->spec;
    request.holder = fetch->holder;
    request.user = wanted->user;
    request.specs = specs;
    request.n_specs = fetch->n_wanted = wanted->links->len;
    request.has_credentials = wanted->credentials.data != NULL;
    request.credentials = wanted->credentials;

    fetch->session->patient = true;
    fetch->started_us = g_get_monotonic_time();
    bool ok = session_send_locfs(fetch->session, LOCFS_REQUEST(ACQUIRE, acquire, &request), error) &&
              wait_for_all(fetch, error);
    erase_progress(fetch);
    return ok;
}

static bool release_and_print(Fetch *fetch, GError **error)
{
    Locfs__Release release = LOCFS__RELEASE__INIT;
    Locfs__Filter filter = LOCFS__FILTER__INIT;

    release.holder = fetch->holder;
    filter.ids = (void *)fetch->ids->data;
    filter.n_ids = fetch->ids->len;
    /* An empty list of ids would choose everything. */
    filter.holder = fetch->ids->len == 0 ? fetch->holder : NULL;
    if (!session_send_locfs(fetch->session, LOCFS_REQUEST(RELEASE, release, &release), error))
        return false;
    g_autoptr(Answer) answer = choice_list(fetch->session, &filter, error);
    if (answer == NULL)
        return false;
    if (fetch->session->json) {
        record_print_json_list(answer->resources);
    } else if (answer->resources->len > 0) {
        g_autoptr(Table) table = view_resources(answer->resources);
        table_print(table);
    }
    return true;
}

bool command_fetch(Session *session, GError **error)
{
    g_auto(Wanted) wanted = {};
    g_autofree char *holder = g_strdup_printf("nmctl-fetch-%d-%08x", getpid(), g_random_int());
    g_autoptr(GArray) ids = g_array_new(false, false, sizeof(uint64_t));
    Fetch fetch = {session, holder, .ids = ids};
    gboolean pin = false;
    unsigned rows = 0;
    const GOptionEntry options[] = {
        WANTED_OPTIONS(&wanted),
        OPTION_FLAG("pin", 0, &pin, "Also protect them from eviction"),
        OPTION_JSON(session),
        {NULL},
    };

    if (!session_parse(session, options, error))
        return false;
    if (wanted.policy == NULL)
        wanted.policy = g_strdup("eager");
    if (!wanted_resolve(&wanted, session->operands, error))
        return false;
    if (wanted.links->len == 0)
        return session_misuse(error, "fetch needs a URL, --file or --archive");
    text_get_terminal(STDERR_FILENO, &fetch.columns, &rows);
    return acquire(&fetch, &wanted, error) && (!pin || choice_pin(session, ids, true, error)) &&
           release_and_print(&fetch, error);
}
