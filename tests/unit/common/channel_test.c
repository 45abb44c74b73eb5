#include "proto/control/channel.h"
#include "proto/locfs.pb-c.h"
#include "tests/unit/unit.h"
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    Channel *channel;
    int peer_fd;
    GString *holders;
    GError *why;
    gulong work_us;
} Ends;

static void on_message(Channel *, const void *message, void *data)
{
    g_string_append(((Ends *)data)->holders, ((const Locfs__Release *)message)->holder);
    g_usleep(((Ends *)data)->work_us);
}

static void on_close(Channel *channel, const GError *why, void *data)
{
    ((Ends *)data)->why = g_error_copy(why);
    channel_free(channel);
}

static void connect_ends(Ends *ends)
{
    static const ChannelHandlers handlers = {&locfs__release__descriptor, on_message, on_close};
    int pair[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair), 0);
    *ends = (Ends){channel_new(pair[0], &handlers, ends), pair[1], g_string_new(NULL), NULL};
}

static void expect_close(Ends *ends, NodeError code, const char *holders)
{
    while (ends->why == NULL)
        g_main_context_iteration(NULL, true);
    assert_true(error_is(ends->why, code));
    assert_string_equal(ends->holders->str, holders);
    g_error_free(ends->why);
    g_string_free(ends->holders, true);
    fd_clear(&ends->peer_fd);
}

static void messages_sent_before_a_peer_left_are_delivered(void **)
{
    Locfs__Release release = LOCFS__RELEASE__INIT;
    Ends ends;

    connect_ends(&ends);
    release.holder = "a";
    assert_true(channel_write(ends.peer_fd, &release.base, NULL));
    assert_true(channel_write(ends.peer_fd, &release.base, NULL));
    fd_clear(&ends.peer_fd);

    channel_send(ends.channel, &release.base);

    expect_close(&ends, NODE_ERROR_UNAVAILABLE, "aa");
}

static void slow_messages_of_one_peer_do_not_hold_the_loop(void **)
{
    Locfs__Release release = LOCFS__RELEASE__INIT;
    Ends ends;

    connect_ends(&ends);
    ends.work_us = 20000;
    release.holder = "a";
    for (int i = 0; i < 3; i++)
        assert_true(channel_write(ends.peer_fd, &release.base, NULL));
    fd_clear(&ends.peer_fd);

    g_main_context_iteration(NULL, true);

    assert_string_equal(ends.holders->str, "a");
    expect_close(&ends, NODE_ERROR_UNAVAILABLE, "aaa");
}

static void oversized_message_is_refused_by_its_length(void **)
{
    Ends ends;

    connect_ends(&ends);
    assert_true(fd_write(ends.peer_fd, "\x7f\xff\xff\xff", 4));

    expect_close(&ends, NODE_ERROR_LIMIT, "");
}

static void malformed_message_closes_the_channel(void **)
{
    Ends ends;

    connect_ends(&ends);
    assert_true(fd_write(ends.peer_fd, "\0\0\0\2\xff\xff", 6));

    expect_close(&ends, NODE_ERROR_CORRUPT, "");
}

static void socket_path_may_be_longer_than_sun_path(void **)
{
    g_auto(Scratch) scratch = scratch_new();
    g_autofree char *long_name = g_strnfill(200, 'd');
    g_autofree char *path = g_build_filename(scratch.path, long_name, "socket", NULL);

    assert_int_equal(mkdirat(scratch.fd, long_name, 0700), 0);
    auto_fd int listener = channel_listen(path, NULL);
    auto_fd int client = channel_connect(path, NULL);

    assert_true(listener >= 0 && client >= 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(messages_sent_before_a_peer_left_are_delivered),
        cmocka_unit_test(slow_messages_of_one_peer_do_not_hold_the_loop),
        cmocka_unit_test(oversized_message_is_refused_by_its_length),
        cmocka_unit_test(malformed_message_closes_the_channel),
        cmocka_unit_test(socket_path_may_be_longer_than_sun_path),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
