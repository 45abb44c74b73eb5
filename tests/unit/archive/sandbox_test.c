#include "locfs/archive/sandbox.h"
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

static pid_t test_pid;

/* Each returns whether it succeeded. */
static bool can_open(void)
{
    return open("/dev/null", O_RDONLY) >= 0;
}

static bool can_look_up(void)
{
    return access("/", F_OK) == 0;
}

static bool can_make_a_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM, 0) >= 0;
}

static bool can_signal(void)
{
    return kill(test_pid, 0) == 0;
}

static bool can_fork(void)
{
    return fork() >= 0;
}

static bool can_drop_the_lifeline(void)
{
    return close(SANDBOX_FD) == 0;
}

static int run_in_child(bool (*attempt)(void), bool confined)
{
    int lifeline[2], status = 0;

    assert_int_equal(pipe(lifeline), 0);
    pid_t child = fork();
    if (child == 0) {
        if (!sandbox_keep_only(lifeline[0]) || (confined && !sandbox_enter(SANDBOX_FD, NULL)))
            _exit(2);
        _exit(attempt());
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    close(lifeline[0]);
    close(lifeline[1]);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void the_sandbox_takes_away_what_a_parser_does_not_need(void **)
{
    bool (*const attempts[])(void) = {can_open,   can_look_up, can_make_a_socket,
                                      can_signal, can_fork,    can_drop_the_lifeline};

    test_pid = getpid();
    for (size_t i = 0; i < G_N_ELEMENTS(attempts); i++) {
        assert_int_equal(run_in_child(attempts[i], false), 1);
        assert_int_equal(run_in_child(attempts[i], true), 0);
    }
}

static void closing_the_lifeline_kills_a_busy_child(void **)
{
    int lifeline[2], ready[2], status = 0;
    char byte = 0;

    assert_true(pipe(lifeline) == 0 && pipe(ready) == 0);
    pid_t child = fork();
    if (child == 0) {
        close(lifeline[1]);
        if (!sandbox_enter(lifeline[0], NULL) || write(ready[1], "", 1) != 1)
            _exit(2);
        for (;;)
            sched_yield();
    }
    close(ready[1]);
    assert_int_equal(read(ready[0], &byte, 1), 1);
    close(lifeline[1]);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_sandbox_takes_away_what_a_parser_does_not_need),
        cmocka_unit_test(closing_the_lifeline_kills_a_busy_child),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
