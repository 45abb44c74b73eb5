/* What the files of the core share with one another, and with nobody else. Dispatcher thread only. */
#pragma once
#include "common/error.h"
#include "common/machine.h"
#include "nmd/launch/cgroup.h"
#include "nmd/launch/process.h"
#include "nmd/messages.h"
#include "nmd/node.h"
#include "nmd/settings.h"

typedef struct NmLocalizer NmLocalizer;
typedef struct NmMonitor NmMonitor;

typedef struct {
    const NmModule *module;
    void *state;
} NmStartedModule;

typedef struct {
    int64_t memory_mb;
    int vcores;
    unsigned queue_limit;             /* the ResourceManager's, or G_MAXUINT */
    GQueue arrivals;                  /* newly SCHEDULED */
    GQueue guaranteed, opportunistic; /* waiting for capacity */
    GQueue allocated;                 /* oldest first */
    bool pass_is_posted;
} NmScheduler;

struct NmNode {
    const Conf *conf;
    NmSettings settings;
    Account *account;
    Security *security;
    NmCgroups *cgroups;
    char *state_dir;
    int state_lock;
    Pool *pool;
    NmDispatcher *dispatcher;
    NmStore *store;
    bool has_rebooted; /* since the store's contents were written */
    NmProcesses processes;
    NmLocalizer *localizer;
    NmScheduler scheduler;
    NmMonitor *monitor;
    NmUsage machine_usage;

    NmIdentity identity;
    NmDirs *local_dirs, *log_dirs;
    GHashTable *health_problems; /* by source */
    GHashTable *applications, *containers;
    uint64_t next_serial;
    GArray *modules; /* of NmStartedModule */
    GPtrArray *services;

    NmPhase phase;
    unsigned n_holds;
    bool is_ready, leaves_containers, has_announced_stop, has_failed, has_ended;
    guint deadline_source;
};

struct NmApplicationPrivate {
    uint64_t serial;
    GStrv local_dirs; /* those that have its directory */
    bool is_opening;  /* locfs has yet to say which they are */
    uint64_t locfs_tag;
    bool is_started, is_closing, is_closed;
    unsigned n_live, n_holds;
    GHashTable *served; /* the services that have its current data */
    guint deletion_source;
};

/* Whoever waits for a container of `nmctl run`. It must answer output with nm_container_consume. */
typedef struct {
    void (*on_output)(void *data, const Nmd__Report *report);
    void (*on_warning)(void *data, const char *warning);
    void *data;
} NmWatcher;

struct NmContainerPrivate {
    uint64_t serial;
    GList in_application, in_scheduler;
    GQueue *scheduler_queue;
    bool is_forgotten;

    bool is_holder; /* locfs knows it */
    unsigned next_index, n_awaited;

    /* A re-initialization runs `next`, and until it is committed can go back to `previous`. */
    unsigned generation;
    Nmd__Version *next, *previous, *next_previous;
    GArray *failures_ms;
    guint retry_source;

    NmProcess *process;
    unsigned launches;
    bool is_adopted, awaits_sigkill, is_measuring_logs;
    pid_t parent_pid;
    int kill_status;
    uint64_t cpu_ticks;

    NmWatcher watcher;
};

/* node.c */

void nm_node_announce(NmNode *node, NmNodeEvent event);
void nm_node_announce_application(NmApplication *application, NmApplicationEvent event);
void nm_node_announce_container(NmContainer *container, NmContainerEvent event);
const NmService *nm_node_find_service(const NmNode *node, const char *name);
/* Why no container can be launched, or NULL. */
char *nm_node_describe_disk_shortage(const NmNode *node);

/* lifecycle.c */

/* The checks of a start that create nothing. */
bool nm_node_check(const Conf *conf, GError **error);
/* Takes the launcher. The modules, ended by NULL, and conf must outlive the node. */
NmNode *nm_node_new(const Conf *conf, NmLauncher *launcher, const NmModule *const *modules, GError **error);
/* Runs the dispatcher until the node has stopped. Returns false if a failure stopped it. */
bool nm_node_run(NmNode *node);
/* Stops the modules and syncs the store. After that the process may end. */
void nm_node_close(NmNode *node);
/* Also waits for the pool, which a hung disk can hold up for ever. */
void nm_node_free(NmNode *node);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(NmNode, nm_node_free)
/* With a negative timeout it waits for as long as it takes. */
void nm_node_drain(NmNode *node, int64_t timeout_ms);
/* Call after a change that may let the node become ready, or go on stopping. */
void nm_node_advance(NmNode *node);

/* application.c */

extern const Machine nm_application_machine;

/* Copies the record, and adds the application to the node, which owns it. */
NmApplication *nm_application_new(NmNode *node, const Nmd__ApplicationRecord *record);
NmApplication *nm_application_ref(NmApplication *application);
void nm_application_unref(void *application);
void nm_application_admit(NmApplication *application, NmContainer *container);
/* Goes on from its record, once its containers have been read. */
void nm_application_resume(NmApplication *application);
void nm_application_on_container_done(NmApplication *application);
/* locfs's answers. `error` is NULL on success. */
void nm_application_on_opened(NmApplication *application, char **local_dirs, size_t n_dirs,
                              const char *error);
void nm_application_on_closed(NmApplication *application);
/* Does not wait for delete.debug-delay-sec. */
void nm_application_hurry(NmApplication *application);
/* <local dir>/usercache/<user>/appcache/<application>, and the container's directory in it if one is given.
 */
