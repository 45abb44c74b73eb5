#include "tests/unit/unit.h"
#include <errno.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static bool exists(int dir_fd, const char *name)
{
    return faccessat(dir_fd, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static void removal_copes_with_any_depth_and_mode(void **)
{
    g_auto(Scratch) scratch = scratch_new();
    auto_fd int fd = dup(scratch.fd);

    for (int depth = 0; depth < 3000; depth++) {
        auto_fd int parent = fd_steal(&fd);

        assert_int_equal(mkdirat(parent, "d", 0700), 0);
        fd = openat(parent, "d", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        assert_int_equal(mknodat(fd, "f", S_IFREG, 0), 0);
        assert_int_equal(fchmod(parent, depth % 7 == 1 ? 0 : 0700), 0);
    }

    assert_true(fd_remove_tree(scratch.fd, "d", NULL));

    assert_false(exists(scratch.fd, "d"));
}

static void removal_follows_no_symlink(void **)
{
    g_auto(Scratch) scratch = scratch_new();

    assert_int_equal(mkdirat(scratch.fd, "kept", 0700), 0);
    assert_int_equal(mknodat(scratch.fd, "kept/f", S_IFREG, 0), 0);
    assert_int_equal(mkdirat(scratch.fd, "doomed", 0700), 0);
    assert_int_equal(symlinkat("../kept", scratch.fd, "doomed/link"), 0);

    assert_true(fd_remove_tree(scratch.fd, "doomed", NULL));

    assert_false(exists(scratch.fd, "doomed"));
    assert_true(exists(scratch.fd, "kept/f"));
}

static void early_end_of_file_is_an_error(void **)
{
    g_auto(Scratch) scratch = scratch_new();
    auto_fd int fd = openat(scratch.fd, "f", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    char bytes[4];

    assert_true(fd_write_at(fd, "abc", 3, 0));

    assert_false(fd_read_at(fd, bytes, sizeof bytes, 0));
    assert_int_equal(errno, ENODATA);
}

static void receiver_takes_no_more_descriptors_than_it_has_room_for(void **)
{
    int pair[2], received[2] = {-1, -1};
    size_t count = 1;
    char byte = 0;

    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair), 0);
    assert_int_equal(fd_send(pair[0], "x", 1, pair, 2), 1);

    assert_int_equal(fd_receive(pair[1], &byte, 1, received, &count), 1);

    assert_int_equal(count, 1);
    assert_int_equal(fcntl(received[0], F_GETFD), FD_CLOEXEC);
    assert_int_equal(received[1], -1);
    close(received[0]);
    close(pair[0]);
    close(pair[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(removal_copes_with_any_depth_and_mode),
        cmocka_unit_test(removal_follows_no_symlink),
        cmocka_unit_test(early_end_of_file_is_an_error),
        cmocka_unit_test(receiver_takes_no_more_descriptors_than_it_has_room_for),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
