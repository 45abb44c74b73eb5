#include "tools/private_node.h"
#include "common/error.h"
#include "common/fd.h"
#include <errno.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

int private_node_lock(const char *root, const char *name, int operation, GError **error)
{
    g_autofree char *path = g_strconcat(root, "/", name, ".lock", NULL);
    auto_fd int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    if (fd >= 0 && TEMP_FAILURE_RETRY(flock(fd, operation)) == 0)
        return fd_steal(&fd);
    if (errno == EWOULDBLOCK)
        error_format(error, NODE_ERROR_IN_USE, "%s is locked", path);
    else
        error_format_errno(error, "cannot lock %s", path);
    return -1;
}

/* Its mode is what keeps other users from the sockets, the cache and the logs. */
static bool make_root(const char *root, GError **error)
{
    struct stat status;

    if (strchr(root, ',') != NULL)
        return error_set(error, NODE_ERROR_INVALID,
                         "%s has a comma, which Hadoop's lists of directories cannot (set XDG_CACHE_HOME)",
                         root);
    if (g_mkdir_with_parents(root, 0700) != 0 || stat(root, &status) != 0)
        return error_set_errno(error, "cannot create %s (set XDG_CACHE_HOME to a writable directory)", root);
    if (status.st_uid != geteuid())
        return error_set(error, NODE_ERROR_DENIED, "%s belongs to another user (set XDG_CACHE_HOME)", root);
    if ((status.st_mode & 077) != 0 && chmod(root, 0700) != 0)
        return error_set_errno(error, "cannot set the mode of %s", root);
    return true;
}

/* It is core-site.xml, so that a yarn-site.xml of the user's own overrides it. */
static bool write_settings(const char *root, const char *conf_dir, GError **error)
{
    const char *settings[][2] = {
        {"hadoop.tmp.dir", root},
        {"yarn.nodemanager.local-dirs", "${hadoop.tmp.dir}/local"},
        {"yarn.nodemanager.log-dirs", "${hadoop.tmp.dir}/logs"},
        {"yarn.nodemanager.recovery.dir", "${hadoop.tmp.dir}/state"},
        {"yarn.nodemanager.env-whitelist", "PATH"},
        {"yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage", "100"},
        {"yarn.nodemanager.disk-health-checker.min-free-space-per-disk-mb", "64"},
        {"nmd.user", geteuid() == 0 ? "root" : ""},
    };
    g_autoptr(GString) text =
        g_string_new("<!-- nmctl rewrites this file. Put your settings in yarn-site.xml. -->\n"
                     "<configuration>\n");
    g_autofree char *path = g_build_filename(conf_dir, "core-site.xml", NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++) {
        g_autofree char *value = g_markup_escape_text(settings[i][1], -1);

        g_string_append_printf(text, "  <property><name>%s</name><value>%s</value></property>\n",
                               settings[i][0], value);
    }
    g_string_append(text, "</configuration>\n");

    /* g_file_set_contents would sync, and nobody reads the file while we hold the lock. */
    auto_fd int fd =
        g_mkdir_with_parents(conf_dir, 0755) != 0 ? -1 : open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    if (fd < 0 || !fd_write(fd, text->str, text->len) || ftruncate(fd, (off_t)text->len) != 0)
        return error_set_errno(error, "cannot write %s", path);
    return true;
}

/* The line before the supervisor's own is the cause that a daemon gave. */
static bool explain_failure(const char *log_path, GError **error)
{
    g_autofree char *log = NULL;

    if (!g_file_get_contents(log_path, &log, NULL, error))
        return false;
    g_auto(GStrv) lines = g_strsplit(g_strchomp(log), "\n", -1);
    unsigned n_lines = g_strv_length(lines);
    const char *cause = n_lines == 0 ? "no reason given" : lines[n_lines - MIN(n_lines, 2)];
    const char *after_program = strstr(cause, ": ");

    return error_set(error, NODE_ERROR_FAILED, "cannot start a private node: %s (its log is %s)",
                     after_program != NULL ? after_program + 2 : cause, log_path);
}

static void leave_session(void *)
{
    setsid();
}

static bool start(const char *root, int running_fd, GError **error)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", error);
    g_autofree char *log_path = g_build_filename(root, "node.log", NULL);
    char *argv[] = {self, PRIVATE_NODE_OPTION, (char *)root, NULL};
    int ready[2];
    char byte = 0;

    if (self == NULL)
        return false;
    unlink(log_path);
    auto_fd int log_fd = open(log_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (log_fd < 0)
        return error_set_errno(error, "cannot write %s", log_path);
    if (!g_unix_open_pipe(ready, FD_CLOEXEC, error))
        return false;
    auto_fd int ready_fd = ready[0];
    bool spawned = g_spawn_async_with_fds(root, argv, NULL, G_SPAWN_DEFAULT, leave_session, NULL, NULL,
                                          running_fd, ready[1], log_fd, error);

    close(ready[1]);
    return spawned && (fd_read(ready_fd, &byte, 1) || explain_failure(log_path, error));
}

Conf *private_node_join(int *lease_fd, GError **error)
{
    g_autofree char *cache = g_canonicalize_filename(g_get_user_cache_dir(), NULL);
    g_autofree char *root = g_build_filename(cache, "nmd", NULL);
    g_autofree char *conf_dir = g_build_filename(root, "conf", NULL);

    if (!make_root(root, error))
        return NULL;
    *lease_fd = private_node_lock(root, "users", LOCK_SH, error);
    auto_fd int change_fd = *lease_fd < 0 ? -1 : private_node_lock(root, "change", LOCK_EX, error);
    if (change_fd < 0)
        return NULL;
    /* Tells the supervisor of commands too short for it to notice. */
    futimens(*lease_fd, NULL);

    g_autoptr(GError) problem = NULL;
    auto_fd int running_fd = private_node_lock(root, "running", LOCK_EX | LOCK_NB, &problem);
    if (running_fd < 0 && !error_is(problem, NODE_ERROR_IN_USE)) {
        g_propagate_error(error, g_steal_pointer(&problem));
        return NULL;
    }
    if (running_fd >= 0 && !write_settings(root, conf_dir, error))
        return NULL;
    g_autoptr(Conf) conf = conf_load(conf_dir, error);
    return conf != NULL && (running_fd < 0 || start(root, running_fd, error)) ? g_steal_pointer(&conf) : NULL;
}
