#include "tools/log_file.h"
#include "common/error.h"
#include "common/fd.h"
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* A container owns its log directory, so a link there could name any of the caller's files. */
int log_file_open(const char *path, struct stat *status, GError **error)
{
    g_autofree char *dir = g_path_get_dirname(path);
    g_autofree char *application_dir = g_path_get_dirname(dir);
    auto_fd int application_fd = open(application_dir, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    auto_fd int dir_fd = application_fd < 0 ? -1
                                            : openat(application_fd, strrchr(dir, '/') + 1,
                                                     O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    auto_fd int fd =
        dir_fd < 0 ? -1
                   : openat(dir_fd, strrchr(path, '/') + 1, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

    if (fd >= 0 && fstat(fd, status) == 0)
        return S_ISREG(status->st_mode) && status->st_nlink == 1 ? fd_steal(&fd) : -1;
    if (errno != ENOENT && errno != ELOOP && errno != ENXIO)
        error_format_errno(error, "cannot read %s", path);
    return -1;
}

bool log_file_copy(int fd, const struct stat *status, off_t *offset, int out_fd, GError **error)
{
    char buffer[64 << 10];

    if (status->st_size < *offset)
        *offset = 0;
    while (*offset < status->st_size) {
        ssize_t n = pread(fd, buffer, sizeof buffer, *offset);

        if (n <= 0)
            return n == 0 || error_set_errno(error, "cannot read a log file");
        if (!fd_write(out_fd, buffer, (size_t)n))
            return error_set_errno(error, "cannot write the output");
        *offset += n;
    }
    return true;
}
