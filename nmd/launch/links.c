#include "nmd/launch/links.h"
#include "common/error.h"
#include <errno.h>
#include <unistd.h>

static bool create(const char *path, const char *target, bool replace)
{
    if (symlink(target, path) == 0)
        return true;
    if (errno == ENOENT) {
        g_autofree char *parent = g_path_get_dirname(path);

        return g_mkdir_with_parents(parent, 0777) == 0 && symlink(target, path) == 0;
    }
    if (errno != EEXIST || !replace)
        return errno == EEXIST;
    return unlink(path) == 0 && symlink(target, path) == 0;
}

static bool make_one(const char *work_dir, const char *name, const char *target, bool replace,
                     GString *listing, GError **error)
{
    /* Like Hadoop's paths, this drops a slash at the end, and "x/..". */
    g_autofree char *path = g_canonicalize_filename(name, work_dir);
    bool made = create(path, target, replace);

    if (!made && errno == EISDIR) {
        /* Stock's ln puts the link inside a directory of that name, such as "tmp". */
        g_autofree char *base = g_path_get_basename(target);
        g_autofree char *inner = g_build_filename(path, base, NULL);

        made = create(inner, target, replace);
    }
    if (!made)
        return error_set_errno(error, "cannot link %s to %s", name, target);
    if (listing != NULL)
        g_string_append_printf(listing, "%s -> %s\n", name, target);
    return true;
}

bool nm_link_make(const char *work_dir, const char *name, const char *target, bool replace, GString *listing,
                  GError **error)
{
    if (name[0] == '\0' || g_path_is_absolute(name))
        return error_set(error, NODE_ERROR_INVALID, "Destination must be relative: link \"%s\"", name);
    if (!g_str_equal(name, "*") && !g_str_has_suffix(name, "/*"))
        return make_one(work_dir, name, target, replace, listing, error);
    g_autoptr(GDir) children = g_dir_open(target, 0, error);

    for (const char *child; children != NULL && (child = g_dir_read_name(children)) != NULL;) {
        g_autofree char *child_target = g_build_filename(target, child, NULL);

        if (!make_one(work_dir, child, child_target, replace, listing, error))
            return false;
    }
    return children != NULL;
}
