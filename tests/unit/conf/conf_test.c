#include "common/conf/conf.h"
#include "common/fd.h"
#include <fcntl.h>
#include <setjmp.h>
#include <string.h>

#include <cmocka.h>

#define SITE(body) "<configuration xmlns:xi='http://www.w3.org/2001/XInclude'>\n" body "</configuration>\n"
#define SET(key, value) "<property><name>" key "</name><value>" value "</value></property>\n"
#define FINAL(key, value) \
    "<property><name>" key "</name><value>" value "</value><final>true</final></property>\n"

static int make_dir(void **state)
{
    *state = g_dir_make_tmp("conf-test-XXXXXX", NULL);
    return *state == NULL;
}

static int remove_dir(void **state)
{
    g_autofree char *dir = *state;

    return !fd_remove_tree(AT_FDCWD, dir, NULL);
}

static void put_bytes(void **state, const char *name, const char *bytes, gssize size)
{
    g_autofree char *path = g_build_filename(*state, name, NULL);
    g_autofree char *dir = g_path_get_dirname(path);

    assert_int_equal(g_mkdir_with_parents(dir, 0700), 0);
    assert_true(g_file_set_contents(path, bytes, size, NULL));
}

static void put(void **state, const char *name, const char *text)
{
    put_bytes(state, name, text, -1);
}

static void assert_value(void **state, const char *key, const char *expected)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Conf) conf = conf_load(*state, &error);

    assert_string_equal(error != NULL ? error->message : conf_get(conf, key, "(unset)"), expected);
}

static void assert_matches(const GError *error, const char *pattern)
{
    assert_non_null(error);
    if (!g_pattern_match_simple(pattern, error->message))
        fail_msg("\"%s\" is not like \"%s\"", error->message, pattern);
}

static void assert_refused(void **state, const char *yarn_site, const char *pattern)
{
    g_autoptr(GError) error = NULL;

    put(state, "yarn-site.xml", yarn_site);
    assert_null(conf_load(*state, &error));
    assert_matches(error, pattern);
}

static void later_files_win_unless_final_or_empty(void **state)
{
    put(state, "core-site.xml", SITE(SET("a", "1") FINAL("b", "1") SET("c", "1") FINAL("d", "")));
    put(state, "yarn-site.xml", SITE(SET("a", "2") SET("b", "2") SET("c", "") SET("d", "2")));

    assert_value(state, "a", "2");
    assert_value(state, "b", "1");
    assert_value(state, "c", "1");
    assert_value(state, "d", "(unset)");
}

static void a_directory_without_files_gives_the_defaults(void **state)
{
    g_autoptr(GError) error = NULL;

    assert_value(state, "fs.defaultFS", "file:///");
    assert_value(state, "yarn.resourcemanager.hostname", "(unset)");
    assert_null(conf_load("/nonexistent", &error));
    assert_matches(error, "*/nonexistent: No such file*");
}

static void fields_may_be_attributes_or_pieces_of_text(void **state)
{
    put(state, "core-site.xml",
        SITE("<property name='a' value='1' final='true'/>" SET("a", "2")
                 SET("\n b ", " x<!-- no -->&amp;<![CDATA[<y>]]>&#33; ")));
    g_autoptr(Conf) conf = conf_load(*state, NULL);

    assert_string_equal(conf_get(conf, "a", NULL), "1");
    assert_true(conf_is_final(conf, "a"));
    assert_string_equal(conf_get(conf, "b", NULL), "x&<y>!");
    assert_string_equal(conf_get_raw(conf, "b", NULL), " x&<y>! ");
}

static void the_way_a_file_was_saved_does_not_matter(void **state)
{
    gsize size = 0;
    g_autofree char *wide = g_convert(SITE(SET("a", "\xc3\xa9")), -1, "UTF-16", "UTF-8", NULL, &size, NULL);

    put(state, "core-site.xml",
        "\xef\xbb\xbf<?xml version='1.0'?>\r\n<?xml-stylesheet href='configuration.xsl'?>\r\n"
        "<!DOCTYPE configuration SYSTEM 'absent.dtd'>\r\n" SITE(SET("a", "\r\n\xc3\xa9\r\n")));
    assert_value(state, "a", "\xc3\xa9");
    put(state, "core-site.xml", "<?xml version='1.0' encoding='ISO-8859-1'?>" SITE(SET("a", "\xe9")));
    assert_value(state, "a", "\xc3\xa9");
    put_bytes(state, "core-site.xml", wide, (gssize)size);
    assert_value(state, "a", "\xc3\xa9");
}

