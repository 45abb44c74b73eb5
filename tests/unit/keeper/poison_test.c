/* A real keeper and mount, with a worker that crashes whenever one name is looked up. */
#include "locfs/keeper/grant.h"
#include "locfs/keeper/keeper.h"
#include <errno.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

enum {
    NOBODY = 65534,
    START_TIMEOUT_MS = 60000,
};

static void on_lookup(fuse_req_t request, fuse_ino_t, const char *name)
{
    if (g_str_equal(name, "poison"))
        _exit(EXIT_FAILURE);
    fuse_reply_err(request, ENODATA);
}

static void on_getattr(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *)
{
    fuse_reply_attr(request, &(struct stat){.st_ino = inode, .st_mode = S_IFDIR | 0755, .st_nlink = 1}, 0);
}

int locfs_worker_run(const Conf *, Grant *grant)
{
    static const struct fuse_lowlevel_ops ops = {.lookup = on_lookup, .getattr = on_getattr};

    if (!grant_drop_privileges(grant, NULL))
        return EXIT_FAILURE;
    grant_report_ready(grant);
    if (grant_serve(grant, 0, &ops, NULL, NULL) == NULL)
        return EXIT_FAILURE;
    while (true)
        g_main_context_iteration(NULL, true);
}

static pid_t start_keeper(const char *dir, const char *resend)
{
    pid_t pid = fork();

    if (pid == 0) {
        Conf *conf = conf_new_from_pairs("hadoop.tmp.dir", dir, "locfs.fuse.resend", resend, NULL);

        prctl(PR_SET_PDEATHSIG, SIGKILL);
        _exit(keeper_run(conf, "/nonexistent", NULL) ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    return pid;
}

static bool is_served(const char *path)
{
    return access(path, F_OK) != 0 && errno == ENODATA;
}

static int status_of_lookup_by_nobody(const char *path)
{
    pid_t pid = fork();
    int status = 0;

    if (pid == 0)
        _exit(setuid(NOBODY) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0 && access(path, F_OK) == 0);
    assert_int_equal(waitpid(pid, &status, 0), pid);
    return status;
}

static void check_containment(const char *resend)
{
    if (geteuid() != 0 || access("/dev/fuse", W_OK) != 0 || unshare(CLONE_NEWNS) != 0)
        skip();
    assert_int_equal(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
    assert_int_equal(mount("none", "/tmp", "tmpfs", 0, NULL), 0);
    pid_t keeper = start_keeper("/tmp/node", resend);
    for (int waited_ms = 0; !is_served("/tmp/node/nm-local-dir/harmless"); waited_ms++) {
        assert_in_range(waited_ms, 0, START_TIMEOUT_MS);
        g_usleep(1000);
    }

    int status = status_of_lookup_by_nobody("/tmp/node/nm-local-dir/poison");

    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    assert_true(is_served("/tmp/node/nm-local-dir/harmless"));
    assert_int_equal(kill(keeper, SIGTERM), 0);
    assert_int_equal(waitpid(keeper, &status, 0), keeper);
    assert_int_equal(status, 0);
}

static void resent_request_that_crashes_every_worker_costs_only_its_process(void **)
{
    check_containment("true");
}

static void replayed_request_that_crashes_every_worker_costs_only_its_process(void **)
{
    check_containment("false");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(resent_request_that_crashes_every_worker_costs_only_its_process),
        cmocka_unit_test(replayed_request_that_crashes_every_worker_costs_only_its_process),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
