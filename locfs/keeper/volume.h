/* One local dir and its mount. Whatever could block on the disk happens in a child process, so that a hung
 * disk stops only its own volume. Keeper only; the worker and the helper read their copies. */
#pragma once
#include "locfs/keeper/ledger.h"
#include "locfs/keeper/place.h"
#include "locfs/keeper/settings.h"

typedef enum {
    VOLUME_DOWN,
    VOLUME_CHECKING, /* the child is opening the directory, and making sure that nobody else uses it */
    VOLUME_CHECKED,
    VOLUME_MOUNTING,
    VOLUME_MOUNTED,
} VolumeState;

/* The descriptors that make up a mounted volume. */
typedef enum {
    VOLUME_DIR,  /* the real directory under the mount, as a place */
    VOLUME_ROOT, /* the mount's root, as a place */
    VOLUME_DEVICE,
    VOLUME_LEDGER,
    VOLUME_N_FDS,
} VolumeFd;

typedef struct {
    const char *path; /* as configured */
    char *name;       /* the same for this node and path in every run: the mount's source */
    VolumeState state;
    GError *problem; /* why it is not mounted; NULL if it is */

    int child_socket;
    int64_t retry_at_ms;
    PlaceStatus dir_status; /* of the real directory, once checked */

    int fds[VOLUME_N_FDS];
    Ledger *ledger;
    char *real_path;
    dev_t mount_device;
} Volume;

void volume_init(Volume *volume, const Settings *settings, const char *path);
/* Frees it and closes its descriptors, but unmounts nothing. */
void volume_clear(Volume *volume);

/* DOWN to CHECKING. */
void volume_check(Volume *volume, const Settings *settings);
/* CHECKED to MOUNTING. */
void volume_mount(Volume *volume);
/* Call when child_socket is readable. Moves on by one state, or to DOWN. */
void volume_hear_child(Volume *volume, const Settings *settings);

/* DOWN to MOUNTED, with the descriptors of an existing mount in `fds`. */
bool volume_adopt(Volume *volume, GError **error);

/* From any state to DOWN, for the reason given, which it takes. Returns the process that is removing the
 * mount, or 0. */
pid_t volume_release(Volume *volume, const Settings *settings, GError *why);
