#include "common/conf/service.h"
#include "common/fd.h"
#include <fcntl.h>
#include <setjmp.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cmocka.h>

static void the_manager_gets_the_state_and_the_descriptors(void **)
{
    struct sockaddr_un address = {AF_UNIX};
    socklen_t size = sizeof address;
    auto_fd int manager = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    auto_fd int stored = -1;
    char text[64] = "";
    size_t n_fds = 1;

    assert_int_equal(bind(manager, (struct sockaddr *)&address, sizeof address.sun_family), 0);
    assert_int_equal(getsockname(manager, (struct sockaddr *)&address, &size), 0);
    address.sun_path[0] = '@';
    g_setenv("NOTIFY_SOCKET", address.sun_path, true);

    service_notify("FDSTORE=1\nFDNAME=a", &(int){STDERR_FILENO}, 1);

    assert_true(fd_receive(manager, text, sizeof text - 1, &stored, &n_fds) > 0);
    assert_string_equal(text, "FDSTORE=1\nFDNAME=a");
    assert_int_equal(n_fds, 1);
}

static void stored_descriptors_are_found_by_name_in_their_own_process(void **)
{
    g_autofree char *pid = g_strdup_printf("%d", getpid());

    assert_int_equal(dup2(STDERR_FILENO, 5), 5);
    g_setenv("LISTEN_FDNAMES", "a:b:c", true);
    g_setenv("LISTEN_PID", "0", true);
    assert_int_equal(service_take_stored_fd("c"), -1);

    g_setenv("LISTEN_PID", pid, true);
    assert_int_equal(service_take_stored_fd("d"), -1);
    assert_int_equal(service_take_stored_fd("c"), 5);
    assert_int_equal(fcntl(5, F_GETFD), FD_CLOEXEC);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_manager_gets_the_state_and_the_descriptors),
        cmocka_unit_test(stored_descriptors_are_found_by_name_in_their_own_process),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
