#include "nmd/launch/process.h"
#include "common/error.h"
#include "common/fd.h"
#include "nmd/container.h"
#include "nmd/launch/cgroup.h"
#include "nmd/launch/parent.h"
#include "nmd/launch/process_table.h"
#include "nmd/messages.h"
#include <signal.h>
#include <unistd.h>

#define RECORD_SUFFIX ".record"

enum {
    SWEEP_ROUNDS = 100,
    SWEEP_PAUSE_US = 20000,
};

struct NmProcess {
    NmProcesses *processes;
    char *name, *socket_path, *record_path;
    const NmProcessHandlers *handlers;
    void *data;
    Channel *channel;    /* NULL once the process is ending */
    GPtrArray *deferred; /* Commands, until the launch */
    bool is_adopted;
    Nmd__Leader *lost;
    Nmd__Exit *exit;
};

static void process_free(void *data)
{
    NmProcess *process = data;

    g_clear_pointer(&process->channel, channel_free);
    g_clear_pointer(&process->deferred, g_ptr_array_unref);
    nm_message_free(process->lost);
    nm_message_free(process->exit);
    g_free(process->name);
    g_free(process->socket_path);
    g_free(process->record_path);
    g_free(process);
}

bool nm_processes_open(NmProcesses *processes, const char *state_dir, GError **error)
{
    g_autofree char *boot_id = nm_boot_id_read();
    NmProcessInfo init = {};

    /* A node inside a Docker container restarts with the same boot id, and hands out the same pids again. */
    nm_process_info_read(1, &init);
    processes->pid_space = g_strdup_printf("%s/%" G_GUINT64_FORMAT, boot_id, init.start_ticks);
    processes->run_dir = g_build_filename(state_dir, "run", NULL);
    processes->by_name = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, process_free);
    return g_mkdir_with_parents(processes->run_dir, 0700) == 0 ||
           error_set_errno(error, "cannot create %s", processes->run_dir);
}

void nm_processes_close(NmProcesses *processes)
{
    g_clear_pointer(&processes->by_name, g_hash_table_unref);
    g_clear_pointer(&processes->run_dir, g_free);
    g_clear_pointer(&processes->pid_space, g_free);
}

static void remove_files(const GError *error, void *data)
{
    NmProcess *process = data;

    if (error != NULL) {
        nm_store_flush(process->processes->store, remove_files, process);
        return;
    }
    unlink(process->socket_path);
    unlink(process->record_path);
    g_hash_table_remove(process->processes->by_name, process->name);
}

static void report_exit(void *data)
{
    NmProcess *process = data;

    if (process->handlers != NULL)
        process->handlers->on_exit(process->data, process->exit);
    nm_store_flush(process->processes->store, remove_files, process);
}

static void report_exit_event(void *process, int)
{
    report_exit(process);
}

static void disconnect(NmProcess *process)
{
    g_clear_pointer(&process->channel, channel_free);
    g_clear_pointer(&process->deferred, g_ptr_array_unref);
}

static void end(NmProcess *process)
{
    disconnect(process);
    nm_dispatcher_post(process->processes->dispatcher, report_exit_event, process, 0, NULL);
}

static void set_exit(NmProcess *process, int code, const char *launch_error)
{
    Nmd__Exit exit = NMD__EXIT__INIT;

    exit.code = code;
    exit.error = (char *)launch_error;
    nm_message_replace(&process->exit, &exit.base);
}

void nm_process_fail(NmProcess *process, const char *cause)
{
    set_exit(process, NM_EXIT_LAUNCH_FAILED, cause);
    end(process);
}

static bool kill_session(pid_t session)
{
    g_autoptr(GArray) table = nm_process_table_read();
    bool found = false;

    for (unsigned i = 0; i < table->len; i++) {
        const NmProcessInfo *member = &g_array_index(table, NmProcessInfo, i);

        /* A process without memory has ended, and waits for init. */
        if (member->session != session || member->virtual_bytes == 0)
            continue;
        g_autoptr(GPtrArray) descendants = nm_process_table_find_descendants(table, member->pid);

        found = kill(member->pid, SIGKILL) == 0 || found;
        for (unsigned j = 0; j < descendants->len; j++)
            kill(((const NmProcessInfo *)descendants->pdata[j])->pid, SIGKILL);
    }
    return found;
}

/* The parent was killed, so nothing holds its descendants together but their session and cgroups. */
static void sweep(void *data)
{
    const NmProcess *process = data;
    const Nmd__Leader *leader = process->lost;
    NmProcessInfo info;
    bool is_ours = leader->pid != 0 && !(nm_process_info_read((pid_t)leader->pid, &info) &&
                                         info.start_ticks > leader->start_ticks);

    for (int round = 0; round < SWEEP_ROUNDS; round++) {
        bool found = is_ours && kill_session((pid_t)leader->pid);

        nm_cgroup_kill(leader->cgroups, leader->n_cgroups);
        if (nm_cgroup_remove(leader->cgroups, leader->n_cgroups) && !found)
            return;
        g_usleep(SWEEP_PAUSE_US);
    }
}

