/* The node from start-up to exit. */
#include "common/conf/layout.h"
#include "common/conf/service.h"
#include "common/conf/support.h"
#include "common/fd.h"
#include "nmd/core.h"
#include "nmd/database.h"
#include "nmd/launch/process_table.h"
#include <errno.h>
#include <glib-unix.h>
#include <unistd.h>

enum {
    MAX_THREADS = 64,
    APPLICATIONS_PATIENCE_MS = 60000,
    LAST_CALLS_PATIENCE_MS = 10000,
};

static bool read_settings(NmNode *node, GError **error)
{
    if (!support_check(node->conf, error) || !nm_settings_read(&node->settings, node->conf, error))
        return false;
    node->account = account_of_node(node->conf, error);
    if (node->account == NULL)
        return false;
    if (geteuid() != 0 && node->account->uid != geteuid())
        return conf_reject(node->conf, "nmd.user", error, "only root can run containers as %s",
                           node->account->name);
    if (geteuid() != 0 && node->settings.linux_executor)
        return conf_reject(node->conf, NM_KEY "container-executor.class", error,
                           "nmd must run as root to run containers as their users");
    return !node->settings.linux_executor || account_check_rules(node->conf, error);
}

bool nm_node_check(const Conf *conf, GError **error)
{
    NmNode node = {.conf = conf};
    bool is_good = read_settings(&node, error);

    g_clear_pointer(&node.account, account_unref);
    nm_settings_clear(&node.settings);
    return is_good;
}

static void on_store_health(const GError *error, void *data)
{
    if (error != NULL)
        g_warning("%s", error->message);
    nm_node_set_health_problem(data, "store", error != NULL ? error->message : NULL);
}

static bool open_state(NmNode *node, GError **error)
{
    NmDatabase *database = NULL;

    node->state_lock = layout_claim_state_dir(node->conf, "nmd", error);
    if (node->state_lock < 0)
        return false;
    node->state_dir = layout_get_state_dir(node->conf, "nmd");
    if (node->settings.recovery) {
        g_autofree char *boot_id = nm_boot_id_read();

        database = nm_database_open(node->state_dir, boot_id, error);
        if (database == NULL)
            return false;
        node->has_rebooted = nm_database_is_from_earlier_boot(database);
    } else {
        nm_database_discard(node->state_dir);
    }
    node->store = nm_store_new(database, on_store_health, node);
    node->processes.store = node->store;
    return nm_processes_open(&node->processes, node->state_dir, error);
}

static void on_dirs_changed(void *node)
{
    nm_node_announce(node, NM_NODE_HEALTH_CHANGED);
}

/* A new log dir belongs to nmd.user, as it would if stock had made it. */
static void open_dirs(NmNode *node)
{
    node->local_dirs = nm_dirs_new(node->settings.local_dirs, on_dirs_changed, node);
    node->log_dirs = nm_dirs_new(node->settings.log_dirs, on_dirs_changed, node);
    for (char **dir = node->settings.log_dirs; *dir != NULL; dir++) {
        if (g_file_test(*dir, G_FILE_TEST_IS_DIR) ||
            (g_mkdir_with_parents(*dir, 0755) == 0 &&
             (node->account->uid == geteuid() || lchown(*dir, node->account->uid, node->account->gid) == 0)))
            continue;
        g_autofree char *problem = g_strdup_printf("cannot create the directory: %s", g_strerror(errno));

        g_warning("%s: %s", *dir, problem);
        nm_dirs_set_problem(node->log_dirs, *dir, problem, false);
    }
}

static bool start_modules(NmNode *node, const NmModule *const *modules, GError **error)
{
    g_auto(GStrv) wanted = conf_get_list(node->conf, NM_KEY "aux-services", NULL);

    for (; *modules != NULL; modules++) {
        NmStartedModule started = {*modules, NULL};
        bool succeeded = (*modules)->start == NULL || (*modules)->start(node, &started.state, error);

        if (!succeeded)
            return false;
        if (started.state != NULL)
            g_array_append_val(node->modules, started);
    }
    for (char **name = wanted; *name != NULL; name++) {
        if (nm_node_find_service(node, *name) == NULL)
            return conf_reject(node->conf, NM_KEY "aux-services", error, "cannot provide the service %s",
                               *name);
    }
    return true;
}

