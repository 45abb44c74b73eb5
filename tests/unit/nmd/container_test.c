#include "tests/unit/nmd/rig.h"
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define APPLICATION_DIR "/usercache/alice/appcache/" APPLICATION

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static bool has_heard(const char *event)
{
    return strstr(rig.events->str, event) != NULL;
}

static bool has_asked(const char *request)
{
    return strstr(rig.locfs->log->str, request) != NULL;
}

static void modules_hear_a_whole_life_in_order(void **)
{
    rig_boot();
    rig_start("c1", (Job){"true", "f", "ready:/dev/null", .service_data = "secret"});
    assert_string_equal(rig.events->str, "");
    assert_int_equal(rig_wait("c1"), 0);
    nm_application_finish(rig_find("c1")->application);
    rig_await(nm_node_find_application(rig.node, APPLICATION) == NULL);

    assert_string_equal(rig.events->str, "c1 added\napplication started\nshuffle got secret\nc1 localized\n"
                                         "c1 launched\nc1 done\napplication ended\nc1 forgotten\n"
                                         "application finished\n");
    assert_string_equal(rig.locfs->log->str, "acquire c1\nrelease c1\nclose " APPLICATION "\n");
}

static void held_application_finishes_only_when_released(void **)
{
    rig_boot();
    NmApplication *application = rig_start("c1", (Job){"sleep 600"})->application;

    nm_application_hold(application);
    nm_application_finish(application);
    rig_await(application->priv->is_closed && has_heard("application ended"));
    assert_int_equal(rig_wait("c1"), NM_EXIT_KILLED_AFTER_APP_COMPLETION);
    rig_start("late", (Job){"touch $T/ran"});
    assert_int_equal(rig_wait("late"), NM_EXIT_KILLED_AFTER_APP_COMPLETION);
    assert_false(has_heard("application finished"));

    nm_application_release(application);
    rig_await(has_heard("application finished"));
    assert_false(exists("ran"));
}

static void container_has_directories_on_every_good_disk_until_it_ends(void **)
{
    rig_configure("default-container-executor.log-dirs.permissions", "775");
    rig_boot();
    rig_start("c1", (Job){"echo $NM_AUX_SERVICE_shuffle \\$(stat -c %a . <LOG_DIR>) >$T/out; " AWAIT_GO});
    rig_await_file("out", "cG9ydA== 710 775\n");
    assert_true(exists("local0" APPLICATION_DIR "/c1") && exists("local1" APPLICATION_DIR "/c1"));
    assert_true(exists("logs0/" APPLICATION "/c1") && exists("logs1/" APPLICATION "/c1"));

    scratch_write("go", "");
    rig_await(!exists("local0" APPLICATION_DIR "/c1") && !exists("local1" APPLICATION_DIR "/c1"));
    assert_true(exists(rig_find("c1")->log_dir));
}

static void bad_disks_take_no_work_and_too_many_fail_the_launch(void **)
{
    g_autofree char *expected = g_strdup_printf("%s %s\n", scratch_path("local1" APPLICATION_DIR),
                                                scratch_path("logs0/" APPLICATION "/c1"));

    rig_boot();
    scripted_locfs_report_disks(rig.locfs, scratch_path("local0"));
    nm_dirs_set_problem(rig.node->log_dirs, scratch_path("logs1"), "full", true);
    rig_start("c1", (Job){"echo $LOCAL_DIRS $LOG_DIRS >$T/out"});
    assert_int_equal(rig_wait("c1"), 0);
    assert_string_equal(scratch_read("out"), expected);

    nm_dirs_set_problem(rig.node->log_dirs, scratch_path("logs0"), "gone", false);
    rig_start("c2", (Job){"true"});
    assert_int_equal(rig_wait("c2"), NM_EXIT_DISKS_FAILED);
    assert_contains(rig_find("c2")->diagnostics->str, "2/2 log-dirs have errors");
}

