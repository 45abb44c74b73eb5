/* Ties a container to its process, and deletes its directories afterwards. */
#include "nmd/as_user.h"
#include "nmd/core.h"

static void on_start(void *data, const Nmd__Leader *leader)
{
    NmContainer *container = data;

    container->pid = (pid_t)leader->pid;
    container->priv->parent_pid = (pid_t)leader->parent_pid;
    container->priv->cpu_ticks = 0;
    if (!container->priv->is_adopted)
        nm_node_announce_container(container, NM_CONTAINER_LAUNCHED);
}

static void confirm_kill(NmContainer *container)
{
    if (container->priv->awaits_sigkill) {
        container->priv->awaits_sigkill = false;
        nm_localizer_confirm_kills(nm_container_get_node(container)->localizer);
    }
}

static void on_report(void *data, const Nmd__Report *report)
{
    NmContainer *container = data;
    const NmWatcher *watcher = &container->priv->watcher;

    if (report->killed)
        confirm_kill(container);
    else if (watcher->on_output != NULL)
        watcher->on_output(watcher->data, report);
    else
        nm_container_consume(container, report->out.len + report->err.len);
}

static void on_process_exit(void *data, const Nmd__Exit *exit)
{
    NmContainer *container = data;

    container->priv->process = NULL;
    confirm_kill(container);
    nm_container_handle_exit(container, exit);
    container->pid = container->priv->parent_pid = 0;
}

static void on_committed(void *container)
{
    nm_plan_send(container);
}

static const NmProcessHandlers handlers = {on_committed, on_start, on_report, on_process_exit};

static char *name_process(const NmContainer *container)
{
    return g_strdup_printf("%s.%u", container->id, container->priv->launches);
}

/* An orphan can have the next name, if nmd crashed before that launch was stored. */
static char *name_next_process(NmContainer *container)
{
    for (;;) {
        container->priv->launches++;
        g_autofree char *name = name_process(container);

        if (!nm_processes_have_name(&nm_container_get_node(container)->processes, name))
            return g_steal_pointer(&name);
    }
}

static void fail_launch(NmContainer *container, int status, const GError *error)
{
    Nmd__Exit exit = NMD__EXIT__INIT;

    exit.code = status;
    exit.error = error->message;
    nm_container_handle_exit(container, &exit);
}

/* The parent is forked while the record is committed. */
void nm_execution_start(NmContainer *container)
{
    NmNode *node = nm_container_get_node(container);
    g_autofree char *name = name_next_process(container);
    g_autoptr(GError) error = NULL;

    container->priv->is_adopted = false;
    if (!nm_plan_choose_dirs(container, &error)) {
        fail_launch(container, NM_EXIT_DISKS_FAILED, error);
        return;
    }
    container->priv->process = nm_process_new(&node->processes, name, &handlers, container, &error);
    if (container->priv->process == NULL) {
        fail_launch(container, NM_EXIT_LAUNCH_FAILED, error);
        return;
    }
    if (container->timeline.launched_ms == 0)
        container->timeline.launched_ms = nm_now_ms();
    nm_records_save_container(container);
    nm_process_await_commit(container->priv->process);
}

void nm_execution_adopt(NmContainer *container)
{
    g_autofree char *name = name_process(container);

    container->priv->is_adopted = true;
    container->priv->process =
        nm_process_adopt(&nm_container_get_node(container)->processes, name, &handlers, container);
}

void nm_execution_terminate(NmContainer *container)
{
    Nmd__Command command = NMD__COMMAND__INIT;

    NM_SET(command, terminate, true);
    nm_process_send(container->priv->process, &command);
}

void nm_execution_kill(NmContainer *container)
{
    Nmd__Command command = NMD__COMMAND__INIT;

    NM_SET(command, kill, true);
    container->priv->awaits_sigkill = true;
    nm_process_send(container->priv->process, &command);
}

void nm_execution_apply_limits(NmContainer *container)
{
    const NmNode *node = nm_container_get_node(container);
    g_autoptr(GPtrArray) groups =
        nm_cgroups_plan(node->cgroups, container->id, container->start->allocation, node->scheduler.vcores);
    Nmd__Command command = NMD__COMMAND__INIT;

    command.cgroups = (Nmd__Cgroup **)groups->pdata;
    command.n_cgroups = groups->len;
    if (groups->len > 0 && container->priv->process != NULL)
        nm_process_send(container->priv->process, &command);
}

typedef struct {
    NmNode *node;
    Account *account;
    char *path; /* below each local dir */
    GStrv local_dirs;
} Deletion;

static void delete_dirs(void *data)
{
    g_autofree Deletion *deletion = data;

    for (char **dir = deletion->local_dirs; *dir != NULL; dir++) {
        g_autoptr(GError) error = NULL;

        /* What is left goes with the application's directory. */
        if (!nm_as_user_remove(deletion->account, *dir, deletion->path, &error))
            g_debug("%s", error->message);
    }
    account_unref(deletion->account);
    g_free(deletion->path);
    g_strfreev(deletion->local_dirs);
}

static gboolean start_deletion(void *data)
{
    Deletion *deletion = data;

    deletion->local_dirs = nm_dirs_get_readable(deletion->node->local_dirs);
    pool_submit(deletion->node->pool, "deletion", 2, G_PRIORITY_LOW, delete_dirs, NULL, deletion);
    return G_SOURCE_REMOVE;
}

void nm_execution_clean_up(NmContainer *container)
{
    const NmApplication *application = container->application;
    int64_t delay_s = application->node->settings.deletion_delay_s;

    /* An application of nmctl's ends now, and takes the directories with it. */
    if (container->work_dir == NULL || application->record->account == NULL || application->standalone ||
        delay_s < 0)
        return;
    Deletion *deletion = g_new(Deletion, 1);
    int64_t left_s = delay_s - (nm_now_ms() - container->timeline.ended_ms) / 1000;

    *deletion = (Deletion){application->node, account_from_message(application->record->account),
                           nm_application_get_dir(application, "", container->id)};
    if (delay_s == 0 || left_s <= 0)
        start_deletion(deletion);
    else
        g_timeout_add((guint)MIN(left_s * 1000, G_MAXUINT), start_deletion, deletion);
}
