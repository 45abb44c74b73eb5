#include "proto/hdfs/mount_table.h"
#include "tests/unit/wire/check.h"

static Conf *new_conf(void)
{
    return conf_new_from_pairs("fs.defaultFS", "hdfs://main:9000",                             //
                               "fs.viewfs.mounttable.c.link./user", "hdfs://one/home",         //
                               "fs.viewfs.mounttable.c.link./data/big/", "hdfs://two/a b",     //
                               "fs.viewfs.mounttable.c.link./loop", "viewfs://c/loop",         //
                               "fs.viewfs.mounttable.default.linkFallback", "hdfs://rest/top", //
                               "fs.viewfs.mounttable.r.linkRegex.^/x", "hdfs://one/", NULL);
}

static void urls_resolve_as_in_hadoop(void **)
{
    static const char *const cases[][2] = {
        {"hdfs:///a/b", "hdfs://main:9000/a/b"},
        {"hdfs:/a/b", "hdfs://main:9000/a/b"},
        {"/a%20?b", "hdfs://main:9000/a%20?b"},
        {"HDFS://other/a%20b%23/", "hdfs://other/a b#"},
        {"hdfs://other//a/./b/../c", "hdfs://other/a/c"},
        {"hdfs://other", "hdfs://other/"},
        {"file:/../etc", "file:///etc"},
        {"viewfs://c/user/al%25ice/x", "hdfs://one/home/al%ice/x"},
        {"viewfs://c/data/big", "hdfs://two/a b"},
        {"viewfs:///any/thing", "hdfs://rest/top/any/thing"},
    };
    g_autoptr(Conf) conf = new_conf();

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(Url) url = {};

        assert_true(mount_table_resolve(conf, cases[i][0], &url, NULL));
        g_autofree char *text = g_strconcat(url.scheme, "://", url.authority, url.path, NULL);
        assert_string_equal(text, cases[i][1]);
    }
}

static void bad_urls_are_refused_with_the_cause(void **)
{
    static const struct {
        const char *url;
        NodeError code;
        const char *cause;
    } cases[] = {
        {"relative/path", NODE_ERROR_INVALID, "no scheme"},
        {"hdfs:relative", NODE_ERROR_INVALID, "not absolute"},
        {"hdfs:///a%00b", NODE_ERROR_INVALID, "malformed"},
        {"hdfs:///100%", NODE_ERROR_INVALID, "malformed"},
        {"viewfs://c/username", NODE_ERROR_NOT_FOUND, "no link"},
        {"viewfs://c/user/../secret", NODE_ERROR_NOT_FOUND, "/secret"},
        {"viewfs://c/loop/x", NODE_ERROR_UNSUPPORTED, "viewfs again"},
        {"viewfs://r/x", NODE_ERROR_UNSUPPORTED, "linkRegex"},
    };
    g_autoptr(Conf) conf = new_conf();

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(Url) url = {};
        g_autoptr(GError) error = NULL;

        assert_false(mount_table_resolve(conf, cases[i].url, &url, &error));
        assert_error(error, cases[i].code, cases[i].cause);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(urls_resolve_as_in_hadoop),
        cmocka_unit_test(bad_urls_are_refused_with_the_cause),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
