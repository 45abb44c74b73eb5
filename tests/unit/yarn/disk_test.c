#include "common/conf/disk.h"
#include "common/error.h"
#include "common/fd.h"
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#define KEY(name) "yarn.nodemanager.disk-health-checker." name
#define AN_EXABYTE_IN_MB "1000000000000"

/* Returns the error's code, or -1. */
static int probe(const char *path, bool was_full, const char *key, const char *value)
{
    g_autoptr(Conf) conf =
        conf_new_from_pairs(KEY("max-disk-utilization-per-disk-percentage"), "100", key, value, NULL);
    g_autoptr(GError) error = NULL;
    auto_fd int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DiskLimits limits;

    assert_true(disk_limits_read(conf, &limits, NULL));
    return disk_probe(fd, &limits, was_full, &error) ? -1 : error->code;
}

static void a_probe_leaves_nothing_behind(void **)
{
    g_autofree char *dir = g_dir_make_tmp(NULL, NULL);

    assert_int_equal(probe(dir, false, NULL, NULL), -1);
    assert_int_equal(rmdir(dir), 0);
}

static void a_disk_under_its_free_space_is_full(void **)
{
    assert_int_equal(probe(g_get_tmp_dir(), false, KEY("min-free-space-per-disk-mb"), AN_EXABYTE_IN_MB),
                     NODE_ERROR_NO_SPACE);
}

static void a_full_disk_returns_only_past_its_watermark(void **)
{
    const char *key = KEY("min-free-space-per-disk-watermark-high-mb");

    assert_int_equal(probe(g_get_tmp_dir(), false, key, AN_EXABYTE_IN_MB), -1);
    assert_int_equal(probe(g_get_tmp_dir(), true, key, AN_EXABYTE_IN_MB), NODE_ERROR_NO_SPACE);
}

static void a_directory_that_takes_no_file_is_bad_but_not_full(void **)
{
    int code = probe("/proc", false, NULL, NULL);

    assert_int_not_equal(code, -1);
    assert_int_not_equal(code, NODE_ERROR_NO_SPACE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_probe_leaves_nothing_behind),
        cmocka_unit_test(a_disk_under_its_free_space_is_full),
        cmocka_unit_test(a_full_disk_returns_only_past_its_watermark),
        cmocka_unit_test(a_directory_that_takes_no_file_is_bad_but_not_full),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
