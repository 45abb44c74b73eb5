/* nmd's end of a container's parent. Dispatcher thread only.
 *
 * Each launch has a socket and a record file in the run directory, under a name of its own. They are all
 * that a later nmd needs to find the process, or to learn how it ended. */
#pragma once
#include "common/pool.h"
#include "nmd/dispatcher.h"
#include "nmd/launch/launcher.h"
#include "nmd/store.h"
#include "proto/nmd_store.pb-c.h"

typedef struct NmProcess NmProcess;

/* What all processes share. The node sets the first four fields, and nm_processes_open the rest. */
typedef struct {
    NmLauncher *launcher;
    NmDispatcher *dispatcher;
    Pool *pool;
    NmStore *store;
    char *run_dir, *pid_space;
    GHashTable *by_name;
} NmProcesses;

/* None is called before the function that causes it returns. */
typedef struct {
    /* Answers nm_process_await_commit, with nm_process_launch or nm_process_fail. */
    void (*on_committed)(void *data);
    void (*on_start)(void *data, const Nmd__Leader *leader);
    /* Has `out`, `err` or `killed`. */
    void (*on_report)(void *data, const Nmd__Report *report);
    /* `exit` is NULL if the command never ran. The process is freed afterwards, and its files go once the
     * changes that the handler has made to the store are committed. */
    void (*on_exit)(void *data, const Nmd__Exit *exit);
} NmProcessHandlers;

bool nm_processes_open(NmProcesses *processes, const char *state_dir, GError **error);
/* Leaves the processes running. */
void nm_processes_close(NmProcesses *processes);
/* Kills those in the run directory that nobody has adopted. */
void nm_processes_end_orphans(NmProcesses *processes);

bool nm_processes_have_name(const NmProcesses *processes, const char *name);

/* Starts a parent under an unused name. It waits for nm_process_launch. */
NmProcess *nm_process_new(NmProcesses *processes, const char *name, const NmProcessHandlers *handlers,
                          void *data, GError **error);
NmProcess *nm_process_adopt(NmProcesses *processes, const char *name, const NmProcessHandlers *handlers,
                            void *data);

/* A launch follows the commit of its record, or else a later nmd could make it again. */
void nm_process_await_commit(NmProcess *process);
bool nm_process_awaits_launch(const NmProcess *process);
/* Fills in record_path and pid_space. */
void nm_process_launch(NmProcess *process, Nmd__Launch *launch);
/* Before the launch, `terminate` and `kill` prevent it, and other commands wait for it. */
void nm_process_send(NmProcess *process, const Nmd__Command *command);
/* Ends one that awaits its launch, with NM_EXIT_LAUNCH_FAILED. */
void nm_process_fail(NmProcess *process, const char *cause);
