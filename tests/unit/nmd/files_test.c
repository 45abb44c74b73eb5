#include "common/fd.h"
#include "nmd/as_user.h"
#include "nmd/launch/links.h"
#include "tests/unit/nmd/scratch.h"
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    USER_ID = 54321
};

static bool make_link(const char *name, const char *target, GError **error)
{
    return nm_link_make(scratch_path("work"), name, scratch_path(target), true, NULL, error);
}

static void links_get_parents_replace_files_and_enter_directories(void **)
{
    scratch_write("cache/one", "1");
    scratch_write("cache/two", "2");
    scratch_write("work/tmp/other", "");
    assert_true(make_link("a/b/$c", "cache/one", NULL) && make_link("a/b/$c", "cache/two", NULL));
    assert_true(make_link("slash/", "cache/one", NULL) && make_link("tmp", "cache/one", NULL));
    assert_string_equal(scratch_read("work/a/b/$c"), "2");
    assert_string_equal(scratch_read("work/slash"), "1");
    assert_string_equal(scratch_read("work/tmp/one"), "1");
}

static void wildcard_links_children_into_the_working_directory(void **)
{
    GError *error = NULL;

    scratch_write("cache/jars/a.jar", "A");
    scratch_write("cache/jars/sub/c.jar", "C");
    assert_true(make_link("libjars/*", "cache/jars", NULL));
    assert_string_equal(scratch_read("work/a.jar"), "A");
    assert_string_equal(scratch_read("work/sub/c.jar"), "C");
    assert_int_not_equal(access("work/libjars", F_OK), 0);
    assert_false(make_link(scratch_path("absolute"), "cache/jars", &error));
    assert_error_says(&error, "must be relative");
}

static Account *make_user(void)
{
    if (geteuid() != 0)
        skip();
    scratch_write("logs/mine/log", "mine");
    scratch_write("logs/theirs/log", "theirs");
    assert_true(chown("logs/mine", USER_ID, USER_ID) == 0 && chown("logs/mine/log", USER_ID, USER_ID) == 0);
    return account_new("user", USER_ID, USER_ID, NULL, 0);
}

static bool can_open(const Account *account, const char *relative)
{
    auto_fd int fd = nm_as_user_open(account, "logs", relative, O_RDONLY, NULL);

    return fd >= 0;
}

static void only_the_users_own_regular_files_open_and_by_no_detour(void **)
{
    g_autoptr(Account) account = make_user();

    assert_true(symlink("log", "logs/mine/alias") == 0 && symlink(".", "logs/mine/here") == 0);
    assert_true(mkfifo("logs/mine/fifo", 0666) == 0 && chown("logs/mine/fifo", USER_ID, USER_ID) == 0);
    assert_true(can_open(account, "mine/log"));
    assert_false(can_open(account, "theirs/log"));
    assert_false(can_open(account, "mine/alias"));
    assert_false(can_open(account, "mine/here/log"));
    assert_false(can_open(account, "theirs/../mine/log"));
    assert_false(can_open(account, "mine/fifo"));
}

static void deletion_has_only_the_users_rights_and_root_gets_its_own_back(void **)
{
    g_autoptr(Account) account = make_user();

    assert_int_equal(chmod("logs/theirs", 0770), 0);
    assert_false(nm_as_user_remove(account, "logs", "theirs/log", NULL));
    assert_true(nm_as_user_remove(account, "logs", "mine/log", NULL));
    assert_true(nm_as_user_remove(account, "logs", "absent/log", NULL));
    assert_int_not_equal(access("logs/mine/log", F_OK), 0);
    assert_int_equal(unlink("logs/theirs/log"), 0);
}

static bool must_swap;

/* Replaces the C library's, to put a symlink in the place of "a" just after it has proved to be a directory.
 */
int unlinkat(int fd, const char *name, int flag)
{
    int result = (int)syscall(SYS_unlinkat, fd, name, flag);

    if (must_swap && result != 0 && errno == ENOTEMPTY && g_str_equal(name, "a")) {
        must_swap = renameat2(fd, name, AT_FDCWD, "link", RENAME_EXCHANGE) != 0;
        errno = ENOTEMPTY;
    }
    return result;
}

/* locfs deletes an application's directory as root, while a stray process of its user may still change it. */
static void symlink_swapped_in_during_deletion_is_not_followed(void **)
{
    scratch_write("kept/precious", "1");
    scratch_write("doomed/a/file", "");
    assert_int_equal(symlink(scratch_path("kept"), "link"), 0);
    must_swap = true;

    assert_true(fd_remove_tree(AT_FDCWD, "doomed", NULL) || fd_remove_tree(AT_FDCWD, "doomed", NULL));

    assert_false(must_swap);
    assert_string_equal(scratch_read("kept/precious"), "1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(links_get_parents_replace_files_and_enter_directories),
        scratch_test(wildcard_links_children_into_the_working_directory),
        scratch_test(only_the_users_own_regular_files_open_and_by_no_detour),
        scratch_test(deletion_has_only_the_users_rights_and_root_gets_its_own_back),
        scratch_test(symlink_swapped_in_during_deletion_is_not_followed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