static void failure_shows_the_end_of_the_newest_error_log(void **)
{
    rig_boot();
    rig_start(
        "c1",
        (Job){"echo OLD >\\\"<LOG_DIR>/stderr.1\\\"; touch -d 2001-01-01 <LOG_DIR>/stderr.1; "
              "{ echo FIRST; seq 3000; printf 'LAST\\xff'; } ><LOG_DIR>/stderr; echo early >&2; exit 3"});
    assert_int_equal(rig_wait("c1"), 3);
    const char *diagnostics = rig_find("c1")->diagnostics->str;

    assert_contains(diagnostics, "Exception from container-launch.");
    assert_contains(diagnostics, "Container exited with a non-zero exit code 3. ");
    assert_contains(diagnostics, "prelaunch.err :\nearly\nError files: stderr, stderr.1.\n");
    assert_contains(diagnostics, "3000\nLAST");
    assert_true(strstr(diagnostics, "FIRST") == NULL && g_utf8_validate(diagnostics, -1, NULL));
}

static void error_log_that_is_a_symlink_is_not_read(void **)
{
    scratch_write("secret", "SECRET");
    rig_boot();
    rig_start("c1", (Job){"ln -s $T/secret <LOG_DIR>/stderr; exit 3"});
    assert_int_equal(rig_wait("c1"), 3);
    assert_null(strstr(rig_find("c1")->diagnostics->str, "SECRET"));
}

static int stop_when_ready(const char *id, const char *command)
{
    rig_start(id, (Job){command});
    rig_await(exists(id));
    nm_container_stop(rig_find(id), NM_EXIT_KILLED_BY_APPMASTER, "Stopped.");
    return rig_wait(id);
}

static void stop_is_reported_unless_the_process_has_a_code_of_its_own(void **)
{
    rig_configure("sleep-delay-before-sigkill.ms", "60000");
    rig_boot();
    assert_int_equal(stop_when_ready("c1", "touch $T/c1; sleep 600"), NM_EXIT_KILLED_BY_APPMASTER);
    assert_int_equal(stop_when_ready("c2", "trap 'exit 7' TERM; touch $T/c2; " AWAIT_GO), 7);
    assert_int_equal(stop_when_ready("c3", "trap 'exit 0' TERM; touch $T/c3; " AWAIT_GO), 0);
}

static void stop_at_each_step_of_a_launch_ends_the_container(void **)
{
    rig_boot();
    for (int steps = 0; steps < 20; steps++) {
        g_autofree char *id = g_strdup_printf("c%d", steps);
        NmContainer *container = rig_start(id, (Job){"trap '' TERM; sleep 600", "f", "ready:/dev/null"});

        for (int i = 0; i < steps; i++)
            rig_step(g_get_monotonic_time(), "a step");
        nm_container_stop(container, NM_EXIT_KILLED_BY_APPMASTER, "Stopped.");
    }
    for (GList *link = rig_find("c0")->application->containers.head; link != NULL; link = link->next)
        assert_int_equal(rig_wait(((NmContainer *)link->data)->id), NM_EXIT_KILLED_BY_APPMASTER);
    rig_await(g_hash_table_size(rig.node->processes.by_name) == 0);
}

static void failed_resource_or_application_dir_fails_before_launch(void **)
{
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL);
    rig_boot();
    rig.locfs->open_error = "no room for alice";
    rig_start("c1", (Job){"touch $T/ran"});
    assert_int_equal(rig_wait("c1"), NM_EXIT_INVALID);
    assert_contains(rig_find("c1")->diagnostics->str, "no room for alice");

    rig.locfs->open_error = NULL;
    rig_start("c2", (Job){"touch $T/ran", "f", "bad:it is missing"});
    assert_int_equal(rig_wait("c2"), NM_EXIT_INVALID);
    assert_contains(rig_find("c2")->diagnostics->str, "it is missing");
    assert_false(exists("ran"));
    rig_start("c3", (Job){"true"});
    assert_int_equal(rig_wait("c3"), 0);
}

static void lost_resource_kills_without_a_chance_to_exit_and_is_never_retried(void **)
{
    Nmd__Retry retry = NMD__RETRY__INIT;

    NM_SET(retry, max_retries, -1);
    rig_boot();
    rig_start("c1", (Job){"trap 'touch $T/trapped; exit 0' TERM; echo up >>$T/out; " AWAIT_GO, "f",
                          "ready:/dev/null", &retry});
    rig_await_file("out", "up\n");
    scripted_locfs_break(rig.locfs, "c1", "the source has changed");

    assert_int_equal(rig_wait("c1"), NM_EXIT_INVALID);
    assert_contains(rig_find("c1")->diagnostics->str, "the source has changed");
    assert_false(exists("trapped"));
    rig_await(has_asked("killed 7\nrelease c1\n"));
}

