/* Kills containers whose logs grow past yarn.nodemanager.container-log-monitor's limits. */
#include "nmd/as_user.h"
#include "nmd/core.h"
#include <fts.h>
#include <sys/stat.h>

typedef struct {
    NmNode *node;
    guint source;
} LogMonitor;

typedef struct {
    NmContainer *container;
    const NmSettings *settings;
    GStrv log_dirs;
    char *excess;
} Check;

static int64_t measure(char *dir)
{
    FTS *walk = fts_open((char *[]){dir, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
    int64_t bytes = 0;

    for (const FTSENT *entry; walk != NULL && (entry = fts_read(walk)) != NULL;) {
        if (entry->fts_info == FTS_F)
            bytes += MIN(entry->fts_statp->st_size, G_MAXINT64 / 2 - bytes);
    }
    if (walk != NULL)
        fts_close(walk);
    return bytes;
}

static bool find_excess(void *data, GError **)
{
    Check *check = data;
    const NmSettings *settings = check->settings;
    int64_t total = 0;

    for (char **root = check->log_dirs; *root != NULL && check->excess == NULL; root++) {
        g_autofree char *dir =
            g_build_filename(*root, check->container->application->id, check->container->id, NULL);
        int64_t bytes = measure(dir);

        total += MIN(bytes, G_MAXINT64 - total);
        if (bytes > settings->max_log_dir_bytes)
            check->excess = g_strdup_printf("single log directory limit.\nLimit: %" G_GINT64_FORMAT
                                            " Log Directory Size: %" G_GINT64_FORMAT " Log Directory: %s",
                                            settings->max_log_dir_bytes, bytes, dir);
        else if (total > settings->max_log_bytes)
            check->excess = g_strdup_printf("total log limit.\nLimit: %" G_GINT64_FORMAT
                                            " Total Size: >=%" G_GINT64_FORMAT,
                                            settings->max_log_bytes, total);
    }
    return true;
}

static void run_check(void *data)
{
    Check *check = data;

    nm_as_user_run(check->container->application->account, find_excess, check, NULL);
}

static void on_checked(void *data)
{
    g_autofree Check *check = data;
    g_autofree char *excess = check->excess;
    NmContainer *container = check->container;

    g_strfreev(check->log_dirs);
    container->priv->is_measuring_logs = false;
    if (excess != NULL) {
        g_autofree char *text = g_strdup_printf(
            "Container [pid=%d,containerID=%s] is logging beyond the container %s\nKilling container.",
            container->pid, container->id, excess);

        nm_container_stop(container, NM_EXIT_EXCESS_LOGS, text);
    }
    nm_container_unref(container);
}

static gboolean check_all(void *data)
{
    NmNode *node = ((LogMonitor *)data)->node;

    for (const GList *link = node->scheduler.allocated.head; link != NULL; link = link->next) {
        NmContainer *container = link->data;

        if (container->pid == 0 || container->priv->is_measuring_logs)
            continue;
        Check *check = g_new(Check, 1);

        *check = (Check){nm_container_ref(container), &node->settings, nm_dirs_get_readable(node->log_dirs)};
        container->priv->is_measuring_logs = true;
        pool_submit(node->pool, "log sizes", 1, G_PRIORITY_LOW, run_check, on_checked, check);
    }
    return G_SOURCE_CONTINUE;
}

static bool start(NmNode *node, void **state, GError **)
{
    if (node->settings.log_check_interval_ms == 0)
        return true;
    LogMonitor *monitor = g_new(LogMonitor, 1);

    *monitor =
        (LogMonitor){node, g_timeout_add((guint)node->settings.log_check_interval_ms, check_all, monitor)};
    *state = monitor;
    return true;
}

static void stop(void *state)
{
    g_autofree LogMonitor *monitor = state;

    g_source_remove(monitor->source);
}

const NmModule nm_log_monitor_module = {"log monitor", start, stop};
