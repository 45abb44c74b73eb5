/* The process that runs a private node's daemons. See private_node.h. */
#include "common/error.h"
#include "common/fd.h"
#include "tools/namespace.h"
#include "tools/private_node.h"
#include "tools/program.h"
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    /* Long enough for a script's next command to find the node up and the kernel's caches warm. */
    LINGER_MS = 1000,
    IDLE_CHECK_MS = 200,
    START_TIMEOUT_MS = 60000,
    STOP_TIMEOUT_MS = 10000,
    LOG_RETENTION_S = 3 * 3600,
};

typedef struct {
    const char *root;
    bool in_user_namespace;
    int signal_fd, notify_fd;
    pid_t locfs, nmd; /* 0 once reaped */
} Supervisor;

/* The daemons report readiness here, as they do to systemd. The kernel picks an abstract name. */
static bool open_notify_socket(Supervisor *supervisor, GError **error)
{
    struct sockaddr_un address = {AF_UNIX};
    socklen_t size = sizeof address;

    supervisor->notify_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (supervisor->notify_fd < 0 ||
        bind(supervisor->notify_fd, (struct sockaddr *)&address, sizeof address.sun_family) != 0 ||
        getsockname(supervisor->notify_fd, (struct sockaddr *)&address, &size) != 0)
        return error_set_errno(error, "cannot open a socket");
    address.sun_path[0] = '@';
    return g_setenv("NOTIFY_SOCKET", address.sun_path, true);
}

static bool open_signal_fd(Supervisor *supervisor, GError **error)
{
    sigset_t signals;

    /* The first command's caller may have been ignoring some, and containers must not inherit that. */
    for (int number = 1; number < SIGRTMIN; number++)
        signal(number, SIG_DFL);
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGPIPE);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    supervisor->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    return supervisor->signal_fd >= 0 || error_set_errno(error, "cannot watch for signals");
}

typedef enum {
    EVENT_NONE,
    EVENT_READY,
    EVENT_END
} Event;

static bool reap(pid_t *pid)
{
    if (*pid == 0 || waitpid(*pid, NULL, WNOHANG) != *pid)
        return false;
    *pid = 0;
    return true;
}

static Event wait_for_event(Supervisor *supervisor, int timeout_ms)
{
    struct pollfd watches[] = {{supervisor->signal_fd, POLLIN}, {supervisor->notify_fd, POLLIN}};
    struct signalfd_siginfo info;
    char state[1024] = "";

    poll(watches, G_N_ELEMENTS(watches), timeout_ms);
    if (read(supervisor->signal_fd, &info, sizeof info) > 0 &&
        (info.ssi_signo == SIGTERM || info.ssi_signo == SIGINT))
        return EVENT_END;
    if (reap(&supervisor->locfs) || reap(&supervisor->nmd))
        return EVENT_END;
    return read(supervisor->notify_fd, state, sizeof state - 1) > 0 && strstr(state, "READY=1") ? EVENT_READY
                                                                                                : EVENT_NONE;
}

static void prepare_daemon(void *keep_capabilities)
{
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (keep_capabilities != NULL)
        namespace_keep_capabilities();
}

static bool start_daemon(Supervisor *supervisor, const char *name, pid_t *pid, GError **error)
{
    g_autofree char *program = program_find(name, error);
    g_autofree char *conf_dir = g_build_filename(supervisor->root, "conf", NULL);
    char *argv[] = {program, "--conf", conf_dir, NULL};
    bool privileged = supervisor->in_user_namespace && pid == &supervisor->locfs;
    int64_t end_us = g_get_monotonic_time() + START_TIMEOUT_MS * G_TIME_SPAN_MILLISECOND;
    Event event = EVENT_NONE;

    if (program == NULL ||
        !g_spawn_async(NULL, argv, NULL, G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDOUT_TO_DEV_NULL,
                       prepare_daemon, GINT_TO_POINTER(privileged), pid, error))
        return false;
    while (event == EVENT_NONE && g_get_monotonic_time() < end_us)
        event = wait_for_event(supervisor, IDLE_CHECK_MS);
    return event == EVENT_READY || error_set(error, NODE_ERROR_FAILED, "%s did not start", name);
}

static void stop_daemon(Supervisor *supervisor, pid_t *pid)
{
    int64_t end_us = g_get_monotonic_time() + STOP_TIMEOUT_MS * G_TIME_SPAN_MILLISECOND;

    if (*pid != 0)
        kill(*pid, SIGTERM);
    while (*pid != 0) {
        if (g_get_monotonic_time() > end_us)
            kill(*pid, SIGKILL);
        wait_for_event(supervisor, IDLE_CHECK_MS);
    }
}

/* Returns the `users` lock, or -1 if the node has to end although it may be in use. */
static int wait_until_idle(Supervisor *supervisor)
{
    struct timespec last_joined = {};
    int64_t busy_us = g_get_monotonic_time();

    while (wait_for_event(supervisor, IDLE_CHECK_MS) != EVENT_END) {
        g_autoptr(GError) error = NULL;
        auto_fd int fd = private_node_lock(supervisor->root, "users", LOCK_EX | LOCK_NB, &error);
        struct stat status = {};

        /* Someone has deleted the cache. */
        if (fd < 0 && !error_is(error, NODE_ERROR_IN_USE))
            break;
        if (fd < 0 || fstat(fd, &status) != 0 ||
            memcmp(&status.st_mtim, &last_joined, sizeof last_joined) != 0) {
            last_joined = status.st_mtim;
            busy_us = g_get_monotonic_time();
        } else if (g_get_monotonic_time() - busy_us >= LINGER_MS * G_TIME_SPAN_MILLISECOND) {
            return fd_steal(&fd);
        }
    }
    return -1;
}

/* nmd deletes logs on a timer, which a node that lives for seconds never reaches. */
static void delete_old_logs(const char *root)
{
    g_autofree char *path = g_build_filename(root, "logs", NULL);
    auto_fd int dir_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    g_autoptr(GDir) dir = g_dir_open(path, 0, NULL);
    const char *name = NULL;
    struct stat status;

    while (dir != NULL && (name = g_dir_read_name(dir)) != NULL) {
        if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            time(NULL) - status.st_mtime > LOG_RETENTION_S)
            fd_remove_tree(dir_fd, name, NULL);
    }
}

bool private_node_supervise(const char *root, GError **error)
{
    Supervisor supervisor = {root};
    auto_fd int users_fd = -1, change_fd = -1;

    umask(022);
    bool started = namespace_enter(&supervisor.in_user_namespace, error) &&
                   open_signal_fd(&supervisor, error) && open_notify_socket(&supervisor, error) &&
                   start_daemon(&supervisor, "locfs", &supervisor.locfs, error) &&
                   start_daemon(&supervisor, "nmd", &supervisor.nmd, error);
    if (started) {
        /* If the command has gone, the node may still serve the next one. */
        fd_write(STDOUT_FILENO, "", 1);
        delete_old_logs(root);
        users_fd = wait_until_idle(&supervisor);
        change_fd = private_node_lock(root, "change", LOCK_EX, NULL);
    }
    stop_daemon(&supervisor, &supervisor.nmd);
    stop_daemon(&supervisor, &supervisor.locfs);
    /* Before the other locks, so that the next command sees that it must start a node. */
    flock(STDIN_FILENO, LOCK_UN);
    return started;
}
