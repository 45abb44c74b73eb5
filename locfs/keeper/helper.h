/* The privileged process that does for one worker what the worker may not. It trusts nothing in a call.
 *
 * The worker sends it sockets, and gets a thread for each. On one of those it sends a Call and receives an
 * outcome, any number of times. Both are forks of one keeper, so they agree on the layout. */
#pragma once
#include "locfs/keeper/estate.h"
#include <limits.h>

typedef enum {
    CALL_OPEN_FILE,
    CALL_OPEN_STORE,
    CALL_MOUNT_USER,
    CALL_MOUNT_APPLICATION,
    CALL_REMOVE_APPLICATION,
    CALL_MOUNT_OVERLAY,
    CALL_UNMOUNT_OVERLAY,
    CALL_DISCARD_OVERLAY,
    CALL_MEASURE_OVERLAY,
    CALL_LIST_REFRESHED,
    CALL_RESET_DISK,
    CALL_REMOVE_STRAYS, /* comes with a file that has a live application on each line */
    CALL_N_KINDS,
} CallKind;

typedef struct {
    uint32_t kind, disk;
    uint64_t id; /* of the scope or the resource; for CALL_REMOVE_STRAYS, the size of the file */
    uint64_t content_id;
    int64_t mtime_ns;
    uid_t uid;
    gid_t gid;
    uint32_t n_groups;
    char user[NAME_MAX + 1], application[NAME_MAX + 1], path[PATH_MAX];
    gid_t groups[ACCOUNT_MAX_GROUPS];
} Call;

/* Serves until the keeper kills it. When a volume's path no longer leads to its mount, it sends the volume's
 * number, an unsigned, to the keeper. */
[[noreturn]] void helper_run(const Estate *estate, int worker_socket, int keeper_socket);
