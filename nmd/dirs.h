/* The node's local dirs, or its log dirs, and which of them are good. Dispatcher thread only. */
#pragma once
#include <glib.h>

typedef struct {
    char *path;
    char *problem; /* NULL if the dir is good */
    bool full;     /* it takes no new work, but can be read */
    guint64 total_bytes, free_bytes;
} NmDir;

typedef struct {
    NmDir *dirs; /* in the configuration's order; the paths never change */
    unsigned count;
    void (*on_change)(void *data);
    void *data;
} NmDirs;

NmDirs *nm_dirs_new(char **paths, void (*on_change)(void *data), void *data);
void nm_dirs_free(NmDirs *dirs);

/* The caller frees these. Readable dirs are the good ones and the full ones. */
GStrv nm_dirs_get_good(const NmDirs *dirs);
GStrv nm_dirs_get_readable(const NmDirs *dirs);

/* A NULL problem makes the dir good again. Unknown paths are ignored. */
void nm_dirs_set_problem(NmDirs *dirs, const char *path, const char *problem, bool full);
void nm_dirs_set_space(NmDirs *dirs, const char *path, guint64 total_bytes, guint64 free_bytes);

/* One of `paths`, which is not empty, drawn at random by free space. */
const char *nm_dirs_choose(const NmDirs *dirs, char **paths);

/* Stock's report if less than min_fraction of the dirs are good, else NULL. `kind` is "local" or "log". */
char *nm_dirs_describe_shortage(const NmDirs *dirs, const char *kind, double min_fraction);
