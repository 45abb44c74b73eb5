#include "locfs/keeper/stock.h"
#include "common/conf/layout.h"
#include "common/error.h"
#include "common/fd.h"
#include "locfs/keeper/place.h"
#include <fcntl.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>

#define DAEMON_CLASS "org.apache.hadoop.yarn.server.nodemanager.NodeManager"
#define LOCAL_DIRS_KEY "yarn.nodemanager.local-dirs"
#define TMP_DIR_KEY "hadoop.tmp.dir"

bool stock_owns_name(const char *name)
{
    static const char *const caches[] = {"filecache", "usercache", "nmPrivate"};

    for (size_t i = 0; i < G_N_ELEMENTS(caches); i++) {
        if (!g_str_has_prefix(name, caches[i]))
            continue;
        const char *rest = name + strlen(caches[i]);
        return *rest == '\0' ||
               (g_str_has_prefix(rest, "_DEL_") &&
                g_ascii_string_to_unsigned(rest + strlen("_DEL_"), 10, 0, G_MAXUINT64, NULL, NULL));
    }
    return false;
}

/* A process's cmdline or environ. Never NULL. */
static GStrv read_strings(const char *pid, const char *file)
{
    g_autofree char *path = g_build_filename("/proc", pid, file, NULL);
    g_autofree char *text = NULL;
    GPtrArray *strings = g_ptr_array_new();
    size_t size = 0;

    if (g_file_get_contents(path, &text, &size, NULL)) {
        for (const char *at = text; at < text + size; at += strlen(at) + 1)
            g_ptr_array_add(strings, g_strdup(at));
    }
    g_ptr_array_add(strings, NULL);
    return (GStrv)g_ptr_array_free(strings, false);
}

/* The value of -Dkey=value. */
static const char *find_option(GStrv arguments, const char *key)
{
    g_autofree char *name = g_strconcat("-D", key, NULL);

    return g_environ_getenv(arguments, name);
}

/* Java takes yarn-site.xml from the first directory on its class path that has one. */
static Conf *load_daemon_conf(const char *pid, GStrv arguments)
{
    g_auto(GStrv) environment = read_strings(pid, "environ");
    const char *class_path = g_environ_getenv(environment, "CLASSPATH");

    for (char **argument = arguments; *argument != NULL; argument++) {
        if (g_str_equal(*argument, "-cp") || g_str_equal(*argument, "-classpath"))
            class_path = argument[1];
    }
    g_auto(GStrv) dirs = g_strsplit(class_path != NULL ? class_path : "", ":", -1);
    for (char **dir = dirs; *dir != NULL; dir++) {
        g_autofree char *site = g_build_filename(*dir, "yarn-site.xml", NULL);

        if (g_path_is_absolute(site) && g_file_test(site, G_FILE_TEST_IS_REGULAR))
            return conf_load(*dir, NULL);
    }
    return NULL;
}

static char *replace(const char *text, const char *old, const char *new)
{
    g_auto(GStrv) pieces = g_strsplit(text, old, -1);

    return g_strjoinv(new, pieces);
}

static bool leads_to(const char *path, const char *real_path)
{
    g_autofree char *resolved = realpath(path, NULL);

    return g_strcmp0(resolved, real_path) == 0;
}

/* The daemon holds nothing open in its local dirs, so only its configuration tells which they are.
 * If that cannot be read, its traces in the directory decide. */
static bool daemon_may_use(const char *pid, GStrv arguments, uid_t uid, const char *real_path,
                           bool has_traces)
{
    g_autoptr(Conf) conf = load_daemon_conf(pid, arguments);
    g_auto(GStrv) dirs = conf == NULL ? NULL : layout_get_dirs(conf, LOCAL_DIRS_KEY, NULL);
    const char *tmp_dir = find_option(arguments, TMP_DIR_KEY);

    if (dirs == NULL || find_option(arguments, LOCAL_DIRS_KEY) != NULL)
        return has_traces;
    const char *assumed_user = conf_get(conf, "nmd.user", g_get_user_name());
    const struct passwd *user = getpwuid(uid);

    for (char **dir = dirs; *dir != NULL; dir++) {
        g_autofree char *path =
            tmp_dir == NULL ? g_strdup(*dir) : replace(*dir, conf_get(conf, TMP_DIR_KEY, NULL), tmp_dir);
        g_autofree char *users_path = user == NULL ? NULL : replace(path, assumed_user, user->pw_name);

        if (leads_to(path, real_path) || (users_path != NULL && leads_to(users_path, real_path)))
            return true;
    }
    return false;
}

static bool is_daemon(const char *pid, uid_t uid, const char *real_path, bool has_traces)
{
    g_autofree char *process = g_build_filename("/proc", pid, NULL);
    struct stat status;

    if (stat(process, &status) != 0 || status.st_uid != uid)
        return false;
    g_auto(GStrv) arguments = read_strings(pid, "cmdline");
    return g_strv_contains((const char *const *)arguments, DAEMON_CLASS) &&
           daemon_may_use(pid, arguments, uid, real_path, has_traces);
}

/* Every container has a shell that waits for it in its working directory. */
static bool is_container(const char *pid, const char *real_path)
{
    g_autofree char *link = g_build_filename("/proc", pid, "cwd", NULL);
    g_autofree char *cwd = g_file_read_link(link, NULL);
    const char *rest = cwd == NULL ? NULL : place_path_below(cwd, real_path);

    return rest != NULL && g_str_has_prefix(rest, "usercache");
}

bool stock_check_gone(int dir, GError **error)
{
    struct stat daemons;
    /* A daemon that recovers its state makes these only for its first container. */
    bool has_traces = fstatat(dir, "nmPrivate", &daemons, AT_SYMLINK_NOFOLLOW) == 0 ||
                      fstatat(dir, "usercache", &daemons, AT_SYMLINK_NOFOLLOW) == 0;

    if (!has_traces && fstat(dir, &daemons) != 0)
        return error_set_errno(error, "cannot examine it");

    g_autofree char *real_path = place_get_path(dir);
    g_autoptr(GDir) processes = real_path == NULL ? NULL : g_dir_open("/proc", 0, NULL);

    if (processes == NULL)
        return error_set_errno(error, "cannot read /proc");
    for (const char *pid; (pid = g_dir_read_name(processes)) != NULL;) {
        if (!g_ascii_isdigit(*pid))
            continue;
        if (is_daemon(pid, daemons.st_uid, real_path, has_traces))
            return error_set(error, NODE_ERROR_IN_USE,
                             "the stock NodeManager, process %s, still uses it (stop that first)", pid);
        if (has_traces && is_container(pid, real_path))
            return error_set(error, NODE_ERROR_IN_USE,
                             "process %s still works in a container directory of the stock NodeManager "
                             "(let it finish, or end it)",
                             pid);
    }
    return true;
}
