/* The directories above the resources, made from what the tracker has committed. For any thread. */
#pragma once
#include "locfs/content/disks.h"
#include "locfs/fs/inode.h"
#include <sys/stat.h>

/* False if there is no such directory any more. */
bool skeleton_stat(const Disk *disk, DbView *view, fuse_ino_t inode, struct stat *status);

/* The child's inode, or 0. */
fuse_ino_t skeleton_lookup(const Disk *disk, DbView *view, fuse_ino_t parent, const char *name);

/* Returns false to stop. A listing that starts at `next` continues after this child. */
typedef bool (*SkeletonVisitor)(void *data, const char *name, fuse_ino_t inode, uint64_t next);

/* Visits the children from a position, which is 0 for the first. */
void skeleton_list(const Disk *disk, DbView *view, fuse_ino_t directory, uint64_t position,
                   SkeletonVisitor visit, void *data);

/* These tell the kernel that what it has cached is out of date. */
void skeleton_invalidate_scope_listing(const Disk *disk, uint64_t scope_id);
void skeleton_invalidate_user_listing(const Disk *disk);
/* The rest block, and silently detach whatever is mounted beneath. */
void skeleton_forget_resource(const Disk *disk, uint64_t scope_id, uint64_t id);
void skeleton_forget_content(const Disk *disk, uint64_t id);
void skeleton_forget_scope(const Disk *disk, uint64_t id);
void skeleton_forget_refreshed(const Disk *disk);
