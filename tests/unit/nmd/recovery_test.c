#include "nmd/database.h"
#include "nmd/launch/process_table.h"
#include "tests/unit/nmd/rig.h"
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static bool is_alive(pid_t pid)
{
    NmProcessInfo info;

    return nm_process_info_read(pid, &info) && info.virtual_bytes > 0;
}

static NmContainer *start_and_await(const char *id, Job job)
{
    NmContainer *container = rig_start(id, job);

    rig_await(container->pid != 0 && access(id, F_OK) == 0);
    return container;
}

static void count_key(const char *, const void *, size_t, void *count)
{
    ++*(int *)count;
}

static void exit_codes_are_true_whether_they_come_during_or_after_the_restart(void **)
{
    rig_boot();
    start_and_await("later",
                    (Job){"touch $T/later; " AWAIT_GO "exit 42", "f", "ready:/f", .service_data = "key"});
    pid_t parent =
        start_and_await("meanwhile", (Job){"touch $T/meanwhile; while [ -e $T/meanwhile ]; do sleep 0.01; "
                                           "done; echo why >&2; exit 43",
                                           "f", "ready:/f"})
            ->priv->parent_pid;

    rig_halt();
    unlink("meanwhile");
    rig_await(!is_alive(parent));
    rig_boot();
    rig_await(rig.locfs->log->len > 0);

    assert_int_equal(rig_wait("meanwhile"), 43);
    assert_contains(rig_find("meanwhile")->diagnostics->str, "why");
    assert_string_equal(rig.locfs->log->str, "acquire later held\n");
    assert_contains(rig.events->str, "shuffle got key");
    scratch_write("go", "");
    assert_int_equal(rig_wait("later"), 42);
}

static char *find_live_file(void)
{
    g_autofree char *boot_id = nm_boot_id_read();

    return g_strconcat("state/nmd/store-", boot_id, NULL);
}

