/* The FUSE operations. They keep no state between requests. Their user data is the mount's Disk. */
#pragma once
#include <fuse_lowlevel.h>

/* How long the kernel may keep what it is told. What changes is invalidated. */
#define FS_FOREVER_S 1e9

extern const struct fuse_lowlevel_ops fs_operations;