static void new_worker_is_told_what_is_held_and_what_is_awaited(void **)
{
    rig_boot();
    rig_start("running", (Job){AWAIT_GO, "f", "ready:/dev/null"});
    rig_start("waiting", (Job){"true", "f", "slow:/dev/null"});
    rig_await(has_heard("running launched"));
    g_string_truncate(rig.locfs->log, 0);
    scripted_locfs_disconnect(rig.locfs);

    rig_await(has_asked("acquire running held\nacquire waiting\n"));
    scripted_locfs_finish(rig.locfs);
    assert_int_equal(rig_wait("waiting"), 0);
}

static bool is_healthy(void)
{
    g_autofree char *problem = nm_node_get_health_problem(rig.node);

    return problem == NULL;
}

static void node_is_unhealthy_while_locfs_stays_away(void **)
{
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL);
    g_string_append(rig.site, "<property><name>nmd.locfs.timeout-ms</name><value>20</value></property>");
    rig_boot();
    assert_int_equal(rename("state/locfs/socket", "away"), 0);
    scripted_locfs_disconnect(rig.locfs);
    rig_await(!is_healthy());

    assert_int_equal(rename("away", "state/locfs/socket"), 0);
    rig_await(is_healthy());
}

static void retries_follow_the_count_and_the_listed_codes(void **)
{
    Nmd__Retry retry = NMD__RETRY__INIT;

    NM_SET(retry, max_retries, 2);
    NM_SET(retry, listed_only, true);
    retry.codes = (int32_t[]){5, NM_EXIT_SIGKILL};
    retry.n_codes = 2;
    rig_boot();
    rig_start("listed", (Job){"echo x >>mine; cp mine $T/listed; exit 5", .retry = &retry});
    rig_start("other", (Job){"echo x >>$T/other; exit 6", .retry = &retry});
    rig_start("signal", (Job){"echo x >>$T/signal; kill -9 $$", .retry = &retry});

    assert_int_equal(rig_wait("listed"), 5);
    assert_int_equal(rig_wait("other"), 6);
    assert_int_equal(rig_wait("signal"), NM_EXIT_SIGKILL);
    assert_string_equal(scratch_read("listed"), "x\nx\nx\n");
    assert_string_equal(scratch_read("other"), "x\n");
    assert_string_equal(scratch_read("signal"), "x\n");
}

static void failures_outside_the_window_do_not_count(void **)
{
    Nmd__Retry retry = NMD__RETRY__INIT;

    NM_SET(retry, max_retries, 1);
    NM_SET(retry, interval_ms, 20);
    NM_SET(retry, window_ms, 5);
    rig_boot();
    rig_start("c1", (Job){"echo x >>mine; [ \\$(wc -l <mine) = 4 ]", .retry = &retry});
    assert_int_equal(rig_wait("c1"), 0);
}

#define SHOW_LINK(version) "echo " version " \\$(readlink f) >>$T/out; "

static void reinitialize(Job job, bool auto_commit)
{
    Nmd__Context *context = rig_make_context(job);

    assert_true(nm_container_reinitialize(rig_find("c1"), context, auto_commit, NULL));
    nm_message_free(context);
}

static NmContainer *start_first_version(void)
{
    rig_boot();
    rig_start("c1", (Job){SHOW_LINK("one") AWAIT_GO, "f", "ready:/old"});
    rig_await_file("out", "one /old\n");
    return rig_find("c1");
}

static void upgrade_can_be_restarted_and_rolled_back_once(void **)
{
    NmContainer *container = start_first_version();
    GError *error = NULL;

    reinitialize((Job){SHOW_LINK("two") AWAIT_GO, "f", "ready:/new"}, false);
    assert_false(nm_container_restart(container, &error));
    assert_error_says(&error, "Cannot perform RE_INIT on [c1]");
    rig_await_file("out", "one /old\ntwo /new\n");
    assert_true(nm_container_restart(container, NULL));
    rig_await_file("out", "one /old\ntwo /new\ntwo /new\n");
    assert_true(nm_container_rollback(container, NULL));
    rig_await_file("out", "one /old\ntwo /new\ntwo /new\none /old\n");
    assert_false(nm_container_rollback(container, &error));
    assert_error_says(&error, "Nothing to rollback to");
}

