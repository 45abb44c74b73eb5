/* Privileged work on directories that users may be changing meanwhile. A place is an O_PATH descriptor,
 * reached without following a symlink. A function that takes no GError fails with errno set. */
#pragma once
#include <glib.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
    uid_t uid;
    gid_t gid;
    mode_t mode;
} Ownership;

typedef struct {
    dev_t device;
    uint64_t inode;
    Ownership ownership;
} PlaceStatus;

/* Never asks a FUSE server. */
bool place_examine(int place, PlaceStatus *status);
bool place_is_on(int place, dev_t device);

/* The directory at a relative path without "..". */
int place_open(int dir, const char *path);

/* Opens a directory of the same filesystem, made if need be in place of whatever has the name, and gives it
 * that owner and mode. */
int place_make(int dir, const char *name, Ownership ownership, GError **error);

/* The same for ourselves alone, but refusing one that someone else has made. */
int place_make_private(int dir, const char *name, GError **error);

/* The names in a directory, or none if it cannot be read. */
GPtrArray *place_list(int place);

/* Gives a directory with all it holds to a user, unless the directory is that user's already. */
bool place_give_tree(int place, uid_t uid, gid_t gid, GError **error);

/* The disk space that a tree takes. */
uint64_t place_measure_tree(int place);

/* mount(2) on a place. */
bool place_mount(const char *source, int target, const char *type, unsigned long flags, const char *options);
bool place_bind(int source, int target);
/* Detaches the mount whose root this is, with all mounts below it. */
bool place_detach(int root, int extra_flags);

/* The place's absolute path, or NULL. */
char *place_get_path(int place);

/* The rest of `path` if it lies strictly below `dir`, else NULL. Compares text only. */
const char *place_path_below(const char *path, const char *dir);
