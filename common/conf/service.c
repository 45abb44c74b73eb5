#include "common/conf/service.h"
#include "common/fd.h"
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    FIRST_PASSED_FD = 3
};

static bool send_state(const char *path, const char *state, const int *fds, size_t n_fds)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(path);

    if (length >= sizeof address.sun_path) {
        errno = ENAMETOOLONG;
        return false;
    }
    memcpy(address.sun_path, path, length + 1);
    if (*path == '@')
        address.sun_path[0] = '\0';

    auto_fd int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
    return fd >= 0 && connect(fd, (struct sockaddr *)&address, size) == 0 &&
           fd_send(fd, state, strlen(state), fds, n_fds) >= 0;
}

void service_notify(const char *state, const int *fds, size_t n_fds)
{
    const char *path = g_getenv("NOTIFY_SOCKET");

    if (path != NULL && *path != '\0' && !send_state(path, state, fds, n_fds))
        g_warning("cannot notify the service manager at %s: %s", path, g_strerror(errno));
}

int service_take_stored_fd(const char *name)
{
    const char *pid = g_getenv("LISTEN_PID");
    const char *list = g_getenv("LISTEN_FDNAMES");

    if (pid == NULL || list == NULL || g_ascii_strtoll(pid, NULL, 10) != getpid())
        return -1;
    g_auto(GStrv) names = g_strsplit(list, ":", -1);
    for (int i = 0; names[i] != NULL; i++) {
        if (strcmp(names[i], name) == 0 && fcntl(FIRST_PASSED_FD + i, F_SETFD, FD_CLOEXEC) == 0)
            return FIRST_PASSED_FD + i;
    }
    return -1;
}
