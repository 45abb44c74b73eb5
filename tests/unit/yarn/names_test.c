#include "nmd/yarn/convert.h"
#include "nmd/yarn/ids.h"
#include "nmd/yarn/label_text.h"
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

static void ids_are_written_as_hadoop_writes_them(void **)
{
    Yarn__ApplicationId application = YARN__APPLICATION_ID__INIT;
    Yarn__ApplicationAttemptId attempt = YARN__APPLICATION_ATTEMPT_ID__INIT;
    Yarn__ContainerId container = YARN__CONTAINER_ID__INIT;
    g_autoptr(Arena) arena = arena_new();

    assert_true(nm_application_id_parse("application_1700000000000_0007", &application));
    attempt.application_id = &application;
    attempt.attempt_id = 1;
    container.app_attempt_id = &attempt;
    container.id = 2;
    assert_string_equal(arena_keep(arena, nm_attempt_id_format(&attempt)),
                        "appattempt_1700000000000_0007_000001");
    assert_string_equal(arena_keep(arena, nm_container_id_format(&container)),
                        "container_1700000000000_0007_01_000002");
    container.id = (3LL << 40) + 1234567;
    assert_string_equal(arena_keep(arena, nm_container_id_format(&container)),
                        "container_e03_1700000000000_0007_01_1234567");
    assert_false(nm_application_id_parse("application_1_2_3", &application));
}

static void assert_url(char *scheme, char *host, int port, char *file, const char *expected)
{
    g_autoptr(Conf) conf = conf_new_from_pairs("fs.defaultFS", "hdfs://cluster/", NULL);
    Yarn__URL url = YARN__URL__INIT;

    url.scheme = scheme;
    url.host = host;
    url.port = port;
    url.file = file;
    g_autofree char *uri = nm_convert_url(conf, &url);
    assert_string_equal(uri, expected);
}

static void a_file_name_stays_one_path_whatever_it_holds(void **)
{
    assert_url("hdfs", "nn", 8020, "/a b/100%25#1?x/\xc3\xa9",
               "hdfs://nn:8020/a%20b/100%2525%231%3Fx/%C3%A9");
    assert_url("file", NULL, -1, "/tmp/f", "file:///tmp/f");
    assert_url("http", "[::1]", 80, "/f", "http://[::1]:80/f");
    assert_url("http", "a/b@c", -1, "f", "http://a%2Fb%40c/f");
    assert_url(NULL, NULL, -1, "/f", "hdfs://cluster/f");
}

static void the_last_partition_line_counts(void **)
{
    g_autoptr(Arena) arena = arena_new();
    const Yarn__NodeLabels *labels =
        nm_labels_parse("NODE_PARTITION:a\r\nnoise\r\n NODE_PARTITION:b-2\r\n", arena, NULL);

    assert_int_equal(labels->n_node_labels, 1);
    assert_string_equal(labels->node_labels[0]->name, "b-2");
    labels = nm_labels_parse("noise", arena, NULL);
    assert_int_equal(labels->n_node_labels, 0);
    assert_null(nm_labels_parse("NODE_PARTITION:a b", arena, NULL));
}

static void malformed_attributes_are_refused(void **)
{
    static const char *const texts[] = {"NODE_ATTRIBUTE:a,STRING", "NODE_ATTRIBUTE:a,INT,1",
                                        "NODE_ATTRIBUTE:x/a,STRING,1", "NODE_ATTRIBUTE:a,STRING,1,2",
                                        "NODE_ATTRIBUTE:a,STRING,1\nNODE_ATTRIBUTE:a,STRING,2"};
    g_autoptr(Arena) arena = arena_new();

    assert_non_null(
        nm_attributes_parse("NODE_ATTRIBUTE:a,STRING,1.0\nNODE_ATTRIBUTE:b,STRING,", arena, NULL));
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        assert_null(nm_attributes_parse(texts[i], arena, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ids_are_written_as_hadoop_writes_them),
        cmocka_unit_test(a_file_name_stays_one_path_whatever_it_holds),
        cmocka_unit_test(the_last_partition_line_counts),
        cmocka_unit_test(malformed_attributes_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
