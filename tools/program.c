#include "tools/program.h"
#include "common/error.h"

char *program_find(const char *name, GError **error)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *dir = g_path_get_dirname(self != NULL ? self : "/");
    g_autofree char *installed = g_build_filename(dir, name, NULL);
    g_autofree char *built = g_build_filename(dir, "..", name, name, NULL);
    const char *places[] = {installed, built, name};

    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        char *path = g_find_program_in_path(places[i]);

        if (path != NULL)
            return path;
    }
    error_format(error, NODE_ERROR_NOT_FOUND, "cannot find %s in %s or on PATH", name, dir);
    return NULL;
}
