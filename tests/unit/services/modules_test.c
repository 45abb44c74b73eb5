/* Modules on a whole core. The functions that would reach HDFS are replaced at link time. */
#include "nmd/auxiliary/auxiliary.h"
#include "nmd/logs/logs.h"
#include "nmd/logs/remote.h"
#include "proto/hdfs_writer/writer.h"
#include "tests/unit/nmd/rig.h"
#include <sys/stat.h>
#include <unistd.h>

#define FIRST "container_1_0001_01_000001"
#define SECOND "container_1_0001_01_000002"
/* A command passes through two shells, and only the inner one knows $dir. */
#define WRITE_EVERYWHERE "for dir in ${LOG_DIRS//,/ }; do echo from \\$dir >\\$dir/out; done"

static GString *uploaded;

char *nm_remote_logs_get_dir(const NmRemoteLogs *remote, const char *user, const char *application)
{
    return g_build_filename(remote->root, user, application, NULL);
}

bool nm_remote_logs_make_dir(const NmRemoteLogs *, const HdfsSession *, const char *, GError **)
{
    return true;
}

bool nm_remote_logs_prune(const HdfsSession *, const char *, const char *, int64_t, GError **)
{
    return true;
}

GPtrArray *hdfs_suspects_new(void)
{
    return g_ptr_array_new();
}

bool hdfs_session_rename(const HdfsSession *, const char *, const char *, GError **)
{
    return true;
}

bool hdfs_session_delete(const HdfsSession *, const char *, GError **)
{
    return true;
}

HdfsWriter *hdfs_writer_create(const HdfsSession *, const char *, unsigned, GError **)
{
    return (HdfsWriter *)uploaded;
}

bool hdfs_writer_write(HdfsWriter *writer, const void *data, size_t size, GError **)
{
    g_string_append_len((GString *)writer, data, (gssize)size);
    return true;
}

bool hdfs_writer_complete(HdfsWriter *, GError **)
{
    return true;
}

void hdfs_writer_free(HdfsWriter *)
{
}

static bool was_uploaded(const char *text)
{
    return memmem(uploaded->str, uploaded->len, text, strlen(text)) != NULL;
}

static void boot(const NmModule *module)
{
    static const NmModule *modules[2];
    g_autofree char *site = g_strdup_printf("<configuration>%s</configuration>", rig.site->str);
    g_autoptr(GError) error = NULL;

    modules[0] = module;
    scratch_write("conf/yarn-site.xml", site);
    rig.conf = conf_load(scratch_path("conf"), NULL);
    rig.node = nm_node_new(rig.conf, nm_launcher_new(rig.argv, NULL), modules, &error);
    if (rig.node == NULL)
        fail_msg("%s", error->message);
    rig_await(nm_node_get_phase(rig.node) == NM_PHASE_RUNNING);
}

/* With a roll interval, an upload does not ask the NameNode whether its name is taken. */
static void boot_with_aggregation(void)
{
    g_string_append(rig.site,
                    "<property><name>yarn.log-aggregation-enable</name><value>true</value></property>");
    rig_configure("remote-app-log-dir", "hdfs://127.0.0.1:1/logs");
    rig_configure("log-aggregation.roll-monitoring-interval-seconds", "3600");
    g_string_truncate(uploaded, 0);
    boot(&nm_logs_module);
}

static void finish_application(void)
{
    nm_application_finish(nm_node_find_application(rig.node, APPLICATION));
    rig_await(nm_node_find_application(rig.node, APPLICATION) == NULL);
}

/* A node that stops makes the deletions that are due. */
static void stop_node(void)
{
    nm_node_shut_down(rig.node, NULL);
    rig_await(rig.node->has_ended);
    rig_halt();
}

