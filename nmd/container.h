/* One container, from its start request until it is forgotten. Dispatcher thread only.
 *
 * Modules read the fields, and change a container only through the functions here. A pointer to one is valid
 * until NM_CONTAINER_FORGOTTEN. Requests take effect in memory at once; call nm_store_flush before
 * acknowledging one. No function calls an observer before it returns. */
#pragma once
#include "proto/nmd_store.pb-c.h"
#include <glib.h>
#include <sys/types.h>

typedef struct NmApplication NmApplication;

typedef enum {
    NM_STATE_NEW,
    NM_STATE_LOCALIZING,
    NM_STATE_SCHEDULED,
    NM_STATE_RUNNING,
    NM_STATE_RELAUNCHING,
    NM_STATE_REINITIALIZING,
    NM_STATE_REINITIALIZING_AWAITING_KILL,
    NM_STATE_KILLING,
    NM_STATE_EXITED_WITH_FAILURE,
    NM_STATE_DONE,
    NM_N_STATES
} NmContainerState;

/* YARN's ContainerExitStatus. */
enum {
    NM_EXIT_LAUNCH_FAILED = -1,
    NM_EXIT_ABORTED = -100,
    NM_EXIT_DISKS_FAILED = -101,
    NM_EXIT_PREEMPTED = -102,
    NM_EXIT_OVER_VIRTUAL_MEMORY = -103,
    NM_EXIT_OVER_PHYSICAL_MEMORY = -104,
    NM_EXIT_KILLED_BY_APPMASTER = -105,
    NM_EXIT_KILLED_BY_RESOURCEMANAGER = -106,
    NM_EXIT_KILLED_AFTER_APP_COMPLETION = -107,
    NM_EXIT_KILLED_BY_SCHEDULER = -108,
    NM_EXIT_EXCESS_LOGS = -109,
    NM_EXIT_INVALID = -1000, /* not ended yet, or localization failed */
    NM_EXIT_SIGKILL = 137,
    NM_EXIT_SIGTERM = 143,
    NM_EXIT_LOST = 154,
};

typedef enum {
    NM_FETCH_PENDING,
    NM_FETCH_READY,
    NM_FETCH_FAILED,
} NmFetchState;

/* One link of a container, and the resource behind it. */
typedef struct {
    Nmd__Link *link;
    NmFetchState state;
    char *error;
    uint64_t resource_id;
    char *path;
    uint64_t source_bytes;
    bool cached;
    int64_t requested_ms, ready_ms;
    uint64_t blocked_us;
    unsigned index;      /* its name towards locfs */
    unsigned generation; /* the re-initialization that asked for it */
} NmFetch;

/* Milliseconds since 1970, or 0 until it happens. */
typedef struct {
    int64_t requested_ms, localized_ms, launched_ms, ended_ms;
} NmTimeline;

typedef struct {
    uint64_t physical_bytes, virtual_bytes;
    double cores;
} NmUsage;

typedef struct NmContainer {
    const char *id, *user;
    NmApplication *application;
    Nmd__Start *start; /* with the current allocation, and the current context but for its links */
    int state;         /* an NmContainerState */
    int exit_status;   /* NM_EXIT_INVALID until DONE */
    bool killed;       /* it ended, or is ending, on request */
    GString *diagnostics;
    NmTimeline timeline;
    GPtrArray *fetches;        /* of NmFetch */
    const NmFetch *held_up_by; /* the last to be ready before launch, or NULL */
    uint64_t blocked_us;       /* how long reads of its resources have waited for bytes */
    pid_t pid;                 /* 0 while it has no process */
    char *work_dir, *log_dir;  /* NULL before launch */
    NmUsage usage;             /* as last sampled */
    struct NmContainerPrivate *priv;
} NmContainer;

const char *nm_container_get_state_name(const NmContainer *container);

/* Ends it with all its descendants; does nothing if it is already ending. `status` is reported unless the
 * process exits with a code of its own. */
void nm_container_stop(NmContainer *container, int status, const char *diagnostics);

/* To the process group. Does nothing without a process. */
void nm_container_signal(NmContainer *container, int number);

/* Copies the allocation. Fails with NODE_ERROR_INVALID unless its version is higher. */
bool nm_container_update(NmContainer *container, const Nmd__Allocation *allocation, GError **error);

/* These five fail with NODE_ERROR_INVALID and stock's message unless the container is running and
 * guaranteed; rollback and commit also need an uncommitted re-initialization. They copy their arguments. */
bool nm_container_localize(NmContainer *container, Nmd__Link *const *links, size_t n_links, GError **error);
bool nm_container_reinitialize(NmContainer *container, const Nmd__Context *context, bool auto_commit,
                               GError **error);
bool nm_container_restart(NmContainer *container, GError **error);
bool nm_container_rollback(NmContainer *container, GError **error);
bool nm_container_commit(NmContainer *container, GError **error);

/* Drops a DONE container, whose result has been seen, in a later turn of the loop. Otherwise it stays until
 * its application has finished. Does nothing in other states. */
void nm_container_forget(NmContainer *container);
