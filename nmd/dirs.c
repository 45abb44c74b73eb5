#include "nmd/dirs.h"

NmDirs *nm_dirs_new(char **paths, void (*on_change)(void *data), void *data)
{
    NmDirs *dirs = g_new(NmDirs, 1);
    unsigned count = g_strv_length(paths);

    *dirs = (NmDirs){g_new0(NmDir, count), count, on_change, data};
    for (unsigned i = 0; i < count; i++)
        dirs->dirs[i].path = g_strdup(paths[i]);
    return dirs;
}

void nm_dirs_free(NmDirs *dirs)
{
    for (unsigned i = 0; i < dirs->count; i++) {
        g_free(dirs->dirs[i].path);
        g_free(dirs->dirs[i].problem);
    }
    g_free(dirs->dirs);
    g_free(dirs);
}

static NmDir *find(const NmDirs *dirs, const char *path)
{
    for (unsigned i = 0; i < dirs->count; i++) {
        if (g_str_equal(dirs->dirs[i].path, path))
            return &dirs->dirs[i];
    }
    return NULL;
}

static GStrv list(const NmDirs *dirs, bool with_full)
{
    GStrv paths = g_new0(char *, dirs->count + 1);

    for (unsigned i = 0, n = 0; i < dirs->count; i++) {
        if (dirs->dirs[i].problem == NULL || (with_full && dirs->dirs[i].full))
            paths[n++] = g_strdup(dirs->dirs[i].path);
    }
    return paths;
}

GStrv nm_dirs_get_good(const NmDirs *dirs)
{
    return list(dirs, false);
}

GStrv nm_dirs_get_readable(const NmDirs *dirs)
{
    return list(dirs, true);
}

void nm_dirs_set_problem(NmDirs *dirs, const char *path, const char *problem, bool full)
{
    NmDir *dir = find(dirs, path);

    full = full && problem != NULL;
    if (dir == NULL || (g_strcmp0(dir->problem, problem) == 0 && dir->full == full))
        return;
    g_free(dir->problem);
    dir->problem = g_strdup(problem);
    dir->full = full;
    if (dirs->on_change != NULL)
        dirs->on_change(dirs->data);
}

void nm_dirs_set_space(NmDirs *dirs, const char *path, guint64 total_bytes, guint64 free_bytes)
{
    NmDir *dir = find(dirs, path);

    if (dir != NULL) {
        dir->total_bytes = total_bytes;
        dir->free_bytes = free_bytes;
    }
}

const char *nm_dirs_choose(const NmDirs *dirs, char **paths)
{
    const char *chosen = paths[0];
    double total = 0;

    for (char **path = paths; *path != NULL; path++) {
        const NmDir *dir = find(dirs, *path);
        double weight = 1 + (dir == NULL ? 0 : (double)dir->free_bytes);

        total += weight;
        if (g_random_double_range(0, total) < weight)
            chosen = *path;
    }
    return chosen;
}

char *nm_dirs_describe_shortage(const NmDirs *dirs, const char *kind, double min_fraction)
{
    g_autoptr(GString) problems = g_string_new(NULL);
    unsigned n_bad = 0;

    for (unsigned i = 0; i < dirs->count; i++) {
        const NmDir *dir = &dirs->dirs[i];

        if (dir->problem != NULL)
            g_string_append_printf(problems, "%s%s : %s", n_bad++ > 0 ? " , " : "", dir->path, dir->problem);
    }
    if (n_bad < dirs->count && dirs->count - n_bad >= min_fraction * dirs->count)
        return NULL;
    return g_strdup_printf("%u/%u %s-dirs have errors: [ %s ]", n_bad, dirs->count, kind, problems->str);
}