static void dir_that_was_bad_during_the_upload_keeps_its_logs(void **)
{
    rig_configure("delete.debug-delay-sec", "1");
    boot_with_aggregation();
    rig_start(FIRST, (Job){WRITE_EVERYWHERE});
    assert_int_equal(rig_wait(FIRST), 0);
    nm_dirs_set_problem(nm_node_get_log_dirs(rig.node), scratch_path("logs0"), "it hangs", false);

    nm_application_finish(nm_node_find_application(rig.node, APPLICATION));
    g_autoptr(GPtrArray) reports = g_ptr_array_new_with_free_func(nm_log_report_free);
    rig_await((g_ptr_array_extend_and_steal(reports, nm_logs_take_reports(rig.node)), reports->len == 2));
    rig_halt();
    boot(&nm_logs_module);
    rig_await(access("logs1/" APPLICATION, F_OK) != 0);
    stop_node();

    assert_true(was_uploaded("logs1/" APPLICATION "/" FIRST "\n"));
    assert_contains(scratch_read("logs0/" APPLICATION "/" FIRST "/out"), "from");
    assert_contains(((NmLogReport *)reports->pdata[1])->diagnostics, "logs0");
}

static void choose_failed_containers(void)
{
    rig_configure("log-aggregation.policy.class",
                  "org.apache.hadoop.yarn.server.nodemanager.containermanager."
                  "logaggregation.FailedContainerLogAggregationPolicy");
}

static void logs_that_an_earlier_node_left_are_uploaded_before_they_go(void **)
{
    scratch_write("logs0/" APPLICATION "/" FIRST "/out", "from before the crash");
    choose_failed_containers();
    boot_with_aggregation();
    rig_start(SECOND, (Job){WRITE_EVERYWHERE});
    assert_int_equal(rig_wait(SECOND), 0);

    finish_application();
    stop_node();

    assert_int_not_equal(access("logs0/" APPLICATION, F_OK), 0);
    assert_true(was_uploaded("from before the crash"));
    assert_false(was_uploaded(SECOND));
}

static void container_that_the_policy_passed_over_stays_out_after_a_restart(void **)
{
    choose_failed_containers();
    boot_with_aggregation();
    rig_start(FIRST, (Job){WRITE_EVERYWHERE});
    assert_int_equal(rig_wait(FIRST), 0);
    nm_container_forget(rig_find(FIRST));
    rig_await(nm_node_find_container(rig.node, FIRST) == NULL);
    rig_halt();
    boot(&nm_logs_module);

    finish_application();

    assert_int_equal(uploaded->len, 0);
}

static void huge_service_data_does_not_cost_the_other_jobs_their_jvm(void **)
{
    g_autofree char *huge = g_strnfill(13 << 20, 'x');

    /* A JVM that is ready at once, and then pauses. */
    scratch_write("jdk/bin/javac", "#!/bin/sh\ntouch classes-new/class");
    scratch_write("jdk/bin/java",
                  "#!/bin/bash\nT=$JAVA_HOME/..; echo ready >&0; " AWAIT_GO "exec cat >>$T/heard");
    assert_true(chmod("jdk/bin/javac", 0755) == 0 && chmod("jdk/bin/java", 0755) == 0);
    g_setenv("JAVA_HOME", scratch_path("jdk"), true);
    g_string_append(rig.site, "<property><name>nmd.auxiliary.classpath</name><value>none</value></property>");
    rig_configure("aux-services", "shuffle");
    rig_configure("aux-services.shuffle.class", "Service");
    boot(&nm_auxiliary_module);
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL);

    rig_start(FIRST, (Job){"true", .service_data = huge});
    assert_int_equal(rig_wait(FIRST), 0);
    scratch_write("go", "");

    rig_await_file("heard", "container-init " FIRST " YWxpY2U= 0 0 TASK\n"
                            "container-stop " FIRST " YWxpY2U= 0 0 TASK\n");
}

int main(int, char **argv)
{
    const struct CMUnitTest tests[] = {
        rig_test(dir_that_was_bad_during_the_upload_keeps_its_logs),
        rig_test(logs_that_an_earlier_node_left_are_uploaded_before_they_go),
        rig_test(container_that_the_policy_passed_over_stays_out_after_a_restart),
        rig_test(huge_service_data_does_not_cost_the_other_jobs_their_jvm),
    };

    rig.argv = argv;
    uploaded = g_string_new(NULL);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
