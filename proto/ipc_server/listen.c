#include "proto/ipc_server/listen.h"
#include "common/error.h"
#include "common/fd.h"
#include "proto/ipc/address.h"
#include <netinet/in.h>

enum {
    BACKLOG = 4096
};

static const AddressList *choose(const AddressList *addresses)
{
    for (const AddressList *address = addresses; address != NULL; address = address->ai_next) {
        if (address->ai_family == AF_INET)
            return address;
    }
    return addresses;
}

int listen_on_host(const char *host, uint16_t *port, GError **error)
{
    g_autoptr(AddressList) addresses = address_resolve(host, *port, error);
    if (addresses == NULL)
        return -1;

    const AddressList *address = choose(addresses);
    auto_fd int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } bound = {.v6 = {}};
    socklen_t size = sizeof bound;
    int on = 1;

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0 ||
        bind(fd, address->ai_addr, address->ai_addrlen) < 0 || listen(fd, BACKLOG) < 0 ||
        getsockname(fd, &bound.any, &size) < 0) {
        error_format_errno(error, "cannot listen on %s:%u", host, *port);
        return -1;
    }
    *port = ntohs(address->ai_family == AF_INET ? bound.v4.sin_port : bound.v6.sin6_port);
    return fd_steal(&fd);
}

char *listen_get_address(const char *host, GError **error)
{
    g_autoptr(AddressList) addresses = address_resolve(host, 0, error);
    if (addresses == NULL)
        return NULL;

    const AddressList *address = choose(addresses);
    char text[NI_MAXHOST];
    int code = getnameinfo(address->ai_addr, address->ai_addrlen, text, sizeof text, NULL, 0, NI_NUMERICHOST);
    if (code != 0) {
        error_format(error, NODE_ERROR_INVALID, "cannot resolve %s: %s", host, gai_strerror(code));
        return NULL;
    }
    return g_strdup(text);
}
