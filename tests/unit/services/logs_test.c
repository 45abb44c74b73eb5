/* The parts of log aggregation that need no HDFS. Stock's readers check the formats in tests/hadoop. */
#include "common/error.h"
#include "common/fd.h"
#include "nmd/logs/java_stream.h"
#include "nmd/logs/local.h"
#include "nmd/logs/settings.h"
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#define APPLICATION "application_17_0007"
#define CONTAINER "container_17_0007_01_000002"
#define POLICIES "org.apache.hadoop.yarn.server.nodemanager.containermanager.logaggregation."
#define AGGREGATE "yarn.log-aggregation-enable", "true"

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(NmLogSettings, nm_log_settings_clear)

typedef struct {
    char *dirs[2];
    char *container_dir;
    Account *account;
    NmLocalLogs logs;
} Fixture;

static int set_up(void **state)
{
    Fixture *fixture = g_new0(Fixture, 1);

    fixture->dirs[0] = g_dir_make_tmp("logs-XXXXXX", NULL);
    fixture->container_dir = g_build_filename(fixture->dirs[0], APPLICATION, CONTAINER, NULL);
    fixture->account = account_from_uid(getuid(), getgid());
    fixture->logs = (NmLocalLogs){APPLICATION, fixture->account, fixture->dirs};
    assert_int_equal(g_mkdir_with_parents(fixture->container_dir, 0755), 0);
    assert_int_equal(chdir(fixture->container_dir), 0);
    *state = fixture;
    return 0;
}

static int tear_down(void **state)
{
    Fixture *fixture = *state;

    assert_int_equal(chdir("/"), 0);
    assert_true(fd_remove_tree(AT_FDCWD, fixture->dirs[0], NULL));
    account_unref(fixture->account);
    g_free(fixture->container_dir);
    g_free(fixture->dirs[0]);
    g_free(fixture);
    return 0;
}

static void append(const char *name, const char *text)
{
    auto_fd int fd = open(name, O_WRONLY | O_CREAT | O_APPEND, 0644);

    assert_true(fd_write(fd, text, strlen(text)));
}

static bool note_name(const NmLogFile *file, const NmLogOrigin *, void *names, GError **)
{
    g_string_append_printf(names, "%s ", file->name);
    return true;
}

static void assert_chosen(const Fixture *fixture, NmLogPatterns patterns, const char *expected)
{
    g_autoptr(GString) names = g_string_new(NULL);

    assert_true(nm_local_logs_visit(&fixture->logs, CONTAINER, patterns, note_name, names, NULL));
    assert_string_equal(names->str, expected);
}

static void patterns_choose_files_by_any_part_of_the_name(void **state)
{
    Fixture *fixture = *state;
    Yarn__LogAggregationContext context = YARN__LOG_AGGREGATION_CONTEXT__INIT;

    append("stdout", "");
    append("stderr", "");
    append("gc.log.1", "");
    append("gc.log.2", "");
    assert_chosen(fixture, NM_LOG_PATTERNS_FINAL, "gc.log.1 gc.log.2 stderr stdout ");

    fixture->logs.context = &context;
    context.include_pattern = "std";
    context.exclude_pattern = "rr$";
    context.rolled_logs_include_pattern = "log\\.\\d";
    assert_chosen(fixture, NM_LOG_PATTERNS_FINAL, "stdout ");
    assert_chosen(fixture, NM_LOG_PATTERNS_ROLLED, "gc.log.1 gc.log.2 ");

    context.rolled_logs_exclude_pattern = "2";
    assert_chosen(fixture, NM_LOG_PATTERNS_FINAL | NM_LOG_PATTERNS_ROLLED, "gc.log.1 stdout ");
}

static void bad_pattern_is_an_error(void **state)
{
    Fixture *fixture = *state;
    Yarn__LogAggregationContext context = YARN__LOG_AGGREGATION_CONTEXT__INIT;
    g_autoptr(GError) error = NULL;

    fixture->logs.context = &context;
    context.include_pattern = "*.log";

    assert_false(
        nm_local_logs_visit(&fixture->logs, CONTAINER, NM_LOG_PATTERNS_FINAL, note_name, NULL, &error));
    assert_non_null(strstr(error->message, "*.log"));
}

static void only_regular_files_are_logs(void **state)
{
    append("../../secret", "text");
    append("real", "text");
    assert_true(symlink("../../secret", "link") == 0 && mkfifo("fifo", 0644) == 0 && mkdir("dir", 0755) == 0);

    assert_chosen(*state, NM_LOG_PATTERNS_FINAL, "real ");
}

static void symlink_in_place_of_the_directory_is_not_followed(void **state)
{
    Fixture *fixture = *state;

    append("stdout", "text");
    assert_true(rename(fixture->container_dir, "../moved") == 0 &&
                symlink("moved", fixture->container_dir) == 0);

    assert_chosen(fixture, NM_LOG_PATTERNS_FINAL, "");
}

static bool delete_after_upload(const NmLogFile *file, const NmLogOrigin *origin, void *logs, GError **)
{
    if (g_str_equal(file->name, "growing"))
        append(file->name, "more");
    nm_local_logs_delete(logs, origin);
    return true;
}

static void file_that_grew_after_its_upload_is_kept(void **state)
{
    Fixture *fixture = *state;

    append("closed", "text");
    append("growing", "text");

    assert_true(nm_local_logs_visit(&fixture->logs, CONTAINER, NM_LOG_PATTERNS_FINAL, delete_after_upload,
                                    &fixture->logs, NULL));
    assert_chosen(fixture, NM_LOG_PATTERNS_FINAL, "growing ");
}

static bool discard(void *, const void *, size_t, GError **)
{
    return true;
}

