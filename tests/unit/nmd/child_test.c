#include "nmd/launch/cgroup.h"
#include "nmd/launch/child.h"
#include "tests/unit/nmd/scratch.h"
#include <linux/capability.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    NO_NAMESPACE = 77
};

/* A namespace that maps `id` alone, in which CAP_SYS_ADMIN would pass through exec. */
static bool enter_namespace(unsigned id)
{
    g_autofree char *uid_map = g_strdup_printf("%u %u 1", id, geteuid());
    g_autofree char *gid_map = g_strdup_printf("%u %u 1", id, getegid());
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

    if (unshare(CLONE_NEWUSER) != 0 || !nm_cgroup_write("/proc/self", "setgroups", "deny", NULL) ||
        !nm_cgroup_write("/proc/self", "uid_map", uid_map, NULL) ||
        !nm_cgroup_write("/proc/self", "gid_map", gid_map, NULL) || syscall(SYS_capget, &header, sets) != 0)
        return false;
    sets[0].inheritable = sets[0].permitted;
    return syscall(SYS_capset, &header, sets) == 0 &&
           prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_SYS_ADMIN, 0, 0) == 0;
}

static void check_capabilities_as(unsigned id)
{
    Locfs__Account account = LOCFS__ACCOUNT__INIT;
    Nmd__Launch launch = NMD__LAUNCH__INIT;
    int status = 0;

    account.name = "caller";
    account.uid = account.gid = id;
    launch.id = "container";
    launch.application = "application";
    launch.account = &account;
    launch.work_dir = launch.log_root = (char *)scratch_path("");
    launch.log_dir_mode = 0700;
    launch.script = "grep -E '^Cap(Inh|Prm|Eff|Amb)' /proc/self/status | cut -f2 | sort -u >sets";
    pid_t pid = fork();

    if (pid == 0) {
        if (!enter_namespace(id))
            _exit(NO_NAMESPACE);
        nm_child_exec(&launch, NULL);
        _exit(1);
    }
    assert_int_equal(waitpid(pid, &status, 0), pid);
    if (WEXITSTATUS(status) == NO_NAMESPACE)
        skip();
    assert_string_equal(scratch_read("sets"), "0000000000000000\n");
}

static void ambient_capabilities_do_not_reach_the_container(void **)
{
    check_capabilities_as(1000);
}

static void root_of_a_private_namespace_does_not_regain_capabilities(void **)
{
    check_capabilities_as(0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(ambient_capabilities_do_not_reach_the_container),
        scratch_test(root_of_a_private_namespace_does_not_regain_capabilities),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