static void resume_work(NmNode *node)
{
    g_autoptr(GPtrArray) applications = nm_node_list_applications(node);

    if (applications->len > 0)
        g_message("recovered %u applications and %u containers", applications->len,
                  g_hash_table_size(node->containers));
    for (unsigned i = 0; i < applications->len; i++)
        nm_application_resume(applications->pdata[i]);
    /* In one commit with the ends of the containers that the reboot has cost. */
    if (node->has_rebooted)
        nm_store_delete(node->store, NM_DATABASE_REBOOT_KEY);
    nm_processes_end_orphans(&node->processes);
}

static bool set_up(NmNode *node, const NmModule *const *modules, GError **error)
{
    if (!read_settings(node, error) || !open_state(node, error))
        return false;
    node->cgroups = nm_cgroups_new(node->conf, "/proc/self/mounts", error);
    node->security = node->cgroups == NULL ? NULL : security_new(node->conf, error);
    if (node->security == NULL)
        return false;
    node->scheduler.memory_mb = node->settings.memory_mb;
    node->scheduler.vcores = (int)node->settings.vcores;
    node->scheduler.queue_limit = G_MAXUINT;
    open_dirs(node);
    node->localizer = nm_localizer_new(node);
    node->monitor = nm_monitor_new(node);
    nm_records_load(node);
    if (!start_modules(node, modules, error))
        return false;
    resume_work(node);
    return true;
}

static void service_free(void *data)
{
    NmService *service = data;

    g_free(service->name);
    g_bytes_unref(service->metadata);
    g_free(service);
}

NmNode *nm_node_new(const Conf *conf, NmLauncher *launcher, const NmModule *const *modules, GError **error)
{
    g_autoptr(NmNode) node = g_new0(NmNode, 1);

    node->conf = conf;
    node->state_lock = -1;
    node->pool = pool_new(MAX_THREADS);
    node->dispatcher = nm_dispatcher_new();
    node->processes = (NmProcesses){.launcher = launcher, .dispatcher = node->dispatcher, .pool = node->pool};
    node->identity = (NmIdentity){.host = g_strdup(g_get_host_name()), .started_ms = nm_now_ms()};
    node->health_problems = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    node->applications = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, nm_application_unref);
    node->containers = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, nm_container_unref);
    node->modules = g_array_new(false, false, sizeof(NmStartedModule));
    node->services = g_ptr_array_new_with_free_func(service_free);
    return set_up(node, modules, error) ? g_steal_pointer(&node) : NULL;
}

void nm_node_close(NmNode *node)
{
    while (node->modules->len > 0) {
        NmStartedModule last = g_array_index(node->modules, NmStartedModule, node->modules->len - 1);

        g_array_set_size(node->modules, node->modules->len - 1);
        if (last.module->stop != NULL)
            last.module->stop(last.state);
    }
    g_clear_pointer(&node->localizer, nm_localizer_free);
    g_clear_pointer(&node->store, nm_store_free);
}

void nm_node_free(NmNode *node)
{
    nm_node_close(node);
    pool_free(node->pool);
    g_clear_pointer(&node->monitor, nm_monitor_free);
    nm_processes_close(&node->processes);
    nm_launcher_free(node->processes.launcher);
    nm_dispatcher_free(node->dispatcher);
    g_clear_handle_id(&node->deadline_source, g_source_remove);
    g_hash_table_unref(node->containers);
    g_hash_table_unref(node->applications);
    g_hash_table_unref(node->health_problems);
    g_array_unref(node->modules);
    g_ptr_array_unref(node->services);
    g_clear_pointer(&node->local_dirs, nm_dirs_free);
    g_clear_pointer(&node->log_dirs, nm_dirs_free);
    g_clear_pointer(&node->cgroups, nm_cgroups_free);
    g_clear_pointer(&node->security, security_free);
    g_clear_pointer(&node->account, account_unref);
    nm_settings_clear(&node->settings);
    fd_clear(&node->state_lock);
    g_free(node->identity.host);
    g_free(node->identity.resource_manager);
    g_free(node->state_dir);
    g_free(node);
}

static gboolean on_deadline(void *data);

static void set_deadline(NmNode *node, int64_t delay_ms)
{
    g_clear_handle_id(&node->deadline_source, g_source_remove);
    if (delay_ms >= 0)
        node->deadline_source = g_timeout_add((guint)MIN(delay_ms, G_MAXUINT), on_deadline, node);
}

static void release_event(void *node, int)
{
    nm_node_release(node);
}