char *nm_application_get_dir(const NmApplication *application, const char *local_dir, const char *container);

/* container_machine.c */

typedef enum {
    NM_EVENT_INIT,
    NM_EVENT_LOCALIZED,
    NM_EVENT_RESOURCE_FAILED, /* with the cause */
    NM_EVENT_RESOURCE_LOST,   /* likewise */
    NM_EVENT_LAUNCH,
    NM_EVENT_SUCCEEDED, /* these three come with an Nmd__Exit */
    NM_EVENT_FAILED,
    NM_EVENT_SIGNALLED,
    NM_EVENT_NEVER_RAN,
    NM_EVENT_KILL, /* with an NmKill */
    NM_EVENT_REINITIALIZE,
    NM_EVENT_RETRY,
    NM_EVENT_ROLL_BACK,
    NM_EVENT_GIVE_UP,
    NM_N_EVENTS
} NmEvent;

typedef struct {
    int status;
    const char *diagnostics;
} NmKill;

extern const Machine nm_container_machine;

void nm_container_handle(NmContainer *container, NmEvent event, const void *argument);
/* Goes on from the state in its record. */
void nm_container_resume(NmContainer *container);
void nm_container_handle_exit(NmContainer *container, const Nmd__Exit *exit);

/* container.c */

/* Copies `start` but for its links and system credentials, and adds the container to the node, which owns it.
 */
NmContainer *nm_container_new(NmApplication *application, const Nmd__Start *start);
NmContainer *nm_container_ref(NmContainer *container);
void nm_container_unref(void *container);
NmNode *nm_container_get_node(const NmContainer *container);
void nm_container_note(NmContainer *container, const char *format, ...) G_GNUC_PRINTF(2, 3);
void nm_container_warn(NmContainer *container, const char *warning);
void nm_container_consume(NmContainer *container, size_t bytes);

/* admission.c: the limits on requests */

bool nm_allocation_check(const Nmd__Allocation *allocation, GError **error);
bool nm_context_check(const Nmd__Context *context, GError **error);
/* For links that are to join those that the container has. */
bool nm_links_check_room(const NmContainer *container, Nmd__Link *const *links, size_t n_links,
                         GError **error);

/* fetches.c */

void nm_fetch_free(void *fetch);
/* Adds pending fetches, which nm_localizer_acquire then asks for. Returns the position of the first. */
unsigned nm_fetches_add(NmContainer *container, Nmd__Link *const *links, size_t n_links, unsigned generation);
/* Counts those that the container's state waits for, and goes on if there are none. */
void nm_fetches_await(NmContainer *container);
/* Goes on if it waits for nothing more. */
void nm_fetches_check(NmContainer *container);
void nm_fetches_drop_newer(NmContainer *container, unsigned generation);
/* For each link name, the fetch that has it. */
GPtrArray *nm_fetches_get_linked(const NmContainer *container);
void nm_fetches_on_localized(NmContainer *container, const Locfs__Localized *event);
void nm_fetches_on_failed(NmContainer *container, const Locfs__Failed *event);
void nm_fetches_on_waited(NmContainer *container, const Locfs__Waited *event);

/* execution.c */

void nm_execution_start(NmContainer *container);
void nm_execution_adopt(NmContainer *container);
void nm_execution_terminate(NmContainer *container);
void nm_execution_kill(NmContainer *container);
void nm_execution_apply_limits(NmContainer *container);
/* Deletes the container's directories, after delete.debug-delay-sec. */
void nm_execution_clean_up(NmContainer *container);

/* plan.c */

/* Chooses work_dir and log_dir, or checks those of an earlier launch. Fails if the disks do not allow one. */
bool nm_plan_choose_dirs(NmContainer *container, GError **error);
/* Describes the launch to the container's process. */
void nm_plan_send(NmContainer *container);

/* records.c */

void nm_records_save_application(const NmApplication *application);
void nm_records_save_container(const NmContainer *container);
void nm_records_delete_application(const NmApplication *application);
void nm_records_delete_container(const NmContainer *container);
/* Makes the stored applications and containers, without resuming them. */
void nm_records_load(NmNode *node);

/* scheduler.c */

void nm_scheduler_add(NmContainer *container);
/* For a container that had its capacity before a restart. */
void nm_scheduler_restore(NmContainer *container);
void nm_scheduler_remove(NmContainer *container);
void nm_scheduler_on_update(NmContainer *container);
void nm_scheduler_poke(NmNode *node);

/* localizer.c */

NmLocalizer *nm_localizer_new(NmNode *node);
void nm_localizer_free(NmLocalizer *localizer);
bool nm_localizer_is_attached(const NmLocalizer *localizer);
void nm_localizer_open(NmApplication *application);
void nm_localizer_close(NmApplication *application);
void nm_localizer_set_credentials(NmApplication *application);
/* Asks for the fetches from that position on. */
void nm_localizer_acquire(NmContainer *container, unsigned position);
void nm_localizer_release(NmContainer *container);
/* Call when a container's awaits_sigkill has been cleared. */
void nm_localizer_confirm_kills(NmLocalizer *localizer);

/* monitor.c */

NmMonitor *nm_monitor_new(NmNode *node);
void nm_monitor_free(NmMonitor *monitor);
/* Stock's diagnostics for a container over its physical or virtual limit. */
char *nm_monitor_describe_excess(const NmContainer *container, const NmUsage *usage, bool is_virtual);

/* log_monitor.c */

extern const NmModule nm_log_monitor_module;
