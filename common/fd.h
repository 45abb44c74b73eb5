/* File descriptors: cleanup, whole reads and writes, and passing them over a Unix socket. */
#pragma once
#include <glib.h>
#include <stdint.h>
#include <sys/types.h>

/* Closes *fd unless it is negative, sets it to -1 and keeps errno. */
void fd_clear(int *fd);
#define auto_fd __attribute__((cleanup(fd_clear)))

static inline int fd_steal(int *fd)
{
    int result = *fd;
    *fd = -1;
    return result;
}

/* These four finish the whole transfer or fail with errno set. An early end of file is ENODATA. */
bool fd_read(int fd, void *buffer, size_t size);
bool fd_write(int fd, const void *buffer, size_t size);
bool fd_read_at(int fd, void *buffer, size_t size, uint64_t offset);
bool fd_write_at(int fd, const void *buffer, size_t size, uint64_t offset);

enum {
    FD_PASS_MAX = 16
};

/* One sendmsg or recvmsg, with up to FD_PASS_MAX descriptors. *n_fds is the room on entry and the count
 * on return; received descriptors are close-on-exec. Both return the byte count, or -1 with errno set. */
ssize_t fd_send(int socket, const void *data, size_t size, const int *fds, size_t n_fds);
ssize_t fd_receive(int socket, void *data, size_t size, int *fds, size_t *n_fds);

/* A path that names `name` inside the open directory, or with NULL the descriptor itself. */
char *fd_path(int fd, const char *name);

/* Deletes `name` under dir_fd with all it holds. Follows no symlink, stays on one mount and copes with
 * any depth and with directories that lack owner permissions. A missing name is success. */
bool fd_remove_tree(int dir_fd, const char *name, GError **error);