static void keep_warning(const char *, GLogLevelFlags, const char *message, void *warnings)
{
    g_string_append_printf(warnings, "%s\n", message);
}

static void tags_in_another_letter_case_are_ignored_with_a_warning(void **state)
{
    g_autoptr(GString) warnings = g_string_new(NULL);
    guint handler = g_log_set_handler(NULL, G_LOG_LEVEL_WARNING, keep_warning, warnings);

    put(state, "core-site.xml",
        SITE("<Property name='a' value='1'/>\n<property name='a'><VALUE>2</VALUE></property>"));
    assert_value(state, "a", "(unset)");
    g_log_remove_handler(NULL, handler);
    assert_true(
        g_pattern_match_simple("*.xml:2: <Property> is ignored*.xml:3: <VALUE> is ignored*", warnings->str));
}

static void deprecated_names_set_the_current_ones(void **state)
{
    put(state, "core-site.xml", SITE(SET("fs.default.name", "hdfs://old") SET("a", "${fs.default.name}/x")));

    assert_value(state, "fs.defaultFS", "hdfs://old");
    assert_value(state, "a", "hdfs://old/x");
}

static void variables_expand_as_in_hadoop(void **)
{
    static const char *const cases[][2] = {
        {"${one}-${one}", "1-1"},
        {"${n${one}}", "nested"},
        {"${one}${unbound}${one}", "1${unbound}${one}"},
        {"${one} ${key}", "${one} ${key}"},
        {"${} ${a b} $one ${one}", "${} ${a b} $one 1"},
        {"${env.CONF_SET}", "set"},
        {"${env.CONF_UNSET}", "${env.CONF_UNSET}"},
        {"${env.CONF_EMPTY:-d}|${env.CONF_EMPTY-d}|${env.CONF_UNSET-d-e}", "d||d-e"},
        {"${hadoop.tmp.dir}", "/tmp/hadoop-yarn"},
        {"${yarn.log.dir}", "/logs"},
        {"${yarn.nodemanager.hostname}:8041", "0.0.0.0:8041"},
    };

    g_setenv("CONF_SET", "set", true);
    g_setenv("CONF_EMPTY", "", true);
    g_setenv("HADOOP_LOG_DIR", "/logs", true);
    g_unsetenv("YARN_LOG_DIR");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Conf) conf =
            conf_new_from_pairs("key", cases[i][0], "one", "1", "n1", "nested", "nmd.user", " yarn ", NULL);

        assert_string_equal(conf_get(conf, "key", NULL), cases[i][1]);
    }
}

static void circular_variables_matter_only_in_the_nodes_keys(void **state)
{
    put(state, "core-site.xml", SITE(SET("a", "${b}") SET("b", "${a}")));

    assert_value(state, "a", "${b}");
    assert_refused(state, SITE(SET("nmd.x", "${a}")), "*yarn-site.xml:2: nmd.x: *circle");
}

static void includes_are_inline_and_fall_back(void **state)
{
    put(state, "sub/one.xml", SITE(SET("a", "included") SET("b", "included") "<xi:include href='two.xml'/>"));
    put(state, "sub/two.xml", "<property name='c' value='nested'/>");
    put(state, "core-site.xml",
        SITE(SET("a", "before") "<xi:include href='sub/one.xml'><xi:fallback>" SET(
            "d", "unused") "</xi:fallback></xi:include>" SET("b", "after") "<xi:include "
                                                                           "href='absent.xml'><xi:"
                                                                           "fallback>" SET(
                                                                               "e", "fallback") "</"
                                                                                                "xi:"
                                                                                                "fallba"
                                                                                                "ck></"
                                                                                                "xi:"
                                                                                                "includ"
                                                                                                "e>"));

    assert_value(state, "a", "included");
    assert_value(state, "b", "after");
    assert_value(state, "c", "nested");
    assert_value(state, "d", "(unset)");
    assert_value(state, "e", "fallback");
}

static void bad_files_are_named_with_their_line(void **state)
{
    assert_refused(state, "", "*yarn-site.xml:1: the file is empty*");
    assert_refused(state, SITE(SET("a", "1") "<property><name>b</name><value>2</valu></property>\n"),
                   "*yarn-site.xml:3: b: malformed XML: *mismatch*");
    assert_refused(state, SITE(SET("a", "x & y")), "*yarn-site.xml:2: a: malformed XML*");
    assert_refused(state, "<configuration>\n<xi:include href='a'/></configuration>",
                   "*yarn-site.xml:2: *xi*");
    assert_refused(state, SITE("<xi:include href='absent.xml'/>"),
                   "*yarn-site.xml:2: *absent.xml*no fallback");
    assert_refused(state, SITE("<xi:include href='yarn-site.xml'/>"), "*yarn-site.xml:2: *include itself*");
}

