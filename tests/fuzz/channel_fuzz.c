/* Sends the input to a control socket's server side, as requests for locfs and then for nmd. */
#include "common/fd.h"
#include "proto/control/channel.h"
#include "proto/locfs.pb-c.h"
#include "proto/nmd.pb-c.h"
#include "tests/fuzz/fuzz.h"
#include <unistd.h>

static void on_message(Channel *channel, const void *message, void *)
{
    channel_send(channel, message);
}

static void on_close(Channel *channel, const GError *, void *closed)
{
    channel_free(channel);
    *(bool *)closed = true;
}

static void serve(const ProtobufCMessageDescriptor *type, const uint8_t *data, size_t size)
{
    const ChannelHandlers handlers = {.type = type, .on_message = on_message, .on_close = on_close};
    bool closed = false;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        g_error("cannot make a socket pair");
    auto_fd int client = ends[0];
    channel_new(ends[1], &handlers, &closed);
    send(client, data, size, MSG_DONTWAIT | MSG_NOSIGNAL);
    shutdown(client, SHUT_WR);
    while (!closed)
        g_main_context_iteration(NULL, true);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    serve(&locfs__request__descriptor, data, size);
    serve(&nmd__request__descriptor, data, size);
    return 0;
}
