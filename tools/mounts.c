#include "tools/mounts.h"
#include "common/conf/layout.h"
#include "common/error.h"
#include <mntent.h>
#include <stdlib.h>
#include <string.h>

GStrv mounts_find(const Conf *conf, GError **error)
{
    g_auto(GStrv) dirs = layout_get_dirs(conf, "yarn.nodemanager.local-dirs", error);

    if (dirs == NULL)
        return NULL;
    for (char **dir = dirs; *dir != NULL; dir++) {
        char *real = realpath(*dir, NULL);

        if (real != NULL) {
            g_free(*dir);
            *dir = real;
        }
    }
    FILE *table = setmntent("/proc/self/mounts", "re");
    if (table == NULL) {
        error_format_errno(error, "cannot read /proc/self/mounts");
        return NULL;
    }
    GPtrArray *found = g_ptr_array_new();
    for (const struct mntent *entry = getmntent(table); entry != NULL; entry = getmntent(table)) {
        if (strcmp(entry->mnt_type, "fuse.locfs") == 0 &&
            g_strv_contains((const char *const *)dirs, entry->mnt_dir))
            g_ptr_array_add(found, g_strdup(entry->mnt_dir));
    }
    endmntent(table);
    g_ptr_array_add(found, NULL);
    return (GStrv)g_ptr_array_free(found, false);
}
