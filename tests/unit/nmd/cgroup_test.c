/* The files that the plans name, in directories laid out like the kernel's. tests/system uses real ones. */
#include "nmd/launch/cgroup.h"
#include "nmd/messages.h"
#include "nmd/settings.h"
#include "tests/unit/nmd/scratch.h"

static NmCgroups *open_cgroups(const char *mount_line, GError **error)
{
    g_autoptr(Conf) conf = conf_new_from_pairs(NM_KEY "resource.memory.enabled", "true",
                                               NM_KEY "resource.cpu.enabled", "true", NULL);

    scratch_write("mounts", mount_line);
    return nm_cgroups_new(conf, "mounts", error);
}

static void append_files(GString *text, Nmd__Variable **files, size_t count)
{
    for (size_t i = 0; i < count; i++)
        g_string_append_printf(text, " %s=%s", files[i]->name, files[i]->value);
}

static void assert_plan(const NmCgroups *cgroups, bool opportunistic, const char *expected)
{
    Nmd__Allocation allocation = NMD__ALLOCATION__INIT;
    g_autoptr(GString) text = g_string_new(NULL);

    allocation.memory_mb = 10;
    allocation.vcores = 2;
    NM_SET(allocation, opportunistic, opportunistic);
    g_autoptr(GPtrArray) groups = nm_cgroups_plan(cgroups, "c1", &allocation, 8);

    for (unsigned i = 0; i < groups->len; i++) {
        const Nmd__Cgroup *group = groups->pdata[i];

        g_string_append(text, group->dir);
        append_files(text, group->limits, group->n_limits);
        append_files(text, group->hints, group->n_hints);
        g_string_append_c(text, '\n');
    }
    assert_string_equal(text->str, expected);
}

static void v2_has_one_group_below_a_delegated_hierarchy(void **)
{
    scratch_write("v2/cgroup.controllers", "cpuset cpu io memory\n");
    scratch_write("v2/cgroup.subtree_control", "memory\n");
    scratch_write("v2/hadoop-yarn/cgroup.subtree_control", "");
    g_autoptr(NmCgroups) cgroups = open_cgroups("cgroup2 v2 cgroup2 rw 0 0\n", NULL);

    assert_contains(scratch_read("v2/cgroup.subtree_control"), "+cpu");
    assert_contains(scratch_read("v2/hadoop-yarn/cgroup.subtree_control"), "+cpu");
    assert_plan(
        cgroups, false,
        "v2/hadoop-yarn/c1 memory.max=10485760 cpu.weight=200 memory.low=9437184 memory.swap.max=0\n");
}

static void v1_has_a_group_for_each_controller_and_opportunistic_ones_yield(void **)
{
    g_autoptr(NmCgroups) cgroups = open_cgroups("cgroup set cgroup rw,cpuset 0 0\ncgroup2 v2 cgroup2 rw 0 0\n"
                                                "cgroup cpu cgroup rw,cpu,cpuacct 0 0\n"
                                                "cgroup memory cgroup rw,memory 0 0\n",
                                                NULL);

    assert_plan(cgroups, true,
                "memory/hadoop-yarn/c1 memory.limit_in_bytes=10485760 memory.soft_limit_in_bytes=0 "
                "memory.swappiness=100\ncpu/hadoop-yarn/c1 cpu.shares=2\n");
}

static void missing_controller_is_refused_by_its_key(void **)
{
    GError *error = NULL;

    assert_null(open_cgroups("cgroup memory cgroup rw,memory 0 0\n", &error));
    assert_error_says(&error, NM_KEY "resource.cpu.enabled");
}

static void v2_kill_at_the_limit_is_told_from_mere_pressure(void **)
{
    Nmd__Cgroup group = NMD__CGROUP__INIT, *groups = &group;

    group.dir = "c1";
    scratch_write("c1/memory.max", "4096\n");
    scratch_write("c1/memory.events", "low 0\nmax 9\noom 1\noom_kill 0\noom_group_kill 0\n");
    assert_int_equal(nm_cgroup_get_oom_bytes(&groups, 1), 0);
    scratch_write("c1/memory.events", "low 0\nmax 9\noom 1\noom_kill 1\noom_group_kill 0\n");
    assert_int_equal(nm_cgroup_get_oom_bytes(&groups, 1), 4096);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(v2_has_one_group_below_a_delegated_hierarchy),
        scratch_test(v1_has_a_group_for_each_controller_and_opportunistic_ones_yield),
        scratch_test(missing_controller_is_refused_by_its_key),
        scratch_test(v2_kill_at_the_limit_is_told_from_mere_pressure),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
