/* The local dirs: their mounts, and the health of the disks beneath. */
#pragma once
#include "locfs/worker.h"

typedef struct Disks Disks;

typedef struct {
    /* Any thread may read these. A disk that could not be mounted has no session and no store. */
    Worker *worker;
    unsigned number;
    const char *path;
    struct fuse_session *session;
    struct Refresh *refresh;
    int store_fd;
    Tracker__Disk history; /* but only its count of failures */

    char *problem; /* why it takes no new work, or NULL */
    bool full;     /* the problem is only lack of space */
    uint64_t total_bytes, free_bytes;
    bool probing;
    guint timer;
    GQueue settlements; /* settle.c's; the first is under way */
} Disk;

/* on_change is called after each probe that finds a problem, or finds it gone. */
Disks *disks_new(Worker *worker, void (*on_change)(Disk *disk));
/* Starts serving each mount, with its Disk as the user data, and probing each disk. */
bool disks_serve(Disks *disks, const struct fuse_lowlevel_ops *operations, GError **error);

/* Before the worker ends: records which disks have failed since their last probe. Blocks. */
void disks_leave(Disks *disks);

/* These three are for any thread. */
unsigned disks_get_count(const Disks *disks);
Disk *disks_get(Disks *disks, unsigned number);
Disk *disks_find(Disks *disks, const char *path);

/* The next good disk in turn that is not in `tried`, or NULL. */
Disk *disks_choose(Disks *disks, GPtrArray *tried);

/* Whether what is stored there can be used. Accepts NULL. */
bool disk_is_readable(const Disk *disk);
/* Probes now, after an error. */
void disk_suspect(Disk *disk);
/* Takes the disk out until a probe succeeds. */
void disk_fail(Disk *disk, const char *problem);

/* Queues work that touches only this disk, so that a hung disk holds up no other. For any thread. */
void disk_submit(Disk *disk, int priority, PoolFunc work, PoolFunc done, void *data);

/* *described is one allocation, which the caller frees. Its strings are borrowed. */
void disks_describe(Disks *disks, Locfs__Disk ***described, size_t *count);