static void announce_stop(NmNode *node)
{
    node->has_announced_stop = true;
    /* Holds from start-up no longer matter. This one lasts until the modules have had their chance. */
    node->n_holds = 1;
    nm_node_announce(node, NM_NODE_STOPPING);
    nm_dispatcher_post(node->dispatcher, release_event, node, 0, NULL);
    set_deadline(node, LAST_CALLS_PATIENCE_MS);
}

static void begin_stop(NmNode *node, bool leaves_containers)
{
    g_autoptr(GPtrArray) applications = nm_node_list_applications(node);

    if (node->phase == NM_PHASE_STOPPING)
        return;
    g_message("stopping%s", leaves_containers ? "; containers go on running" : "");
    service_notify("STOPPING=1", NULL, 0);
    node->phase = NM_PHASE_STOPPING;
    node->leaves_containers = leaves_containers;
    for (unsigned i = 0; !leaves_containers && i < applications->len; i++) {
        nm_application_finish(applications->pdata[i]);
        nm_application_hurry(applications->pdata[i]);
    }
    set_deadline(node, node->settings.kill_delay_ms + APPLICATIONS_PATIENCE_MS);
    nm_node_advance(node);
}

static void stop_waiting(NmNode *node)
{
    if (node->phase != NM_PHASE_STOPPING) {
        begin_stop(node, false);
    } else if (!node->has_announced_stop) {
        g_warning("not waiting for %u applications to finish", g_hash_table_size(node->applications));
        announce_stop(node);
    } else {
        node->has_ended = true;
    }
}

static gboolean on_deadline(void *data)
{
    NmNode *node = data;

    node->deadline_source = 0;
    stop_waiting(node);
    return G_SOURCE_REMOVE;
}

static void advance(void *object, int)
{
    NmNode *node = object;
    bool is_empty = g_hash_table_size(node->applications) == 0;

    if (node->phase == NM_PHASE_DRAINING && is_empty) {
        begin_stop(node, false);
    } else if (node->phase != NM_PHASE_STOPPING && !node->is_ready && node->n_holds == 0 &&
               nm_localizer_is_attached(node->localizer)) {
        /* A node that is draining already must still hear from the ResourceManager which applications end. */
        g_message("ready");
        node->is_ready = true;
        node->phase = MAX(node->phase, NM_PHASE_RUNNING);
        nm_node_announce(node, NM_NODE_READY);
        nm_scheduler_poke(node);
    } else if (node->has_announced_stop) {
        node->has_ended = node->has_ended || node->n_holds == 0;
    } else if (node->phase == NM_PHASE_STOPPING && (is_empty || node->leaves_containers)) {
        announce_stop(node);
    }
}

void nm_node_advance(NmNode *node)
{
    nm_dispatcher_post(node->dispatcher, advance, node, 0, NULL);
}

void nm_node_hold(NmNode *node)
{
    node->n_holds++;
}

void nm_node_release(NmNode *node)
{
    node->n_holds -= node->n_holds > 0;
    nm_node_advance(node);
}

void nm_node_drain(NmNode *node, int64_t timeout_ms)
{
    g_autoptr(GPtrArray) applications = nm_node_list_applications(node);

    if (node->phase == NM_PHASE_STOPPING)
        return;
    if (node->phase != NM_PHASE_DRAINING) {
        g_message("draining %u applications", applications->len);
        node->phase = NM_PHASE_DRAINING;
        nm_node_announce(node, NM_NODE_DRAINING);
    }
    for (unsigned i = 0; i < applications->len; i++)
        nm_application_hurry(applications->pdata[i]);
    set_deadline(node, timeout_ms);
    nm_node_advance(node);
}

void nm_node_shut_down(NmNode *node, const char *failure)
{
    if (failure != NULL) {
        g_warning("%s", failure);
        node->has_failed = true;
    }
    begin_stop(node, false);
}

bool nm_node_leaves_containers(const NmNode *node)
{
    return node->leaves_containers;
}

static gboolean on_signal(void *data)
{
    NmNode *node = data;

    if (node->phase == NM_PHASE_STOPPING)
        stop_waiting(node);
    else
        begin_stop(node, node->settings.recovery && node->settings.supervised);
    return G_SOURCE_CONTINUE;
}

bool nm_node_run(NmNode *node)
{
    guint terminate = g_unix_signal_add(SIGTERM, on_signal, node);
    guint interrupt = g_unix_signal_add(SIGINT, on_signal, node);

    service_notify("READY=1", NULL, 0);
    while (!node->has_ended)
        g_main_context_iteration(NULL, true);
    g_source_remove(terminate);
    g_source_remove(interrupt);
    return !node->has_failed;
}
