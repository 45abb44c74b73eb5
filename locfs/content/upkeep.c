#include "locfs/content/upkeep.h"
#include "locfs/content/contents.h"
#include "locfs/content/fetch.h"
#include "locfs/content/profile.h"
#include "locfs/content/settle.h"
#include <malloc.h>

enum {
    ROUND_MS = 250,
    /* With very many contents in memory, a round is followed by a pause of this many times its length. */
    ROUND_PAUSE = 10,
    MAX_ROUND_MS = 1000,
    IDLE_MS = 2000,
    ROUNDS_A_TRIM = 4,
};

struct Upkeep {
    Worker *worker;
    void (*on_wait)(Content *content, int64_t blocked_us);
    atomic_bool running;
    _Atomic unsigned pause_ms;
    unsigned n_rounds;
};

Upkeep *upkeep_new(Worker *worker, void (*on_wait)(Content *content, int64_t blocked_us))
{
    Upkeep *upkeep = g_new0(Upkeep, 1);

    upkeep->worker = worker;
    upkeep->on_wait = on_wait;
    return upkeep;
}

void upkeep_catch_up(Content *content)
{
    g_mutex_lock(&content->lock);
    int64_t blocked_us = content->blocked.total_us;
    bool unsaved = content->unsaved;

    content->blocked.total_us = 0;
    g_mutex_unlock(&content->lock);
    if (blocked_us > 0)
        content->worker->upkeep->on_wait(content, blocked_us);
    if (unsaved)
        content_save(content, false);
}

static gboolean save_one(void *data)
{
    g_autoptr(Content) content = data;

    upkeep_catch_up(content);
    db_commit_soon(content->worker->db, NULL, NULL);
    return G_SOURCE_REMOVE;
}

void upkeep_save_soon(Content *content)
{
    g_idle_add(save_one, content_ref(content));
}

void upkeep_save_all(Upkeep *upkeep)
{
    g_autoptr(GPtrArray) loaded = contents_list(upkeep->worker->contents);

    for (unsigned i = 0; i < loaded->len; i++) {
        profile_finish(loaded->pdata[i], true);
        upkeep_catch_up(loaded->pdata[i]);
    }
}

/* Returns whether the content may leave memory. */
static bool tend(Content *content)
{
    fetch_reap(content);
    upkeep_catch_up(content);

    bool learning = profile_finish(content, false), unsettled = settle_if_due(content);

    return !learning && !unsettled &&
           g_get_monotonic_time() - content->used_us > IDLE_MS * G_TIME_SPAN_MILLISECOND;
}

static void tend_all(Worker *worker)
{
    g_autoptr(GPtrArray) loaded = contents_list(worker->contents);
    g_autoptr(GPtrArray) idle = g_ptr_array_new();

    for (unsigned i = 0; i < loaded->len; i++) {
        if (tend(loaded->pdata[i]))
            g_ptr_array_add(idle, loaded->pdata[i]);
    }
    /* Whoever loads a content again reads only what is committed. */
    if (idle->len > 0)
        db_commit(worker->db);
    for (unsigned i = 0; i < idle->len; i++)
        contents_unload_if_unused(worker->contents, idle->pdata[i]);
}

static gboolean run_round(void *data)
{
    Upkeep *upkeep = data;
    int64_t start_us = g_get_monotonic_time();

    upkeep->running = false;
    tend_all(upkeep->worker);
    upkeep->pause_ms = (unsigned)(ROUND_PAUSE * (g_get_monotonic_time() - start_us) / 1000);

    bool is_last = contents_get_count(upkeep->worker->contents) == 0;

    if (is_last || ++upkeep->n_rounds % ROUNDS_A_TRIM == 0)
        malloc_trim(0);
    if (!is_last)
        upkeep_wake(upkeep);
    return G_SOURCE_REMOVE;
}

void upkeep_wake(Upkeep *upkeep)
{
    if (!atomic_exchange(&upkeep->running, true))
        g_timeout_add(CLAMP(upkeep->pause_ms, ROUND_MS, MAX_ROUND_MS), run_round, upkeep);
}