static void end_by_record(NmProcess *process)
{
    Nmd__Report *record = nm_parent_read_record(process->record_path);

    disconnect(process);
    if (record == NULL && !process->is_adopted) {
        set_exit(process, NM_EXIT_LAUNCH_FAILED, "cannot start a process for the container");
    } else if (record != NULL && record->exit != NULL) {
        process->exit = g_steal_pointer(&record->exit);
    } else if (record != NULL) {
        set_exit(process, NM_EXIT_LOST, "The container's exit code was lost with its parent process.");
        if (g_str_equal(record->leader->pid_space, process->processes->pid_space))
            process->lost = g_steal_pointer(&record->leader);
    }
    nm_message_free(record);
    if (process->lost != NULL)
        pool_submit(process->processes->pool, "sweep", 1, 0, sweep, report_exit, process);
    else
        end(process);
}

static void on_message(Channel *, const void *message, void *data)
{
    const Nmd__Report *report = message;
    NmProcess *process = data;

    if (report->exit != NULL) {
        nm_message_replace(&process->exit, &report->exit->base);
        end(process);
    } else if (process->handlers != NULL && report->leader != NULL) {
        process->handlers->on_start(process->data, report->leader);
    } else if (process->handlers != NULL) {
        process->handlers->on_report(process->data, report);
    }
}

static void on_close(Channel *, const GError *, void *data)
{
    end_by_record(data);
}

static bool connect_to_parent(NmProcess *process, GError **error)
{
    static const ChannelHandlers handlers = {&nmd__report__descriptor, on_message, on_close};
    int fd = channel_connect(process->socket_path, error);

    if (fd >= 0)
        process->channel = channel_new(fd, &handlers, process);
    return fd >= 0;
}

static NmProcess *add(NmProcesses *processes, const char *name, const NmProcessHandlers *handlers, void *data)
{
    NmProcess *process = g_new(NmProcess, 1);

    *process = (NmProcess){processes, g_strdup(name), .handlers = handlers, .data = data};
    process->socket_path = g_build_filename(processes->run_dir, name, NULL);
    process->record_path = g_strconcat(process->socket_path, RECORD_SUFFIX, NULL);
    g_hash_table_insert(processes->by_name, process->name, process);
    return process;
}

bool nm_processes_have_name(const NmProcesses *processes, const char *name)
{
    return g_hash_table_contains(processes->by_name, name);
}

NmProcess *nm_process_new(NmProcesses *processes, const char *name, const NmProcessHandlers *handlers,
                          void *data, GError **error)
{
    NmProcess *process = add(processes, name, handlers, data);
    auto_fd int listener = channel_listen(process->socket_path, error);

    process->deferred = g_ptr_array_new_with_free_func(nm_message_free);
    if (listener >= 0 && connect_to_parent(process, error) &&
        nm_launcher_spawn(processes->launcher, listener, error))
        return process;
    remove_files(NULL, process);
    return NULL;
}

NmProcess *nm_process_adopt(NmProcesses *processes, const char *name, const NmProcessHandlers *handlers,
                            void *data)
{
    NmProcess *process = add(processes, name, handlers, data);

    process->is_adopted = true;
    if (!connect_to_parent(process, NULL))
        end_by_record(process);
    return process;
}

void nm_processes_end_orphans(NmProcesses *processes)
{
    g_autoptr(GDir) listing = g_dir_open(processes->run_dir, 0, NULL);
    Nmd__Command command = NMD__COMMAND__INIT;

    NM_SET(command, kill, true);
    for (const char *entry; listing != NULL && (entry = g_dir_read_name(listing)) != NULL;) {
        size_t suffix = g_str_has_suffix(entry, RECORD_SUFFIX) ? strlen(RECORD_SUFFIX) : 0;
        g_autofree char *name = g_strndup(entry, strlen(entry) - suffix);

        if (!nm_processes_have_name(processes, name))
            nm_process_send(nm_process_adopt(processes, name, NULL, NULL), &command);
    }
}

static void on_committed(const GError *error, void *data)
{
    NmProcess *process = data;

    if (nm_process_awaits_launch(process) && error != NULL)
        nm_process_fail(process, error->message);
    else if (nm_process_awaits_launch(process))
        process->handlers->on_committed(process->data);
}

void nm_process_await_commit(NmProcess *process)
{
    nm_store_flush(process->processes->store, on_committed, process);
}

bool nm_process_awaits_launch(const NmProcess *process)
{
    return process->deferred != NULL;
}

void nm_process_launch(NmProcess *process, Nmd__Launch *launch)
{
    g_autoptr(GPtrArray) deferred = g_steal_pointer(&process->deferred);
    Nmd__Command command = NMD__COMMAND__INIT;

    launch->record_path = process->record_path;
    launch->pid_space = process->processes->pid_space;
    command.launch = launch;
    if (nmd__command__get_packed_size(&command) > CHANNEL_MAX_MESSAGE) {
        nm_process_fail(process, "the container's script and links are over the limit of 64 MB");
        return;
    }
    channel_send(process->channel, &command.base);
    for (unsigned i = 0; i < deferred->len; i++)
        channel_send(process->channel, deferred->pdata[i]);
    channel_flush(process->channel);
}

void nm_process_send(NmProcess *process, const Nmd__Command *command)
{
    if (process->deferred != NULL && (command->terminate || command->kill))
        end(process);
    else if (process->deferred != NULL)
        g_ptr_array_add(process->deferred, proto_copy(&command->base));
    else if (process->channel != NULL)
        channel_send(process->channel, &command->base);
}