/* Unlike rig_halt, this loses the changes that were not yet committed. */
static void crash(void)
{
    g_autofree char *path = find_live_file();
    g_autofree char *bytes = NULL;
    size_t size = 0;

    assert_true(g_file_get_contents(path, &bytes, &size, NULL));
    rig_halt();
    assert_true(g_file_set_contents_full(path, bytes, (gssize)size, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
}

static void set_flag(const GError *error, void *flag)
{
    *(bool *)flag = error == NULL;
}

static void crash_at_each_step_of_a_launch_runs_an_acknowledged_command_once(void **)
{
    for (int steps = 0; steps < 20; steps++) {
        g_autofree char *id = g_strdup_printf("c%d", steps);
        bool is_acknowledged = false;

        rig_boot();
        rig_start(id, (Job){"echo ran >>$T/$CONTAINER_ID; exit 5", "f", "ready:/f"});
        nm_store_flush(rig.node->store, set_flag, &is_acknowledged);
        for (int i = 0; i < steps; i++)
            rig_step(g_get_monotonic_time(), "a step");
        crash();
        rig_boot();
        bool is_known = nm_node_find_container(rig.node, id) != NULL;

        assert_true(is_known || !is_acknowledged);
        if (is_known)
            assert_int_equal(rig_wait(id), 5);
        rig_await(g_hash_table_size(rig.node->processes.by_name) == 0);
        assert_string_equal(scratch_read(id), is_known ? "ran\n" : "");
        rig_halt();
    }
}

static void localizing_queued_and_stopped_containers_resume(void **)
{
    rig_configure("resource.memory-mb", "100");
    rig_configure("opportunistic-containers-max-queue-length", "1");
    rig_boot();
    start_and_await("stopped", (Job){"trap '' TERM; touch $T/stopped; sleep 600", .memory_mb = 100});
    rig_start("localizing", (Job){"exit 1", "f", "slow:/f"});
    rig_start("queued", (Job){"exit 2", .memory_mb = 100, .opportunistic = true});
    rig_await(nm_node_get_load(rig.node).queued_opportunistic == 1);
    nm_container_stop(rig_find("stopped"), NM_EXIT_KILLED_BY_APPMASTER, "Stopped.");
    rig_halt();
    rig_boot();

    assert_int_equal(rig_wait("stopped"), NM_EXIT_KILLED_BY_APPMASTER);
    assert_contains(rig_find("stopped")->diagnostics->str, "Stopped.");
    assert_int_equal(rig_wait("queued"), 2);
    scripted_locfs_finish(rig.locfs);
    assert_int_equal(rig_wait("localizing"), 1);
}

static void upgrade_and_its_way_back_survive(void **)
{
    Nmd__Context *context = rig_make_context((Job){"echo two >>$T/c1; exit 1", "f", "slow:/new"});

    rig_boot();
    NmContainer *container = start_and_await("c1", (Job){"readlink f >>$T/c1; " AWAIT_GO, "f", "ready:/old"});

    rig_await_file("c1", "/old\n");
    assert_true(nm_container_reinitialize(container, context, false, NULL));
    nm_message_free(context);
    rig_halt();
    rig_boot();
    rig_await(rig.locfs->slow->len == 1);
    scripted_locfs_finish(rig.locfs);
    rig_await_file("c1", "/old\ntwo\n/old\n");
}

static void result_is_kept_until_forgotten_and_the_store_ends_empty(void **)
{
    int n_keys = 0;

    rig_configure("delete.debug-delay-sec", "-1");
    rig_boot();
    rig_start("kept", (Job){"exit 3"});
    rig_start("seen", (Job){"exit 4"});
    rig_wait("kept");
    rig_wait("seen");
    nm_container_forget(rig_find("seen"));
    nm_application_finish(rig_find("kept")->application);
    rig_await(strstr(rig.events->str, "application ended") != NULL);
    rig_halt();
    rig_boot();
    assert_int_equal(rig_wait("kept"), 3);
    assert_null(nm_node_find_container(rig.node, "seen"));
    assert_int_equal(access(rig_find("kept")->work_dir, F_OK), 0);

    rig_halt();
    rig_configure("delete.debug-delay-sec", "0");
    rig_boot();
    rig_await(nm_node_find_application(rig.node, APPLICATION) == NULL);
    rig_halt();
    rig_boot();
    nm_store_foreach(rig.node->store, "core/", count_key, &n_keys);
    assert_int_equal(n_keys, 0);
}

static void finishing_application_can_be_held_again(void **)
{
    rig.holds_ended_applications = true;
    rig_boot();
    nm_application_finish(rig_start("c1", (Job){"true"})->application);
    rig_await(strstr(rig.events->str, "application ended") != NULL);
    rig_halt();
    rig_boot();

    assert_string_equal(rig.events->str, "c1 added\nc1 done\napplication started\napplication ended\n");
    nm_application_release(rig_find("c1")->application);
    rig_await(nm_node_find_application(rig.node, APPLICATION) == NULL);
}

static void container_that_the_new_node_does_not_recover_is_killed(void **)
{
    rig_boot();
    pid_t pid = start_and_await("c1", (Job){"trap '' TERM; touch $T/c1; sleep 600"})->pid;

    rig_halt();
    rig_configure("recovery.enabled", "false");
    assert_true(is_alive(pid));
    rig_boot();
    assert_null(nm_node_find_container(rig.node, "c1"));
    rig_await(!is_alive(pid) && rmdir("state/nmd/run") == 0);
}

static void killed_parent_loses_the_code_but_no_process(void **)
{
    rig_boot();
    NmContainer *container = start_and_await(
        "c1", (Job){"setsid sh -c 'echo \\$\\$ >$T/pid; mv $T/pid $T/c1; exec sleep 600' & wait"});
    pid_t leader = container->pid, child = (pid_t)g_ascii_strtoll(scratch_read("c1"), NULL, 10);

    assert_true(is_alive(child));
    kill(container->priv->parent_pid, SIGKILL);
    assert_int_equal(rig_wait("c1"), NM_EXIT_LOST);
    rig_await(!is_alive(leader) && !is_alive(child));
}

static void reboot_under_a_container(void)
{
    g_autofree char *live_file = find_live_file();

    rig_boot();
    rig_start("c1", (Job){"true", "f", "slow:/f"});
    rig_halt();
    assert_int_equal(rename(live_file, "state/nmd/store-of-the-last-boot"), 0);
}

static void after_a_reboot_nothing_is_launched_again(void **)
{
    reboot_under_a_container();
    rig_boot();
    assert_int_equal(rig_wait("c1"), NM_EXIT_LOST);
}

static void reboot_is_remembered_until_a_start_has_acted_on_it(void **)
{
    g_autofree char *boot_id = nm_boot_id_read();

    reboot_under_a_container();
    /* As an nmd does that cannot open its port. */
    nm_database_close(nm_database_open("state/nmd", boot_id, NULL));
    rig_boot();
    assert_int_equal(rig_find("c1")->exit_status, NM_EXIT_LOST);

    start_and_await("c2", (Job){"touch $T/c2; " AWAIT_GO "exit 42"});
    rig_halt();
    rig_boot();
    scratch_write("go", "");
    assert_int_equal(rig_wait("c2"), 42);
}

int main(int, char **argv)
{
    const struct CMUnitTest tests[] = {
        rig_test(exit_codes_are_true_whether_they_come_during_or_after_the_restart),
        rig_test(crash_at_each_step_of_a_launch_runs_an_acknowledged_command_once),
        rig_test(localizing_queued_and_stopped_containers_resume),
        rig_test(upgrade_and_its_way_back_survive),
        rig_test(result_is_kept_until_forgotten_and_the_store_ends_empty),
        rig_test(finishing_application_can_be_held_again),
        rig_test(container_that_the_new_node_does_not_recover_is_killed),
        rig_test(killed_parent_loses_the_code_but_no_process),
        rig_test(after_a_reboot_nothing_is_launched_again),
        rig_test(reboot_is_remembered_until_a_start_has_acted_on_it),
    };

    rig.argv = argv;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