static void failed_upgrade_rolls_back_unless_it_is_committed(void **)
{
    NmContainer *container = start_first_version();

    reinitialize((Job){SHOW_LINK("two") "exit 9"}, false);
    rig_await_file("out", "one /old\ntwo /old\none /old\n");
    reinitialize((Job){SHOW_LINK("three") AWAIT_GO "exit 9"}, false);
    rig_await_file("out", "one /old\ntwo /old\none /old\nthree /old\n");
    assert_true(nm_container_commit(container, NULL));
    scratch_write("go", "");
    assert_int_equal(rig_wait("c1"), 9);
}

static void upgrade_whose_resource_fails_leaves_the_process_alone(void **)
{
    NmContainer *container = start_first_version();
    pid_t pid = container->pid;

    reinitialize((Job){"true", "f", "bad:no such jar"}, true);
    rig_await(container->state == NM_STATE_RUNNING);
    assert_contains(container->diagnostics->str, "no such jar");
    assert_int_equal(container->pid, pid);
    assert_int_equal(container->fetches->len, 1);
}

static const NmFetch *localize(NmContainer *container, const char *link, const char *url)
{
    Nmd__Context *context = rig_make_context((Job){.link = link, .url = url});

    assert_true(nm_container_localize(container, context->links, 1, NULL));
    nm_message_free(context);
    const NmFetch *fetch = container->fetches->pdata[container->fetches->len - 1];

    rig_await(fetch->state != NM_FETCH_PENDING);
    return fetch;
}

static void localize_adds_links_keeps_existing_ones_and_survives_failure(void **)
{
    NmContainer *container = start_first_version();

    assert_string_equal(localize(container, "sub/g", "bad:not yet")->error, "not yet");
    assert_int_equal(localize(container, "sub/g", "ready:/added")->state, NM_FETCH_READY);
    localize(container, "f", "ready:/other");
    assert_int_equal(chdir(container->work_dir), 0);
    g_autofree char *added = g_file_read_link("sub/g", NULL);
    g_autofree char *kept = g_file_read_link("f", NULL);

    assert_string_equal(added, "/added");
    assert_string_equal(kept, "/old");
    assert_int_equal(container->fetches->len, 3);
    assert_int_equal(container->state, NM_STATE_RUNNING);
}

static void added_link_is_made_with_the_users_rights(void **)
{
    if (geteuid() != 0)
        skip();
    g_autoptr(Account) user = account_new("user", 54321, 54321, NULL, 0);
    NmContainer *container = start_first_version();
    Account *root = container->application->account;

    container->application->account = user;
    const NmFetch *fetch = localize(container, "../../../../../../planted", "ready:/added");

    container->application->account = root;
    assert_contains(fetch->error, "Permission denied");
}

static void added_resources_share_one_limit_on_their_size(void **)
{
    NmContainer *container = start_first_version();
    g_autofree char *name = g_strnfill(9 << 20, 'x');
    Nmd__Context *context = rig_make_context((Job){"true", name, "slow:/f"});
    GError *error = NULL;

    assert_true(nm_container_localize(container, context->links, 1, NULL));
    assert_false(nm_container_localize(container, context->links, 1, &error));
    assert_error_says(&error, "over the limit of 16 MB");
    assert_false(nm_container_reinitialize(container, context, true, &error));
    assert_error_says(&error, "over the limit of 16 MB");
    nm_message_free(context);
}

static void without_a_queue_guaranteed_overcommits_and_opportunistic_is_refused(void **)
{
    rig_boot();
    rig_start("big", (Job){"true", .memory_mb = 1 << 20});
    rig_start("small", (Job){"true", .memory_mb = 1, .opportunistic = true});
    assert_int_equal(rig_wait("big"), 0);
    assert_int_equal(rig_wait("small"), NM_EXIT_KILLED_BY_SCHEDULER);
}

