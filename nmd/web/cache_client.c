#include "nmd/web/cache_client.h"
#include "common/conf/layout.h"
#include "common/error.h"
#include "common/fd.h"

PROTO_AUTOPTR(Locfs__Message)

static int send_request(const Conf *conf, const Locfs__Request *request, GError **error)
{
    const struct timeval timeout = {.tv_sec = 3};
    g_autofree char *path = layout_get_socket(conf, "locfs");
    auto_fd int fd = channel_connect(path, error);

    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    return channel_write(fd, &request->base, error) ? fd_steal(&fd) : -1;
}

static Locfs__Message *receive(int fd, GError **error)
{
    g_autoptr(Locfs__Message) message = channel_read(fd, &locfs__message__descriptor, error);

    if (message != NULL && message->error != NULL) {
        error_format(error, NODE_ERROR_FAILED, "%s", message->error);
        return NULL;
    }
    return g_steal_pointer(&message);
}

Locfs__Status *nm_cache_get_status(const Conf *conf, GError **error)
{
    Locfs__GetStatus body = LOCFS__GET_STATUS__INIT;
    Locfs__Request request = LOCFS__REQUEST__INIT;

    request.body_case = LOCFS__REQUEST__BODY_GET_STATUS;
    request.get_status = &body;
    auto_fd int fd = send_request(conf, &request, error);
    g_autoptr(Locfs__Message) message = fd >= 0 ? receive(fd, error) : NULL;
    if (message != NULL && message->status == NULL)
        error_format(error, NODE_ERROR_FAILED, "locfs sent no status");
    return message != NULL ? g_steal_pointer(&message->status) : NULL;
}

bool nm_cache_list(const Conf *conf, void (*on_resource)(const Locfs__Resource *resource, void *data),
                   void *data, GError **error)
{
    Locfs__List body = LOCFS__LIST__INIT;
    Locfs__Request request = LOCFS__REQUEST__INIT;

    request.body_case = LOCFS__REQUEST__BODY_LIST;
    request.list = &body;
    auto_fd int fd = send_request(conf, &request, error);
    for (bool more = fd >= 0; more;) {
        g_autoptr(Locfs__Message) message = receive(fd, error);
        if (message == NULL)
            return false;
        for (size_t i = 0; i < message->n_resources; i++)
            on_resource(message->resources[i], data);
        more = message->more;
    }
    return fd >= 0;
}
