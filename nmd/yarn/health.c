#include "nmd/yarn/health.h"
#include "common/conf/disk.h"
#include "common/error.h"
#include "common/fd.h"
#include "nmd/yarn/periodic.h"
#include "nmd/yarn/script.h"
#include <fcntl.h>
#include <string.h>
#include <sys/statvfs.h>

#define CHECKER "yarn.nodemanager.health-checker."

enum {
    DISK_TIMEOUT_MS = 60000,
    MAX_REPORT_CHARACTERS = 10000,
};

/* One log dir or one script. */
typedef struct {
    NmNode *node;
    NmPeriodic *periodic;
    char *name; /* the dir's path, or the script's name */
    GStrv argv;
    DiskLimits limits;
    /* Written by the probe's thread, and read once it has returned. */
    bool full;
    struct statvfs space;
} Check;

static void free_check(void *data)
{
    Check *check = data;

    g_clear_pointer(&check->periodic, nm_periodic_free);
    g_strfreev(check->argv);
    g_free(check->name);
    g_free(check);
}

static Check *add_check(GPtrArray *checks, NmNode *node, const char *name)
{
    Check *check = g_new0(Check, 1);

    check->node = node;
    check->name = g_strdup(name);
    g_ptr_array_add(checks, check);
    return check;
}

static char *probe_dir(void *data, Cancel *, GError **error)
{
    Check *check = data;
    auto_fd int fd = g_mkdir_with_parents(check->name, 0755) == 0
                         ? open(check->name, O_RDONLY | O_DIRECTORY | O_CLOEXEC)
                         : -1;

    if (fd < 0 || fstatvfs(fd, &check->space) < 0)
        error_format_errno(error, "cannot open the directory");
    else
        check->full = !disk_probe(fd, &check->limits, check->full, error);
    return NULL;
}

static void on_dir_probed(void *data, const char *, const GError *error)
{
    const Check *check = data;
    NmDirs *dirs = nm_node_get_log_dirs(check->node);

    if (!error_is(error, NODE_ERROR_TIMED_OUT))
        nm_dirs_set_space(dirs, check->name, (guint64)check->space.f_blocks * check->space.f_frsize,
                          (guint64)check->space.f_bavail * check->space.f_frsize);
    nm_dirs_set_problem(dirs, check->name, error != NULL ? error->message : NULL,
                        error_is(error, NODE_ERROR_NO_SPACE));
}

static bool add_log_dirs(GPtrArray *checks, NmNode *node, GError **error)
{
    const NmDirs *dirs = nm_node_get_log_dirs(node);
    DiskLimits limits;

    if (!disk_limits_read(nm_node_get_conf(node), &limits, error))
        return false;
    for (unsigned i = 0; limits.enabled && i < dirs->count; i++) {
        Check *check = add_check(checks, node, dirs->dirs[i].path);
        NmPeriodicTask task = {probe_dir, on_dir_probed, check, limits.interval_ms, DISK_TIMEOUT_MS, true};

        check->limits = limits;
        check->periodic = nm_periodic_new(node, &task);
    }
    return true;
}

static char *run_script(void *data, Cancel *cancel, GError **error)
{
    const Check *check = data;

    return nm_script_run(check->argv, nm_node_get_account(check->node), cancel, error);
}

static void on_script_result(void *data, const char *output, const GError *error)
{
    const Check *check = data;
    g_autofree char *problem = NULL;

    if (error_is(error, NODE_ERROR_TIMED_OUT))
        problem = g_strdup("Node health script timed out");
    else if (error_is(error, NODE_ERROR_INVALID)) /* a faulty script must not take every node out */
        g_warning("%s, which counts as healthy", error->message);
    else if (error != NULL)
        problem = g_strdup(error->message);
    else if (g_str_has_prefix(output, "ERROR") || strstr(output, "\nERROR") != NULL)
        problem = g_utf8_substring(output, 0, MIN(g_utf8_strlen(output, -1), MAX_REPORT_CHARACTERS));
    nm_node_set_health_problem(check->node, check->name, problem);
}

/* The script's own setting, unless that is 0; else the one for all scripts. */
static bool read_script_time(const Conf *conf, const char *prefix, const char *name, int64_t *value_ms,
                             GError **error)
{
    g_autofree char *common_key = g_strconcat(CHECKER, name, NULL);
    g_autofree char *own_key = g_strconcat(prefix, name, NULL);
    int64_t own_ms = 0;

    if (!conf_get_int(conf, common_key, 1, INT32_MAX, value_ms, error) ||
        !conf_get_int(conf, own_key, 0, INT32_MAX, &own_ms, error))
        return false;
    if (own_ms > 0)
        *value_ms = own_ms;
    return true;
}

static bool add_script(GPtrArray *checks, NmNode *node, const char *name, GError **error)
{
    const Conf *conf = nm_node_get_conf(node);
    g_autofree char *prefix = g_strconcat(CHECKER, name, ".", NULL);
    g_autofree char *path_key = g_strconcat(prefix, "path", NULL);
    g_autoptr(GError) missing = NULL;

    if (conf_get(conf, path_key, NULL) == NULL)
        return true;

    Check *check = add_check(checks, node, name);
    check->argv = nm_script_read(conf, prefix, &missing);
    if (check->argv == NULL) {
        g_warning("%s, so it is not run", missing->message);
        return true;
    }

    NmPeriodicTask task = {run_script, on_script_result,
                           check,      600000,
                           1200000,    conf_get_bool(conf, CHECKER "run-before-startup", false)};
    if (!read_script_time(conf, prefix, "interval-ms", &task.interval_ms, error) ||
        !read_script_time(conf, prefix, "timeout-ms", &task.timeout_ms, error))
        return false;
    check->periodic = nm_periodic_new(node, &task);
    return true;
}

static bool start(NmNode *node, void **state, GError **error)
{
    g_autoptr(GPtrArray) checks = g_ptr_array_new_with_free_func(free_check);
    g_auto(GStrv) scripts = conf_get_list(nm_node_get_conf(node), CHECKER "scripts", "script");

    if (!add_log_dirs(checks, node, error))
        return false;
    for (char **name = scripts; *name != NULL; name++) {
        if (!add_script(checks, node, *name, error))
            return false;
    }
    *state = g_steal_pointer(&checks);
    return true;
}

static void stop(void *state)
{
    g_ptr_array_unref(state);
}

const NmModule nm_health_module = {.name = "health", .start = start, .stop = stop};

char *nm_health_describe_bad_dirs(const NmNode *node)
{
    g_autofree char *local = nm_dirs_describe_shortage(nm_node_get_local_dirs(node), "local", 1);
    g_autofree char *log = nm_dirs_describe_shortage(nm_node_get_log_dirs(node), "log", 1);

    return g_strconcat(local != NULL ? local : "", local != NULL && log != NULL ? "; " : "", log, NULL);
}