static void start_sized(const char *id, bool opportunistic)
{
    rig_start(id, (Job){AWAIT_GO, .memory_mb = 100, .opportunistic = opportunistic});
}

static void guaranteed_kills_the_newest_opportunistic_and_the_queue_is_bounded(void **)
{
    rig_configure("resource.memory-mb", "200");
    rig_configure("opportunistic-containers-max-queue-length", "1");
    rig_boot();
    start_sized("oldest", true);
    start_sized("newest", true);
    start_sized("queued", true);
    start_sized("excess", true);
    assert_int_equal(rig_wait("excess"), NM_EXIT_KILLED_BY_SCHEDULER);
    assert_int_equal(nm_node_get_load(rig.node).queued_opportunistic, 1);

    start_sized("guaranteed", false);
    assert_int_equal(rig_wait("newest"), NM_EXIT_KILLED_BY_SCHEDULER);
    rig_await(has_heard("guaranteed launched"));
    assert_int_equal(rig_find("oldest")->state, NM_STATE_RUNNING);
    assert_int_equal(rig_find("queued")->state, NM_STATE_SCHEDULED);
    scratch_write("go", "");
    assert_int_equal(rig_wait("queued"), 0);
}

static void queue_by_resources_takes_what_fits_and_yields_to_guaranteed(void **)
{
    rig_configure("resource.memory-mb", "100");
    rig_configure("opportunistic-containers-queue-policy", "BY_RESOURCES");
    rig_boot();
    start_sized("fits", true);
    start_sized("excess", true);
    assert_int_equal(rig_wait("excess"), NM_EXIT_KILLED_BY_SCHEDULER);
    assert_int_equal(rig_find("fits")->state, NM_STATE_RUNNING);

    start_sized("guaranteed", false);
    assert_int_equal(rig_wait("fits"), NM_EXIT_KILLED_BY_SCHEDULER);
    rig_await(has_heard("guaranteed launched"));
}

static void resource_managers_limit_does_not_open_a_queue(void **)
{
    rig_configure("resource.memory-mb", "50");
    rig_boot();
    nm_node_set_queue_limit(rig.node, 5);
    start_sized("guaranteed", false);
    rig_await(has_heard("guaranteed localized"));
    assert_int_equal(rig_find("guaranteed")->state, NM_STATE_RUNNING);
}

static void resource_managers_limit_sheds_only_those_that_wait_beyond_it(void **)
{
    rig_configure("resource.memory-mb", "100");
    rig_configure("opportunistic-containers-max-queue-length", "5");
    rig_boot();
    nm_node_set_queue_limit(rig.node, 0);
    start_sized("running", true);
    rig_await(has_heard("running localized"));
    assert_int_equal(rig_find("running")->state, NM_STATE_RUNNING);

    nm_node_set_queue_limit(rig.node, -1);
    start_sized("older", true);
    start_sized("newer", true);
    rig_await(nm_node_get_load(rig.node).queued_opportunistic == 2);
    nm_node_set_queue_limit(rig.node, 1);
    assert_int_equal(rig_wait("newer"), NM_EXIT_KILLED_BY_SCHEDULER);
    assert_int_equal(rig_find("older")->state, NM_STATE_SCHEDULED);
}

static void promotion_needs_a_newer_version_and_takes_its_place(void **)
{
    Nmd__Allocation promoted = NMD__ALLOCATION__INIT;
    GError *error = NULL;

    rig_configure("resource.memory-mb", "100");
    rig_configure("opportunistic-containers-max-queue-length", "1");
    rig_boot();
    start_sized("running", true);
    start_sized("queued", true);
    rig_await(has_heard("running launched"));
    promoted.memory_mb = 100;
    assert_false(nm_container_update(rig_find("queued"), &promoted, &error));
    assert_error_says(&error, "has update version [0] >= requested version [0]");

    NM_SET(promoted, version, 1);
    assert_true(nm_container_update(rig_find("queued"), &promoted, NULL));
    assert_int_equal(rig_wait("running"), NM_EXIT_KILLED_BY_SCHEDULER);
    rig_await(has_heard("queued launched"));
}

