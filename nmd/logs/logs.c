#include "nmd/logs/logs.h"
#include "nmd/logs/aggregator.h"

typedef struct {
    NmLogSettings settings;
    NmLogRetention *retention;
    NmAggregator *aggregator; /* NULL without aggregation */
} Logs;

static void stop(void *state)
{
    Logs *logs = state;

    g_clear_pointer(&logs->aggregator, nm_aggregator_free);
    g_clear_pointer(&logs->retention, nm_log_retention_free);
    nm_log_settings_clear(&logs->settings);
    g_free(logs);
}

static bool set_up(Logs *logs, NmNode *node, GError **error)
{
    const NmLogSettings *settings = &logs->settings;

    if (!nm_log_settings_read(&logs->settings, nm_node_get_conf(node), error))
        return false;
    /* With aggregation, logs that were left behind have no other copy. */
    logs->retention = nm_log_retention_new(node, settings->aggregate ? -1 : settings->retain_ms);
    if (!settings->aggregate)
        return true;
    logs->aggregator = nm_aggregator_new(node, settings, logs->retention, error);
    return logs->aggregator != NULL;
}

static bool start(NmNode *node, void **state, GError **error)
{
    Logs *logs = g_new0(Logs, 1);

    if (!set_up(logs, node, error))
        g_clear_pointer(&logs, stop);
    *state = logs;
    return logs != NULL;
}

static bool aggregates(const Logs *logs, const NmApplication *application)
{
    return logs->aggregator != NULL && !application->standalone;
}

static void on_node(void *state, NmNodeEvent event)
{
    const Logs *logs = state;

    if (event == NM_NODE_STOPPING)
        nm_log_retention_finish(logs->retention);
}

static void on_application(void *state, NmApplication *application, NmApplicationEvent event)
{
    Logs *logs = state;

    if (event == NM_APPLICATION_STARTED)
        nm_log_retention_set(logs->retention, application, -1, "");
    if (aggregates(logs, application))
        nm_aggregator_on_application(logs->aggregator, application, event);
    else if (event == NM_APPLICATION_FINISHED)
        nm_log_retention_set(logs->retention, application, logs->settings.retain_ms, "");
}

static void on_container(void *state, NmContainer *container, NmContainerEvent event)
{
    Logs *logs = state;

    if (event == NM_CONTAINER_DONE && aggregates(logs, container->application))
        nm_aggregator_on_container_done(logs->aggregator, container);
}

void nm_log_report_free(void *data)
{
    NmLogReport *report = data;

    g_free(report->application);
    g_free(report->diagnostics);
    g_free(report);
}

GPtrArray *nm_logs_take_reports(NmNode *node)
{
    Logs *logs = nm_node_get_module(node, &nm_logs_module);
    GPtrArray *reports = g_ptr_array_new_with_free_func(nm_log_report_free);

    if (logs != NULL && logs->aggregator != NULL)
        nm_aggregator_take_reports(logs->aggregator, reports);
    return reports;
}

const NmModule nm_logs_module = {
    .name = "logs",
    .start = start,
    .stop = stop,
    .on_node = on_node,
    .on_application = on_application,
    .on_container = on_container,
};
