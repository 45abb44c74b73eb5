#include "common/conf/layout.h"
#include "common/error.h"
#include "common/fd.h"
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define RECOVERY_DIR "yarn.nodemanager.recovery.dir"

/* These are Hadoop paths rather than URIs, so "%" stands for itself. */
static const char *skip_scheme(const char *path)
{
    if (g_str_has_prefix(path, "file://"))
        return path + strlen("file://");
    return g_str_has_prefix(path, "file:") ? path + strlen("file:") : path;
}

static char *normalize(const char *path)
{
    /* GLib would keep exactly two leading slashes. */
    return g_canonicalize_filename(path + strspn(path, "/"), "/");
}

/* A relative path would name a different place for each program. */
static bool check_path(const Conf *conf, const char *key, const char *path, GError **error)
{
    if (strstr(path, "${") != NULL)
        return conf_reject(conf, key, error, "\"%s\" has a variable that is not defined", path);
    if (!g_path_is_absolute(skip_scheme(path)))
        return conf_reject(conf, key, error, "\"%s\" is not an absolute local path", path);
    return true;
}

GStrv layout_get_dirs(const Conf *conf, const char *key, GError **error)
{
    g_auto(GStrv) items = conf_get_list(conf, key, NULL);
    g_auto(GStrv) dirs = g_new0(char *, g_strv_length(items) + 1);
    size_t n_dirs = 0;

    for (char **item = items; *item != NULL; item++) {
        if (!check_path(conf, key, *item, error))
            return NULL;
        g_autofree char *dir = normalize(skip_scheme(*item));
        if (!g_strv_contains((const char *const *)dirs, dir))
            dirs[n_dirs++] = g_steal_pointer(&dir);
    }
    if (n_dirs == 0) {
        conf_reject(conf, key, error, "names no directory");
        return NULL;
    }
    return g_steal_pointer(&dirs);
}

char *layout_get_state_dir(const Conf *conf, const char *program)
{
    g_autofree char *parent = normalize(skip_scheme(conf_get(conf, RECOVERY_DIR, NULL)));

    return g_build_filename(parent, program, NULL);
}

char *layout_get_socket(const Conf *conf, const char *program)
{
    g_autofree char *dir = layout_get_state_dir(conf, program);

    return g_build_filename(dir, "socket", NULL);
}

static bool take_state_dir(int fd, const char *path, const char *program, GError **error)
{
    struct stat status;

    if (fstat(fd, &status) != 0)
        return error_set_errno(error, "cannot examine %s", path);
    if (status.st_uid != geteuid())
        return error_set(
            error, NODE_ERROR_DENIED,
            "the state directory %s belongs to uid %u (run %s as that user, or change " RECOVERY_DIR ")",
            path, status.st_uid, program);
    if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0)
        return error_set(
            error, NODE_ERROR_DENIED,
            "other users can write to the state directory %s (check its contents, then chmod 755 it)", path);
    if (flock(fd, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK
                   ? error_set(error, NODE_ERROR_IN_USE, "another %s is already running on %s", program, path)
                   : error_set_errno(error, "cannot lock %s", path);
    if ((status.st_mode & 0777) != 0755 && fchmod(fd, 0755) != 0)
        return error_set_errno(error, "cannot set the mode of %s", path);
    return true;
}

int layout_claim_state_dir(const Conf *conf, const char *program, GError **error)
{
    if (!check_path(conf, RECOVERY_DIR, conf_get(conf, RECOVERY_DIR, NULL), error))
        return -1;
    g_autofree char *path = layout_get_state_dir(conf, program);
    auto_fd int fd = -1;

    if (g_mkdir_with_parents(path, 0755) == 0)
        fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0) {
        error_format_errno(error, "cannot use the state directory %s (from " RECOVERY_DIR ")", path);
        return -1;
    }
    return take_state_dir(fd, path, program, error) ? fd_steal(&fd) : -1;
}
