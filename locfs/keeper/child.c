#include "locfs/keeper/child.h"
#include "common/error.h"
#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

static void close_all_but(const int *keep, size_t n_keep)
{
    DIR *dir = opendir("/proc/self/fd");

    if (dir == NULL)
        _exit(EXIT_FAILURE);
    for (const struct dirent *entry; (entry = readdir(dir)) != NULL;) {
        int fd = (int)g_ascii_strtoll(entry->d_name, NULL, 10);
        bool kept = fd <= STDERR_FILENO || fd == dirfd(dir);

        for (size_t i = 0; i < n_keep && !kept; i++)
            kept = fd == keep[i];
        if (!kept)
            close(fd);
    }
    closedir(dir);
}

void child_follow_keeper(pid_t keeper)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != keeper)
        _exit(EXIT_FAILURE);
}

pid_t child_fork(const char *name, const int *keep, size_t n_keep, GError **error)
{
    pid_t keeper = getpid();
    pid_t pid = fork();
    sigset_t none;

    if (pid < 0)
        error_format_errno(error, "cannot start %s", name);
    if (pid != 0)
        return pid;
    child_follow_keeper(keeper);
    prctl(PR_SET_NAME, name);
    setsid();
    close_all_but(keep, n_keep);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    return 0;
}

static char state_of(pid_t pid, const char *thread)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/task/%s/stat", pid, thread);
    g_autofree char *text = NULL;
    const char *name_end = g_file_get_contents(path, &text, NULL, NULL) ? strrchr(text, ')') : NULL;

    if (name_end == NULL)
        return 'X';
    return name_end[2];
}

bool child_has_ended(pid_t pid)
{
    g_autofree char *main_thread = g_strdup_printf("%d", pid);

    return strchr("ZX", state_of(pid, main_thread)) != NULL;
}

bool child_is_active(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
    g_autoptr(GDir) threads = g_dir_open(path, 0, NULL);

    for (const char *thread; threads != NULL && (thread = g_dir_read_name(threads)) != NULL;) {
        if (strchr("ZXD", state_of(pid, thread)) == NULL)
            return true;
    }
    return false;
}

void child_await_news(void)
{
    const struct timespec a_while = {.tv_nsec = 2000000};
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    sigtimedwait(&set, NULL, &a_while);
}

bool child_await_end(pid_t pid, int64_t timeout_ms)
{
    for (int64_t deadline = child_clock_ms() + timeout_ms; !child_has_ended(pid); child_await_news()) {
        if (child_clock_ms() >= deadline)
            return false;
    }
    return true;
}

int64_t child_clock_ms(void)
{
    return g_get_monotonic_time() / 1000;
}