static void file_that_shrinks_fails_either_format(void **)
{
    const NmLogFormat *formats[] = {&nm_log_format_tfile, &nm_log_format_indexed};
    const NmLogHeader header = {APPLICATION, "alice", NULL, "host:1", "host_1"};

    append("stdout", "text");
    auto_fd int fd = open("stdout", O_RDONLY);
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        g_autoptr(NmLogOutput) output = nm_log_output_new(discard, NULL);
        g_autoptr(GError) error = NULL;
        void *file = formats[i]->begin(output, &header);

        formats[i]->add(file, &(NmLogFile){CONTAINER, "stdout", fd, .size = 5});
        formats[i]->finish(file);
        assert_false(nm_log_output_check(output, &error));
        assert_true(error_is(error, NODE_ERROR_CHANGED));
    }
}

static void names_are_written_in_modified_utf8(void **)
{
    static const char expected[] = "\x00\x0c"
                                   "a\xc3\xa9\xed\xa0\xbd\xed\xb8\x80\xef\xbf\xbd";
    g_autoptr(GByteArray) out = g_byte_array_new();

    nm_java_put_utf(out, "a\xc3\xa9\xf0\x9f\x98\x80\xff");

    assert_int_equal(out->len, sizeof expected - 1);
    assert_memory_equal(out->data, expected, out->len);
}

static void policies_select_by_role_and_exit_status(void **)
{
    static const int statuses[] = {0, 1, 143, -105, -109};
    /* A master that exits with 0, then a task for each status. */
    static const char *const cases[][2] = {
        {POLICIES "AllContainerLogAggregationPolicy", "111111"},
        {POLICIES "NoneContainerLogAggregationPolicy", "000000"},
        {POLICIES "AMOnlyLogAggregationPolicy", "100000"},
        {POLICIES "FailedContainerLogAggregationPolicy", "001011"},
        {POLICIES "FailedOrKilledContainerLogAggregationPolicy", "001111"},
        {POLICIES "AMOrFailedContainerLogAggregationPolicy", "101011"},
        {POLICIES "LimitSizeContainerLogAggregationPolicy", "111110"},
        {POLICIES "SampleContainerLogAggregationPolicy", "101111"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GString) chosen = g_string_new(NULL);
        NmLogPolicy policy = {};

        assert_true(nm_log_policy_set_class(&policy, cases[i][0]));
        nm_log_policy_set_parameters(&policy, "SR:0,MIN:0");
        g_string_append_printf(chosen, "%d", nm_log_policy_selects(&policy, CONTAINER, true, 0));
        for (size_t k = 0; k < G_N_ELEMENTS(statuses); k++)
            g_string_append_printf(chosen, "%d",
                                   nm_log_policy_selects(&policy, CONTAINER, false, statuses[k]));
        assert_string_equal(chosen->str, cases[i][1]);
    }
}

/* The expected numbers are those that Hadoop 3.4.2 draws. */
static void sample_is_the_one_that_stock_draws(void **)
{
    static const char *const cases[][2] = {
        {"container_1700000000000_0007_01", "20 21 31 32 33 34 52 53 54 55 73 74 75 76 "},
        {"container_e03_1700000000000_0007_02", "20 21 27 28 29 30 48 49 50 51 68 69 70 71 72 "},
    };
    NmLogPolicy policy = {.kind = NM_LOG_POLICY_SAMPLE};

    nm_log_policy_set_parameters(&policy, "SR:7,MIN:x");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GString) chosen = g_string_new(NULL);

        for (int number = 20; number < 80; number++) {
            g_autofree char *id = g_strdup_printf("%s_%06d", cases[i][0], number);

            if (nm_log_policy_selects(&policy, id, false, 0))
                g_string_append_printf(chosen, "%d ", number);
        }
        assert_string_equal(chosen->str, cases[i][1]);
    }
}

static void what_cannot_be_written_is_refused_by_key(void **)
{
    static const char *const cases[][2] = {
        {"yarn.nodemanager.log-aggregation.compression-type", "lzo"},
        {"yarn.log-aggregation.file-controller.TFile.class", "com.example.Controller"},
        {"yarn.nodemanager.log-aggregation.policy.class", "com.example.Policy"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Conf) conf = conf_new_from_pairs(AGGREGATE, cases[i][0], cases[i][1], NULL);
        g_auto(NmLogSettings) settings = {};
        g_autoptr(GError) error = NULL;

        assert_false(nm_log_settings_read(&settings, conf, &error));
        assert_non_null(strstr(error->message, cases[i][0]));
    }
}

static void roll_interval_has_a_floor(void **)
{
    g_autoptr(Conf) conf = conf_new_from_pairs(
        AGGREGATE, "yarn.nodemanager.log-aggregation.roll-monitoring-interval-seconds", "5", NULL);
    g_auto(NmLogSettings) settings = {};

    assert_true(nm_log_settings_read(&settings, conf, NULL));
    assert_int_equal(settings.roll_interval_ms, 3600 * 1000);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(patterns_choose_files_by_any_part_of_the_name),
        TEST(bad_pattern_is_an_error),
        TEST(only_regular_files_are_logs),
        TEST(symlink_in_place_of_the_directory_is_not_followed),
        TEST(file_that_grew_after_its_upload_is_kept),
        TEST(file_that_shrinks_fails_either_format),
        cmocka_unit_test(names_are_written_in_modified_utf8),
        cmocka_unit_test(policies_select_by_role_and_exit_status),
        cmocka_unit_test(sample_is_the_one_that_stock_draws),
        cmocka_unit_test(what_cannot_be_written_is_refused_by_key),
        cmocka_unit_test(roll_interval_has_a_floor),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
