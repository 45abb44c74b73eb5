#include "nmd/auxiliary/command.h"
#include "common/conf/layout.h"
#include "common/error.h"
#include "common/fd.h"
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define OPTIONS_KEY "nmd.auxiliary.java-options"

/* The host is compiled at first use by the cluster's own JDK, so building nmd needs none. */
static const char host_source[] = {
#embed "AuxiliaryHost.java" suffix(, 0)
};
static const char launch_script[] = {
#embed "launch.sh" suffix(, 0)
};

typedef struct {
    const Account *account;
    int socket;
    pid_t parent;
} Child;

/* Only a directory that this call made is given away: the parent may belong to the account. */
static bool make_private_dir(const char *path, const Account *account, GError **error)
{
    if (mkdir(path, 0700) != 0)
        return errno == EEXIST || error_set_errno(error, "cannot create %s", path);

    auto_fd int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return (fd >= 0 && (account->uid == geteuid() || fchown(fd, account->uid, account->gid) == 0)) ||
           error_set_errno(error, "cannot give %s to %s", path, account->name);
}

static gboolean expand_variable(const GMatchInfo *match, GString *result, void *)
{
    g_autofree char *name = g_match_info_fetch(match, 1);
    const char *value = g_getenv(name);

    g_string_append(result, value != NULL ? value : "");
    return false;
}

/* Joins a list of entries, which may name environment variables as yarn.application.classpath does. */
static void set_classpath(GStrv *environment, const char *variable, const Conf *conf, const char *key)
{
    g_auto(GStrv) entries = conf_get_list(conf, key, "");
    g_autofree char *joined = g_strjoinv(":", entries);
    g_autoptr(GRegex) reference =
        g_regex_new("(?|\\$(\\w+)|\\$\\{(\\w+)\\}|\\{\\{(\\w+)\\}\\})", G_REGEX_RAW, 0, NULL);
    g_autofree char *expanded =
        g_regex_replace_eval(reference, joined, -1, 0, 0, expand_variable, NULL, NULL);

    *environment = g_environ_setenv(*environment, variable, expanded, true);
}

static GStrv make_environment(const Conf *conf, const char *work_dir)
{
    static const char *const private[] = {"NOTIFY_SOCKET", "LISTEN_PID", "LISTEN_FDS", "LISTEN_FDNAMES"};
    g_autofree char *current_dir = g_get_current_dir();
    const char *dir = conf_get_dir(conf);
    g_autofree char *conf_dir = g_build_filename(g_path_is_absolute(dir) ? "/" : current_dir, dir, NULL);
    GStrv environment = g_get_environ();

    for (size_t i = 0; i < G_N_ELEMENTS(private); i++)
        environment = g_environ_unsetenv(environment, private[i]);
    environment = g_environ_setenv(environment, "HADOOP_CONF_DIR", conf_dir, true);
    environment = g_environ_setenv(environment, "NMD_WORK_DIR", work_dir, true);
    environment = g_environ_setenv(environment, "NMD_SOURCE", host_source, true);
    set_classpath(&environment, "NMD_CLASSPATH", conf, "nmd.auxiliary.classpath");
    set_classpath(&environment, "NMD_FALLBACK_CLASSPATH", conf, "yarn.application.classpath");
    return environment;
}

static void append_all(GPtrArray *argv, const char *const *words)
{
    for (; *words != NULL; words++)
        g_ptr_array_add(argv, g_strdup(*words));
}

bool nm_jvm_command_prepare(NmJvmCommand *command, NmNode *node, const GPtrArray *services, GError **error)
{
    const Conf *conf = nm_node_get_conf(node);
    bool recovers = nm_store_is_enabled(nm_node_get_store(node));
    g_autofree char *work_dir = g_build_filename(nm_node_get_state_dir(node), "auxiliary", NULL);
    g_autofree char *recovery_root = g_path_get_dirname(nm_node_get_state_dir(node));
    /* Stock's place, so that a service keeps its state when the node is switched. */
    g_autofree char *recovery_dir = g_build_filename(recovery_root, "nm-aux-services", NULL);
    g_auto(GStrv) local_dirs = layout_get_dirs(conf, "yarn.nodemanager.local-dirs", error);
    g_auto(GStrv) options = NULL;
    g_autoptr(GError) cause = NULL;

    command->account = nm_node_get_account(node);
    if (local_dirs == NULL || !make_private_dir(work_dir, command->account, error) ||
        (recovers && !make_private_dir(recovery_dir, command->account, error)))
        return false;
    if (!g_shell_parse_argv(conf_get(conf, OPTIONS_KEY, "-Xms16m"), NULL, &options, &cause))
        return conf_reject(conf, OPTIONS_KEY, error, "%s", cause->message);

    g_autofree char *dir_list = g_strjoinv(",", local_dirs);
    GPtrArray *argv = g_ptr_array_new();

    append_all(argv, (const char *[]){"/bin/sh", "-c", launch_script, "auxiliary services",
                                      "-XX:+IgnoreUnrecognizedVMOptions", "-XX:+ExitOnOutOfMemoryError",
                                      "--add-opens=java.base/java.lang=ALL-UNNAMED", NULL});
    append_all(argv, (const char *const *)options);
    append_all(argv, (const char *[]){"AuxiliaryHost", recovers ? recovery_dir : "", dir_list, NULL});
    for (unsigned i = 0; i < services->len; i++)
        g_ptr_array_add(argv, g_strdup(g_ptr_array_index(services, i)));
    g_ptr_array_add(argv, NULL);
    command->argv = (GStrv)g_ptr_array_free(argv, false);
    command->environment = make_environment(conf, work_dir);
    return true;
}

void nm_jvm_command_clear(NmJvmCommand *command)
{
    g_strfreev(command->argv);
    g_strfreev(command->environment);
}

static bool become(const Account *account)
{
    return account->uid == geteuid() || (setgroups(account->n_groups, account->groups) == 0 &&
                                         setgid(account->gid) == 0 && setuid(account->uid) == 0);
}

/* Runs between fork and exec. A change of user clears the death signal, so that comes last. */
static void set_up_child(void *data)
{
    const Child *child = data;
    sigset_t none;

    sigemptyset(&none);
    if (sigprocmask(SIG_SETMASK, &none, NULL) != 0 || signal(SIGPIPE, SIG_DFL) == SIG_ERR || setsid() < 0 ||
        dup2(child->socket, STDIN_FILENO) < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0 ||
        !become(child->account) || prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != child->parent)
        _exit(126);
}

bool nm_jvm_command_spawn(const NmJvmCommand *command, int socket, GPid *pid, GError **error)
{
    Child child = {command->account, socket, getpid()};

    return g_spawn_async("/", command->argv, command->environment, G_SPAWN_DO_NOT_REAP_CHILD, set_up_child,
                         &child, pid, error);
}
