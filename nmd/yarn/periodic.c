#include "nmd/yarn/periodic.h"
#include "common/error.h"

struct NmPeriodic {
    NmNode *node;
    NmPeriodicTask task;
    Pool *pool;
    guint timer; /* for the next run, or for this one's limit */
    Cancel *cancel;
    char *text;
    GError *error;
};

static gboolean run(void *data);

static void report(NmPeriodic *periodic, const char *text, const GError *error)
{
    periodic->task.on_result(periodic->task.data, text, error);
    if (periodic->task.delays_ready) {
        periodic->task.delays_ready = false;
        nm_node_release(periodic->node);
    }
}

static void clear_run(NmPeriodic *periodic)
{
    g_clear_handle_id(&periodic->timer, g_source_remove);
    g_clear_pointer(&periodic->cancel, cancel_unref);
    g_clear_pointer(&periodic->text, g_free);
    g_clear_error(&periodic->error);
}

static void work(void *data)
{
    NmPeriodic *periodic = data;

    periodic->text = periodic->task.work(periodic->task.data, periodic->cancel, &periodic->error);
}

static void on_done(void *data)
{
    NmPeriodic *periodic = data;

    if (cancel_check(periodic->cancel, NULL))
        report(periodic, periodic->text, periodic->error);
    clear_run(periodic);
    if (periodic->task.interval_ms > 0)
        periodic->timer = g_timeout_add((guint)periodic->task.interval_ms, run, periodic);
}

static gboolean on_timeout(void *data)
{
    NmPeriodic *periodic = data;
    g_autoptr(GError) error = NULL;

    periodic->timer = 0;
    cancel_trigger(periodic->cancel);
    error_format(&error, NODE_ERROR_TIMED_OUT, "no answer in %d ms", (int)periodic->task.timeout_ms);
    report(periodic, NULL, error);
    return G_SOURCE_REMOVE;
}

static gboolean run(void *data)
{
    NmPeriodic *periodic = data;

    periodic->cancel = cancel_new();
    periodic->timer = g_timeout_add((guint)periodic->task.timeout_ms, on_timeout, periodic);
    pool_submit(periodic->pool, "periodic", 1, 0, work, on_done, periodic);
    return G_SOURCE_REMOVE;
}

NmPeriodic *nm_periodic_new(NmNode *node, const NmPeriodicTask *task)
{
    NmPeriodic *periodic = g_new0(NmPeriodic, 1);

    periodic->node = node;
    periodic->task = *task;
    periodic->pool = pool_new(1);
    periodic->timer = g_timeout_add(0, run, periodic);
    if (task->delays_ready)
        nm_node_hold(node);
    return periodic;
}

void nm_periodic_free(NmPeriodic *periodic)
{
    cancel_trigger(periodic->cancel);
    pool_free(periodic->pool);
    clear_run(periodic);
    g_free(periodic);
}
