/* Reaching the real directory behind a yarn.nodemanager.local-dirs entry. */
#pragma once
#include "locfs/keeper/settings.h"

#define LOCFS_MOUNT_TYPE "fuse.locfs"

/* Returns a place, creating the directory if need be and clearing what a dead keeper left mounted on it.
 * Mounts from `source` are known to be dead. Fails with NODE_ERROR_IN_USE if another locfs serves it.
 * Blocks if the disk hangs. */
int local_dir_open(const Settings *settings, const char *path, const char *source, GError **error);