static void nothing_comes_from_entities_or_the_network(void **state)
{
    put(state, "secret", "hidden");
    assert_refused(state, "<!DOCTYPE c [<!ENTITY e SYSTEM 'secret'>]>\n" SITE(SET("a", "&e;")),
                   "*yarn-site.xml:3: a: e is an XML entity*");
    assert_refused(state, "<!DOCTYPE c [<!ENTITY e 'x'>]>\n" SITE("<property name='a' value='&e;'/>"),
                   "*yarn-site.xml:3: a: e is an XML entity*");
    assert_refused(state, SITE("<xi:include href='http://127.0.0.1:1/a.xml'/>"), "*:2: *only local files*");
}

static void typed_values_follow_hadoop(void **)
{
    g_autoptr(Conf) conf = conf_new_from_pairs("hex", "-0x1F", "zeros", " 010 ", "size", "2G", "real", "1.5f",
                                               "time", "2M", "flag", "TRUE", "list", " a,\n b,,", NULL);
    g_auto(GStrv) list = conf_get_list(conf, "list", NULL);
    g_autofree char *joined = g_strjoinv("|", list);
    int64_t value = 7;
    double real = 0;

    assert_true(conf_get_int(conf, "unset", 0, 1, &value, NULL) && value == 7);
    assert_true(conf_get_int(conf, "hex", -100, 0, &value, NULL) && value == -31);
    assert_true(conf_get_int(conf, "zeros", 0, 100, &value, NULL) && value == 10);
    assert_true(conf_get_bytes(conf, "size", 0, INT64_MAX, &value, NULL) && value == INT64_C(2) << 30);
    assert_true(conf_get_duration_ms(conf, "time", 1, &value, NULL) && value == 120000);
    assert_true(conf_get_duration_ms(conf, "zeros", 1000, &value, NULL) && value == 10000);
    assert_true(conf_get_double(conf, "real", 0, 2, &real, NULL) && real == 1.5);
    assert_true(conf_get_bool(conf, "flag", false));
    assert_true(conf_get_bool(conf, "size", true) && !conf_get_bool(conf, "size", false));
    assert_string_equal(joined, "a|b");
}

static void bad_values_name_their_file_line_and_key(void **state)
{
    put(state, "yarn-site.xml",
        SITE(SET("a", "8 GB") SET("b", "11") SET("c", "99999999999999999999") SET("d", "nan")));
    g_autoptr(Conf) conf = conf_load(*state, NULL);
    g_autoptr(GError) malformed = NULL, too_large = NULL;
    int64_t value = 7;
    double real = 0;

    assert_false(conf_get_int(conf, "a", 0, 10, &value, &malformed));
    assert_false(conf_get_int(conf, "b", 0, 10, &value, &too_large));
    assert_false(conf_get_int(conf, "c", 0, INT64_MAX, &value, NULL));
    assert_false(conf_get_duration_ms(conf, "a", 1, &value, NULL));
    assert_false(conf_get_double(conf, "d", 0, 1, &real, NULL));
    assert_int_equal(value, 7);
    assert_false(conf_parse_bytes("9e", &value));
    assert_matches(malformed, "*/yarn-site.xml:2: a: \"8 GB\" is not a whole number");
    assert_matches(too_large, "*/yarn-site.xml:3: b: *maximum is 10");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_dir, remove_dir)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(later_files_win_unless_final_or_empty),
        TEST(a_directory_without_files_gives_the_defaults),
        TEST(fields_may_be_attributes_or_pieces_of_text),
        TEST(the_way_a_file_was_saved_does_not_matter),
        TEST(tags_in_another_letter_case_are_ignored_with_a_warning),
        TEST(deprecated_names_set_the_current_ones),
        TEST(variables_expand_as_in_hadoop),
        TEST(circular_variables_matter_only_in_the_nodes_keys),
        TEST(includes_are_inline_and_fall_back),
        TEST(bad_files_are_named_with_their_line),
        TEST(nothing_comes_from_entities_or_the_network),
        TEST(typed_values_follow_hadoop),
        TEST(bad_values_name_their_file_line_and_key),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
