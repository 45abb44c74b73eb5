#include "common/fd.h"
#include "common/error.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

void fd_clear(int *fd)
{
    int number = errno;

    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = number;
}

/* A negative offset means the descriptor's own position. */
static bool transfer(int fd, char *buffer, size_t size, int64_t offset, bool writing)
{
    for (size_t done = 0; done < size;) {
        char *at = buffer + done;
        size_t left = size - done;
        ssize_t n;

        if (offset < 0)
            n = writing ? write(fd, at, left) : read(fd, at, left);
        else
            n = writing ? pwrite(fd, at, left, offset + (off_t)done)
                        : pread(fd, at, left, offset + (off_t)done);
        if (n == 0)
            errno = ENODATA;
        if (n > 0)
            done += (size_t)n;
        else if (errno != EINTR)
            return false;
    }
    return true;
}

static bool transfer_at(int fd, char *buffer, size_t size, uint64_t offset, bool writing)
{
    if (offset > INT64_MAX - size) {
        errno = EOVERFLOW;
        return false;
    }
    return transfer(fd, buffer, size, (int64_t)offset, writing);
}

bool fd_read(int fd, void *buffer, size_t size)
{
    return transfer(fd, buffer, size, -1, false);
}

bool fd_write(int fd, const void *buffer, size_t size)
{
    return transfer(fd, (char *)buffer, size, -1, true);
}

bool fd_read_at(int fd, void *buffer, size_t size, uint64_t offset)
{
    return transfer_at(fd, buffer, size, offset, false);
}

bool fd_write_at(int fd, const void *buffer, size_t size, uint64_t offset)
{
    return transfer_at(fd, (char *)buffer, size, offset, true);
}

typedef union {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(FD_PASS_MAX * sizeof(int))];
} Rights;

ssize_t fd_send(int socket, const void *data, size_t size, const int *fds, size_t n_fds)
{
    Rights rights = {.bytes = {}};
    struct iovec piece = {(void *)data, size};
    struct msghdr message = {.msg_iov = &piece, .msg_iovlen = 1};

    g_assert(n_fds <= FD_PASS_MAX);
    if (n_fds > 0) {
        rights.header.cmsg_len = CMSG_LEN(n_fds * sizeof(int));
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        memcpy(rights.bytes + CMSG_LEN(0), fds, n_fds * sizeof(int));
        message.msg_control = &rights;
        message.msg_controllen = CMSG_SPACE(n_fds * sizeof(int));
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
}

ssize_t fd_receive(int socket, void *data, size_t size, int *fds, size_t *n_fds)
{
    Rights rights = {.bytes = {}};
    struct iovec piece = {data, size};
    /* The kernel closes the descriptors that do not fit. */
    size_t room = n_fds == NULL ? 0 : MIN(*n_fds, (size_t)FD_PASS_MAX);
    struct msghdr message = {.msg_iov = &piece,
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = CMSG_LEN(room * sizeof(int))};
    ssize_t n = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    size_t count = 0;

    if (n >= 0 && room > 0 && message.msg_controllen > 0 && rights.header.cmsg_type == SCM_RIGHTS) {
        count = (rights.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(fds, rights.bytes + CMSG_LEN(0), count * sizeof(int));
    }
    if (n_fds != NULL)
        *n_fds = count;
    return n;
}

char *fd_path(int fd, const char *name)
{
    return g_strdup_printf("/proc/self/fd/%d%s%s", fd, name == NULL ? "" : "/", name == NULL ? "" : name);
}

enum {
    REMOVE_MAX_OPEN_DIRS = 32,
    /* A directory that gains entries while it is emptied gets this many more passes. */
    REMOVE_MAX_RETRIES = 8,
};

typedef struct {
    int top_fd;
    unsigned n_hoisted;
} Removal;

static DIR *open_for_removal(int dir_fd, const char *name)
{
    auto_fd int handle = openat(dir_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;

    if (handle < 0 || fstat(handle, &status) != 0)
        return NULL;
    if ((status.st_mode & S_IRWXU) != S_IRWXU) {
        g_autofree char *path = fd_path(handle, NULL);

        if (chmod(path, S_IRWXU) != 0)
            return NULL;
    }
    auto_fd int fd = openat(handle, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);

    if (dir != NULL)
        fd_steal(&fd);
    return dir;
}

/* Moves a directory that lies too deep to the top, where a later pass finds it. */
static bool hoist(Removal *removal, int dir_fd, const char *name)
{
    char unique[32];

    g_snprintf(unique, sizeof unique, ".deep-%08x%08x", g_random_int(), removal->n_hoisted++);
    return renameat(dir_fd, name, removal->top_fd, unique) == 0;
}

static bool remove_entry(Removal *removal, int dir_fd, const char *name, unsigned depth);

static bool remove_children(Removal *removal, DIR *dir, unsigned depth)
{
    int failure = 0;

    rewinddir(dir);
    for (const struct dirent *child; (child = readdir(dir)) != NULL;) {
        if (!g_str_equal(child->d_name, ".") && !g_str_equal(child->d_name, "..") &&
            !remove_entry(removal, dirfd(dir), child->d_name, depth + 1))
            failure = errno;
    }
    errno = failure;
    return failure == 0;
}

static bool remove_entry(Removal *removal, int dir_fd, const char *name, unsigned depth)
{
    if (unlinkat(dir_fd, name, 0) == 0 || errno == ENOENT)
        return true;
    if (errno != EISDIR)
        return false;
    if (unlinkat(dir_fd, name, AT_REMOVEDIR) == 0 || errno == ENOENT)
        return true;
    /* A mount point gives EBUSY, before it could give ENOTEMPTY. */
    if (errno != ENOTEMPTY)
        return false;

    DIR *dir = open_for_removal(dir_fd, name);
    bool removed = false;

    if (dir == NULL)
        return errno == ENOENT;
    if (depth == 0)
        removal->top_fd = dirfd(dir);
    if (depth == REMOVE_MAX_OPEN_DIRS)
        removed = hoist(removal, dir_fd, name);
    for (unsigned retries = 0; depth < REMOVE_MAX_OPEN_DIRS && retries < REMOVE_MAX_RETRIES;) {
        unsigned n_hoisted = removal->n_hoisted;

        if (!remove_children(removal, dir, depth))
            break;
        removed = unlinkat(dir_fd, name, AT_REMOVEDIR) == 0 || errno == ENOENT;
        if (removed || errno != ENOTEMPTY)
            break;
        retries += n_hoisted == removal->n_hoisted;
    }
    int number = errno;

    closedir(dir);
    errno = number;
    return removed;
}

bool fd_remove_tree(int dir_fd, const char *name, GError **error)
{
    Removal removal = {.top_fd = -1};

    return remove_entry(&removal, dir_fd, name, 0) || error_set_errno(error, "cannot delete %s", name);
}
