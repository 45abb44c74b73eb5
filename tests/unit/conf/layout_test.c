#include "common/conf/layout.h"
#include "common/error.h"
#include "common/fd.h"
#include <fcntl.h>
#include <setjmp.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

static char *get_dirs(const char *value)
{
    g_autoptr(Conf) conf = conf_new_from_pairs("dirs", value, NULL);
    g_auto(GStrv) dirs = layout_get_dirs(conf, "dirs", NULL);

    return dirs != NULL ? g_strjoinv("|", dirs) : NULL;
}

static void dirs_are_plain_distinct_paths(void **)
{
    g_autofree char *dirs = get_dirs("file:///a/, file:/b%20c,\n//a,/d/./e/../f");

    assert_string_equal(dirs, "/a|/b%20c|/d/f");
}

static void dirs_that_programs_could_disagree_on_are_refused(void **)
{
    assert_null(get_dirs("/a,relative"));
    assert_null(get_dirs("hdfs://host/a"));
    assert_null(get_dirs("/${undefined}/a"));
    assert_null(get_dirs(" , "));
}

static void a_state_dir_has_one_daemon_and_no_other_writer(void **)
{
    g_autofree char *dir = g_dir_make_tmp("layout-test-XXXXXX", NULL);
    g_autoptr(Conf) conf = conf_new_from_pairs("hadoop.tmp.dir", dir, NULL);
    g_autofree char *path = layout_get_state_dir(conf, "nmd");
    g_autofree char *link = layout_get_state_dir(conf, "locfs");
    g_autoptr(GError) taken = NULL, unsafe = NULL;
    auto_fd int fd = layout_claim_state_dir(conf, "nmd", NULL);

    assert_true(fd >= 0);
    assert_int_equal(layout_claim_state_dir(conf, "nmd", &taken), -1);
    assert_true(error_is(taken, NODE_ERROR_IN_USE));
    fd_clear(&fd);

    assert_int_equal(symlink(path, link), 0);
    assert_int_equal(layout_claim_state_dir(conf, "locfs", NULL), -1);
    assert_int_equal(chmod(path, 0777), 0);
    assert_int_equal(layout_claim_state_dir(conf, "nmd", &unsafe), -1);
    assert_true(error_is(unsafe, NODE_ERROR_DENIED));
    assert_true(fd_remove_tree(AT_FDCWD, dir, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dirs_are_plain_distinct_paths),
        cmocka_unit_test(dirs_that_programs_could_disagree_on_are_refused),
        cmocka_unit_test(a_state_dir_has_one_daemon_and_no_other_writer),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
