#include "locfs/worker.h"
#include "common/error.h"
#include "locfs/cache/eviction.h"
#include "locfs/cache/holders.h"
#include "locfs/cache/janitor.h"
#include "locfs/cache/overlays.h"
#include "locfs/cache/prepare.h"
#include "locfs/cache/scopes.h"
#include "locfs/content/contents.h"
#include "locfs/content/upkeep.h"
#include "locfs/control/control.h"
#include "locfs/fs/operations.h"
#include "locfs/fs/refresh.h"
#include <glib-unix.h>
#include <malloc.h>
#include <signal.h>

enum {
    MAX_THREADS = 1024,
    MEGABYTE = 1 << 20,
};

static bool read_policy(const Conf *conf, Locfs__Policy *policy, GError **error)
{
    static const char *const names[] = {[LOCFS__POLICY__PREFETCH] = "prefetch",
                                        [LOCFS__POLICY__ON_DEMAND] = "on-demand",
                                        [LOCFS__POLICY__EAGER] = "eager"};
    const char *name = conf_get(conf, "locfs.policy", "prefetch");

    for (*policy = LOCFS__POLICY__PREFETCH; *policy < G_N_ELEMENTS(names); (*policy)++) {
        if (g_ascii_strcasecmp(name, names[*policy]) == 0)
            return true;
    }
    return conf_reject(conf, "locfs.policy", error, "\"%s\" is not prefetch, on-demand or eager", name);
}

static bool read_megabytes(const Conf *conf, const char *key, int64_t megabytes, int64_t *bytes,
                           GError **error)
{
    if (!conf_get_int(conf, key, 0, INT64_MAX / MEGABYTE, &megabytes, error))
        return false;
    *bytes = megabytes * MEGABYTE;
    return true;
}

static bool read_settings(const Conf *conf, Settings *settings, GError **error)
{
    *settings = (Settings){.cleanup_interval_ms = 600000, .sync_delay_ms = 10000, .disk_timeout_ms = 10000};
    if (!read_policy(conf, &settings->policy, error) ||
        !read_megabytes(conf, "yarn.nodemanager.localizer.cache.target-size-mb", 10240,
                        &settings->target_bytes, error) ||
        !read_megabytes(conf, "locfs.archive.max-expanded-mb", 262144, &settings->max_expanded_bytes,
                        error) ||
        !conf_get_int(conf, "yarn.nodemanager.localizer.cache.cleanup.interval-ms", 1, INT64_MAX,
                      &settings->cleanup_interval_ms, error) ||
        !conf_get_int(conf, "locfs.sync-delay-ms", 0, INT_MAX, &settings->sync_delay_ms, error) ||
        !conf_get_int(conf, "locfs.disk.timeout-ms", 1, INT_MAX, &settings->disk_timeout_ms, error) ||
        !disk_limits_read(conf, &settings->disk_limits, error) ||
        !g_file_get_contents("/proc/sys/kernel/random/boot_id", &settings->boot_id, NULL, error))
        return false;
    g_strchomp(settings->boot_id);
    settings->node_account = account_of_node(conf, error);
    return settings->node_account != NULL;
}

static void on_tracker_failure(const char *cause)
{
    g_warning("the tracker failed, so this worker ends: %s", cause);
    _exit(EXIT_FAILURE);
}

static bool open_tracker(Worker *worker, GError **error)
{
    g_autofree char *damage = NULL;

    worker->db = db_open(grant_get_tracker_dir(worker->grant), on_tracker_failure, &damage, error);
    if (damage != NULL)
        g_warning("the tracker is damaged and was set aside, so the cache starts empty: %s", damage);
    return worker->db != NULL;
}

static bool start(Worker *worker, GError **error)
{
    if (!read_settings(worker->conf, &worker->settings, error))
        return false;
    worker->sources = sources_new(worker->conf, grant_open_file, worker->grant, error);
    if (worker->sources == NULL || !grant_drop_privileges(worker->grant, error))
        return false;
    worker->indexer = indexer_new(error);
    if (worker->indexer == NULL || !open_tracker(worker, error))
        return false;
    worker->pool = pool_new(MAX_THREADS);
    worker->source_pool = pool_new(MAX_THREADS);
    worker->idle_pool = pool_new(MAX_THREADS);
    worker->tracker = tracker_new(worker->db, &prepare_hooks, worker);
    worker->disks = disks_new(worker, prepare_on_disk_change);
    worker->contents = contents_new(worker, holders_on_breakage);
    worker->upkeep = upkeep_new(worker, holders_on_wait);
    worker->scopes = scopes_new(worker);
    worker->overlays = overlays_new(worker);
    worker->holders = holders_new(worker);
    worker->janitor = janitor_new(worker);
    for (unsigned i = 0; i < disks_get_count(worker->disks); i++)
        disks_get(worker->disks, i)->refresh = refresh_new(disks_get(worker->disks, i));
    if (!disks_serve(worker->disks, &fs_operations, error))
        return false;
    for (unsigned i = 0; i < disks_get_count(worker->disks); i++)
        refresh_start(disks_get(worker->disks, i)->refresh);
    janitor_start(worker->janitor);
    scopes_mount_users(worker->scopes);
    eviction_start(worker);
    control_start(worker);
    grant_report_ready(worker->grant);
    return true;
}

static gboolean on_terminate(void *status)
{
    *(int *)status = EXIT_SUCCESS;
    return G_SOURCE_REMOVE;
}

static gboolean on_indexer_lost(int, GIOCondition, void *status)
{
    g_warning("the process that starts archive indexers is gone, so this worker ends");
    *(int *)status = EXIT_FAILURE;
    return G_SOURCE_REMOVE;
}

int locfs_worker_run(const Conf *conf, Grant *grant)
{
    /* FUSE and pool threads run until the process ends, so nothing that they reach is ever freed. */
    static Worker worker;
    g_autoptr(GError) error = NULL;
    int status = -1;

    /* Each arena keeps what its threads once used, and the pool has many threads. */
    mallopt(M_ARENA_MAX, 2);
    (void)signal(SIGPIPE, SIG_IGN);
    worker.conf = conf;
    worker.grant = grant;
    if (!start(&worker, &error)) {
        g_warning("%s", error->message);
        return EXIT_FAILURE;
    }
    g_unix_signal_add(SIGTERM, on_terminate, &status);
    g_unix_fd_add(indexer_get_fd(worker.indexer), G_IO_HUP, on_indexer_lost, &status);
    while (status < 0)
        g_main_context_iteration(NULL, true);
    upkeep_save_all(worker.upkeep);
    disks_leave(worker.disks);
    db_commit(worker.db);
    return status;
}
