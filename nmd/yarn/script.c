#include "nmd/yarn/script.h"
#include "common/error.h"
#include "common/fd.h"
#include <errno.h>
#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_OUTPUT_BYTES = 1 << 20,
    EXIT_POLL_MS = 10,
};

GStrv nm_script_read(const Conf *conf, const char *prefix, GError **error)
{
    g_autofree char *path_key = g_strconcat(prefix, "path", NULL);
    g_autofree char *options_key = g_strconcat(prefix, "opts", NULL);
    const char *path = conf_get(conf, path_key, "");

    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR) || !g_file_test(path, G_FILE_TEST_IS_EXECUTABLE)) {
        conf_reject(conf, path_key, error, "\"%s\" is not an executable file", path);
        return NULL;
    }

    g_auto(GStrv) options = conf_get_list(conf, options_key, "");
    GStrv argv = g_new0(char *, g_strv_length(options) + 2);
    argv[0] = g_strdup(path);
    for (size_t i = 0; options[i] != NULL; i++)
        argv[i + 1] = g_strdup(options[i]);
    return argv;
}

static void prepare_child(void *data)
{
    const Account *account = data;
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (setsid() < 0 || (geteuid() != account->uid && (setgroups(account->n_groups, account->groups) < 0 ||
                                                       setgid(account->gid) < 0 || setuid(account->uid) < 0)))
        _exit(126);
}

static bool read_output(int fd, GString *output, Cancel *cancel, GError **error)
{
    while (cancel_wait(cancel, fd, POLLIN, G_MAXINT, error)) {
        char bytes[4096];
        ssize_t size = read(fd, bytes, sizeof bytes);

        if (size == 0)
            return true;
        if (size < 0 && errno != EINTR)
            return error_set_errno(error, "cannot read its output");
        if (size > 0 && output->len < MAX_OUTPUT_BYTES)
            g_string_append_len(output, bytes, size);
    }
    return false;
}

/* Leaves it unreaped, so that its process group's id stays ours to signal. */
static bool await_exit(pid_t pid, Cancel *cancel, GError **error)
{
    siginfo_t info = {};

    while (waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid == 0) {
        cancel_wait(cancel, -1, 0, EXIT_POLL_MS, NULL);
        if (!cancel_check(cancel, error))
            return false;
    }
    return true;
}

char *nm_script_run(char **argv, const Account *account, Cancel *cancel, GError **error)
{
    g_autoptr(GString) output = g_string_new(NULL);
    auto_fd int fd = -1;
    GPid pid = 0;
    int status = 0;

    if (!g_spawn_async_with_pipes(NULL, argv, NULL, G_SPAWN_DO_NOT_REAP_CHILD, prepare_child, (void *)account,
                                  &pid, NULL, &fd, NULL, error))
        return NULL;

    bool ended = read_output(fd, output, cancel, error) && await_exit(pid, cancel, error);
    if (!ended)
        kill(-pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    if (!ended)
        return NULL;
    if (status != 0) {
        error_format(error, NODE_ERROR_INVALID, "%s exited with code %d", argv[0],
                     WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
        return NULL;
    }
    return g_utf8_make_valid(output->str, (gssize)output->len);
}
