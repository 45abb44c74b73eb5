/* The mounts of our namespace. Reading them touches no filesystem, so it never blocks. */
#pragma once
#include <glib.h>
#include <sys/types.h>

typedef struct {
    dev_t device;
    char *root; /* the directory of its filesystem that it shows */
    char *path, *type, *source;
} MountEntry;

/* MountEntries, oldest first. */
GPtrArray *mount_table_read(GError **error);

/* The newest mount at exactly that path, or NULL. */
const MountEntry *mount_table_find(const GPtrArray *table, const char *path);