static void container_over_a_limit_is_killed_and_its_neighbour_is_not(void **)
{
    rig_configure("resource.memory.enforced", "false");
    rig_configure("vmem-check-enabled", "false");
    rig_configure("container-monitor.interval-ms", "20");
    rig_configure("container-log-monitor.enable", "true");
    rig_configure("container-log-monitor.interval-ms", "20");
    rig_configure("container-log-monitor.dir-size-limit-bytes", "100000");
    rig_boot();
    rig_start("modest", (Job){AWAIT_GO, .memory_mb = 64});
    rig_start("greedy", (Job){"printf -v big %30000000s; " AWAIT_GO, .memory_mb = 20});
    rig_start("noisy", (Job){"seq 100000; " AWAIT_GO});

    assert_int_equal(rig_wait("greedy"), NM_EXIT_OVER_PHYSICAL_MEMORY);
    assert_true(
        g_regex_match_simple("[0-9.]+ MB of 20 MB physical memory used; [0-9.]+ [MG]B of 42 MB virtual",
                             rig_find("greedy")->diagnostics->str, 0, 0));
    assert_int_equal(rig_wait("noisy"), NM_EXIT_EXCESS_LOGS);
    rig_await(nm_node_get_load(rig.node).containers.physical_bytes > 0);
    assert_int_equal(rig_find("modest")->state, NM_STATE_RUNNING);
}

static void bad_requests_are_refused_with_the_cause(void **)
{
    g_autofree char *huge = g_strnfill(17 << 20, 'x');
    GError *error = NULL;

    rig_boot();
    rig_start("c1", (Job){"true"});
    assert_null(rig_try_start("c1", (Job){"true"}, &error));
    assert_error_says(&error, "already is running");
    assert_null(rig_try_start("../c2", (Job){"true"}, &error));
    assert_error_says(&error, "cannot name a directory");
    assert_null(rig_try_start("c2", (Job){huge}, &error));
    assert_error_says(&error, "over the limit of 16 MB");
    nm_node_drain(rig.node, -1);
    assert_null(rig_try_start("c2", (Job){"true"}, &error));
    assert_error_says(&error, "draining");
}

int main(int, char **argv)
{
    const struct CMUnitTest tests[] = {
        rig_test(modules_hear_a_whole_life_in_order),
        rig_test(held_application_finishes_only_when_released),
        rig_test(container_has_directories_on_every_good_disk_until_it_ends),
        rig_test(bad_disks_take_no_work_and_too_many_fail_the_launch),
        rig_test(failure_shows_the_end_of_the_newest_error_log),
        rig_test(error_log_that_is_a_symlink_is_not_read),
        rig_test(stop_is_reported_unless_the_process_has_a_code_of_its_own),
        rig_test(stop_at_each_step_of_a_launch_ends_the_container),
        rig_test(failed_resource_or_application_dir_fails_before_launch),
        rig_test(lost_resource_kills_without_a_chance_to_exit_and_is_never_retried),
        rig_test(new_worker_is_told_what_is_held_and_what_is_awaited),
        rig_test(node_is_unhealthy_while_locfs_stays_away),
        rig_test(retries_follow_the_count_and_the_listed_codes),
        rig_test(failures_outside_the_window_do_not_count),
        rig_test(upgrade_can_be_restarted_and_rolled_back_once),
        rig_test(failed_upgrade_rolls_back_unless_it_is_committed),
        rig_test(upgrade_whose_resource_fails_leaves_the_process_alone),
        rig_test(localize_adds_links_keeps_existing_ones_and_survives_failure),
        rig_test(added_link_is_made_with_the_users_rights),
        rig_test(added_resources_share_one_limit_on_their_size),
        rig_test(without_a_queue_guaranteed_overcommits_and_opportunistic_is_refused),
        rig_test(guaranteed_kills_the_newest_opportunistic_and_the_queue_is_bounded),
        rig_test(queue_by_resources_takes_what_fits_and_yields_to_guaranteed),
        rig_test(resource_managers_limit_does_not_open_a_queue),
        rig_test(resource_managers_limit_sheds_only_those_that_wait_beyond_it),
        rig_test(promotion_needs_a_newer_version_and_takes_its_place),
        rig_test(container_over_a_limit_is_killed_and_its_neighbour_is_not),
        rig_test(bad_requests_are_refused_with_the_cause),
    };

    rig.argv = argv;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
