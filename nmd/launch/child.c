#include "nmd/launch/child.h"
#include "common/error.h"
#include "common/fd.h"
#include "nmd/launch/cgroup.h"
#include "nmd/launch/links.h"
#include "nmd/launch/script.h"
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    DEFAULT_EXECUTOR_DIR_MODE = 0710,
    LINUX_EXECUTOR_DIR_MODE = 0750,
    LINUX_EXECUTOR_UMASK = 0027,
};

static void reset_signals(void)
{
    sigset_t none;

    for (int number = 1; number < NSIG; number++)
        (void)signal(number, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

/* Stock's modes hold whatever nmd's umask is. */
static bool make_dir(const char *path, mode_t mode, GError **error)
{
    mode_t mask = umask(0);
    bool exists = mkdir(path, mode) == 0 || errno == EEXIST;

    umask(mask);
    return exists || error_set_errno(error, "cannot create %s", path);
}

static bool make_scratch_dir(const Nmd__Launch *launch, const char *path, GError **error)
{
    return make_dir(path, launch->has_node_gid ? LINUX_EXECUTOR_DIR_MODE : DEFAULT_EXECUTOR_DIR_MODE, error);
}

/* Under the default executor jobs can write to the log dir, so this works by descriptor. The directory may be
 * a sibling's, just made and not yet given away. */
static bool give_application_log_dir(const Nmd__Launch *launch, const char *root, GError **error)
{
    g_autofree char *path = g_build_filename(root, launch->application, NULL);
    gid_t gid = launch->has_node_gid ? launch->node_gid : launch->account->gid;
    struct stat status;

    if (!make_dir(path, launch->log_dir_mode, error))
        return false;
    auto_fd int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    if (fd < 0 || fstat(fd, &status) != 0)
        return error_set_errno(error, "cannot open %s", path);
    if (status.st_uid == launch->account->uid)
        return true;
    if (status.st_uid != 0)
        return error_set(error, NODE_ERROR_DENIED, "%s belongs to uid %u, not to %s", path, status.st_uid,
                         launch->account->name);
    return (fchown(fd, (uid_t)-1, gid) == 0 && fchmod(fd, launch->log_dir_mode) == 0 &&
            fchown(fd, launch->account->uid, gid) == 0) ||
           error_set_errno(error, "cannot give %s to %s", path, launch->account->name);
}

static bool make_container_log_dir(const Nmd__Launch *launch, const char *root, GError **error)
{
    g_autofree char *path = g_build_filename(root, launch->application, launch->id, NULL);

    return make_dir(path, launch->log_dir_mode, error);
}

/* A disk may have failed since its last check. That matters only if it is the chosen one. */
static bool on_each_disk(const Nmd__Launch *launch, char **dirs, size_t n_dirs, const char *chosen,
                         bool (*func)(const Nmd__Launch *launch, const char *dir, GError **error),
                         GError **error)
{
    for (size_t i = 0; i < n_dirs; i++) {
        if (!g_str_equal(dirs[i], chosen))
            func(launch, dirs[i], NULL);
    }
    return func(launch, chosen, error);
}

static bool maps_one_uid(void)
{
    g_autofree char *map = NULL;

    return g_file_get_contents("/proc/self/uid_map", &map, NULL, NULL) && g_str_has_suffix(map, " 1\n") &&
           strchr(map, '\n')[1] == '\0';
}

static bool become_user(const Locfs__Account *account, GError **error)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};

    if (account->uid != geteuid() && (setgroups(account->n_groups, account->groups) != 0 ||
                                      setgid(account->gid) != 0 || setuid(account->uid) != 0))
        return error_set_errno(error, "cannot become user %s", account->name);
    /* The machine's root stays root. One that is only a private namespace's would regain its capabilities
     * at exec. */
    if (account->uid == 0 && !maps_one_uid())
        return true;
    return ((account->uid != 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0) &&
            syscall(SYS_capset, &header, none) == 0) ||
           error_set_errno(error, "cannot drop capabilities");
}

/* An earlier launch of the container may have left anything under that name. */
static bool write_file(const char *dir, const char *name, const void *content, size_t size, mode_t mode,
                       GError **error)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);
    auto_fd int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

    if (fd < 0 && errno == EEXIST && unlink(path) == 0)
        fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    return (fd >= 0 && fd_write(fd, content, size)) || error_set_errno(error, "cannot write %s", path);
}

static bool fill_work_dir(const Nmd__Launch *launch, GString *listing, GError **error)
{
    if (chdir(launch->work_dir) != 0)
        return error_set_errno(error, "cannot enter %s", launch->work_dir);
    if (!make_scratch_dir(launch, "tmp", error))
        return false;
    for (size_t i = 0; i < launch->n_secrets; i++) {
        const Nmd__File *file = launch->secrets[i];

        if (!write_file(launch->work_dir, file->name, file->content.data, file->content.len, 0600, error))
            return false;
    }
    for (size_t i = 0; i < launch->n_links; i++) {
        if (!nm_link_make(launch->work_dir, launch->links[i]->name, launch->links[i]->value, true, listing,
                          error))
            return false;
    }
    return write_file(launch->work_dir, NM_SCRIPT_NAME, launch->script, strlen(launch->script), 0700, error);
}

static bool fill_log_dir(const Nmd__Launch *launch, const GString *listing, GError **error)
{
    g_autofree char *dir = g_build_filename(launch->log_root, launch->application, launch->id, NULL);

    if (launch->streams_output && (!write_file(dir, NM_STDOUT_NAME, "", 0, 0640, error) ||
                                   !write_file(dir, NM_STDERR_NAME, "", 0, 0640, error)))
        return false;
    return !launch->debug_info ||
           (write_file(dir, NM_SCRIPT_NAME, launch->script, strlen(launch->script), 0640, error) &&
            write_file(dir, "directory.info", listing->str, listing->len, 0640, error));
}

static bool prepare(const Nmd__Launch *launch, GError **error)
{
    g_autoptr(GString) listing = g_string_new("links in the working directory:\n");

    if (launch->has_node_gid)
        umask(LINUX_EXECUTOR_UMASK);
    /* As with nice(1), a refusal does not stop the command. */
    if (launch->niceness != 0)
        setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + launch->niceness);
    return nm_cgroup_enter(launch->cgroups, launch->n_cgroups, error) &&
           on_each_disk(launch, launch->log_roots, launch->n_log_roots, launch->log_root,
                        give_application_log_dir, error) &&
           become_user(launch->account, error) &&
           on_each_disk(launch, launch->log_roots, launch->n_log_roots, launch->log_root,
                        make_container_log_dir, error) &&
           on_each_disk(launch, launch->container_dirs, launch->n_container_dirs, launch->work_dir,
                        make_scratch_dir, error) &&
           fill_work_dir(launch, listing, error) && fill_log_dir(launch, listing, error);
}

void nm_child_exec(const Nmd__Launch *launch, GError **error)
{
    g_autofree char *script = g_build_filename(launch->work_dir, NM_SCRIPT_NAME, NULL);
    g_autofree char **environment = g_new0(char *, launch->n_environment + 1);

    setsid();
    reset_signals();
    if (!prepare(launch, error))
        return;
    for (size_t i = 0; i < launch->n_environment; i++)
        environment[i] = launch->environment[i];
    execle("/bin/bash", "/bin/bash", script, NULL, environment);
    error_format_errno(error, "cannot run /bin/bash");
}
