#include "nmd/launch/launcher.h"
#include "common/error.h"
#include "common/fd.h"
#include "nmd/launch/parent.h"
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

struct NmLauncher {
    pid_t pid;
    int socket;
};

/* The memory that ps shows as the command line. Only the launcher and its children set these. */
static char *title;
static size_t title_size;

static void set_title(const char *name, const char *detail)
{
    memset(title, 0, title_size);
    g_snprintf(title, title_size, "%s %s", name, detail);
    prctl(PR_SET_NAME, name, 0, 0, 0);
}

static void set_parent_title(const char *id)
{
    set_title("nmd-parent", id);
}

/* The environment's strings follow the arguments, and neither is needed again. */
static void claim_title(char **argv)
{
    char **lists[] = {argv, environ};

    title = argv[0];
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
        for (char **item = lists[i]; *item == title + title_size; item++)
            title_size += strlen(*item) + 1;
    }
    clearenv();
}

/* A parent shares nothing with nmd that could end it or keep a terminal or pipe open. */
[[noreturn]] static void become_parent(int listener)
{
    setsid();
    dup2(STDOUT_FILENO, STDIN_FILENO);
    nm_parent_run(listener, set_parent_title);
    _exit(0);
}

/* Requests arrive on standard input. */
void nm_launcher_main(char **argv)
{
    int null = open("/dev/null", O_RDWR);
    sigset_t all;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    (void)signal(SIGCHLD, SIG_IGN);
    if (null < 0 || dup2(null, STDOUT_FILENO) < 0 || dup2(null, STDERR_FILENO) < 0 || chdir("/") != 0)
        _exit(1);
    closefrom(STDERR_FILENO + 1);
    claim_title(argv);
    set_title("nmd-launcher", "");
    for (;;) {
        auto_fd int listener = -1;
        size_t n_fds = 1;
        char byte;

        if (fd_receive(STDIN_FILENO, &byte, 1, &listener, &n_fds) <= 0)
            _exit(0);
        if (n_fds == 1 && fork() == 0)
            become_parent(listener);
    }
}

/* Without argv, nmd may have threads by now, so the launcher starts afresh. */
static bool start(NmLauncher *launcher, char **argv, GError **error)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return error_set_errno(error, "cannot start the launcher");
    auto_fd int ours = ends[0];
    auto_fd int theirs = ends[1];
    pid_t pid = fork();

    if (pid == 0) {
        close(ours);
        dup2(theirs, STDIN_FILENO);
        if (argv != NULL)
            nm_launcher_main(argv);
        execl("/proc/self/exe", "nmd", NM_LAUNCHER_OPTION, NULL);
        _exit(1);
    }
    if (pid < 0)
        return error_set_errno(error, "cannot start the launcher");
    *launcher = (NmLauncher){pid, fd_steal(&ours)};
    return true;
}

static void stop(NmLauncher *launcher)
{
    fd_clear(&launcher->socket);
    if (launcher->pid > 0 && kill(launcher->pid, SIGKILL) == 0)
        waitpid(launcher->pid, NULL, 0);
    launcher->pid = 0;
}

NmLauncher *nm_launcher_new(char **argv, GError **error)
{
    g_autofree NmLauncher *launcher = g_new0(NmLauncher, 1);

    return start(launcher, argv, error) ? g_steal_pointer(&launcher) : NULL;
}

void nm_launcher_free(NmLauncher *launcher)
{
    stop(launcher);
    g_free(launcher);
}

bool nm_launcher_spawn(NmLauncher *launcher, int listener, GError **error)
{
    if (fd_send(launcher->socket, "", 1, &listener, 1) == 1)
        return true;
    g_warning("replacing the launcher process: %s", g_strerror(errno));
    stop(launcher);
    return start(launcher, NULL, error) && (fd_send(launcher->socket, "", 1, &listener, 1) == 1 ||
                                            error_set_errno(error, "cannot reach the launcher"));
}
