/* file: sources, opened with the requester's rights. */
#include "common/error.h"
#include "common/fd.h"
#include "locfs/source/backend.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)

static int open_path(Visit *visit, const char *path, GError **error)
{
    if (*visit->url.authority != '\0' && g_ascii_strcasecmp(visit->url.authority, "localhost") != 0) {
        error_format(error, NODE_ERROR_INVALID, "a file: URL cannot name the host %s (write file:///path)",
                     visit->url.authority);
        return -1;
    }
    return visit->sources->open(visit->sources->open_data, path, visit->account, error);
}

static SourceFile *describe_open(int fd, const char *path, GError **error)
{
    struct stat status;

    if (fstat(fd, &status) != 0) {
        error_format_errno(error, "cannot examine %s", path);
        return NULL;
    }
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) {
        error_format(error, NODE_ERROR_INVALID, "%s is neither a regular file nor a directory", path);
        return NULL;
    }
    /* Only the change time betrays a rewrite that restores the modification time, as `cp -p` does. */
    return backend_new_file(S_ISDIR(status.st_mode), status.st_mode & ACCESSPERMS, (uint64_t)status.st_size,
                            (int64_t)status.st_mtim.tv_sec * 1000 + status.st_mtim.tv_nsec / 1000000,
                            "%ju %jd %jd.%ld %jd.%ld", (uintmax_t)status.st_ino, (intmax_t)status.st_size,
                            (intmax_t)status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                            (intmax_t)status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

/* A symlink in a public directory can lead into a private one. */
static bool really_lies_in_the_open(int fd)
{
    g_autofree char *link = fd_path(fd, NULL);
    g_autofree char *path = g_file_read_link(link, NULL);
    struct stat status;

    if (path == NULL)
        return false;
    for (char *slash = strrchr(path, '/'); slash != NULL && slash != path; slash = strrchr(path, '/')) {
        *slash = '\0';
        if (stat(path, &status) != 0 || !(status.st_mode & S_IXOTH))
            return false;
    }
    return true;
}

static SourceFile *describe(Visit *visit, const char *path, GError **error)
{
    auto_fd int fd = open_path(visit, path, error);
    SourceFile *file = fd < 0 ? NULL : describe_open(fd, path, error);

    if (file != NULL && visit->must_be_public && !really_lies_in_the_open(fd))
        file->handle->mode &= ~(unsigned)S_IRWXO;
    return file;
}

/* Hadoop's local file system keeps these beside files, and hides them. */
static bool is_checksum_file(const char *name)
{
    return name[0] == '.' && g_str_has_suffix(name, ".crc");
}

/* Whether a directory is also one of those above it, which have the same version. */
static bool closes_cycle(Visit *visit, const char *parent, const SourceFile *directory)
{
    g_autofree char *above = g_strdup(parent);

    while (strlen(above) >= strlen(visit->url.path)) {
        g_autoptr(SourceFile) ancestor = describe(visit, above, NULL);

        if (ancestor != NULL && g_bytes_equal(ancestor->version, directory->version))
            return true;
        *strrchr(above, '/') = '\0';
    }
    return false;
}

static bool add_child(Visit *visit, const char *parent, const struct dirent *entry, GPtrArray *children,
                      GError **error)
{
    g_autofree char *path = url_join_path(parent, entry->d_name);
    g_autoptr(GError) failure = NULL;
    SourceFile *child = describe(visit, path, &failure);

    if (child == NULL) {
        /* Stock leaves out a dangling symlink. */
        if (error_is(failure, NODE_ERROR_NOT_FOUND))
            return true;
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    if (!backend_add_child(children, child, entry->d_name, error))
        return false;
    return !child->is_dir || entry->d_type == DT_DIR || !closes_cycle(visit, parent, child) ||
           error_set(error, NODE_ERROR_INVALID, "%s is a symlink to a directory above it", path);
}

static bool list(Visit *visit, const char *path, GPtrArray *children, GError **error)
{
    auto_fd int fd = open_path(visit, path, error);
    if (fd < 0)
        return false;

    g_autoptr(DIR) directory = fdopendir(fd);
    if (directory == NULL)
        return error_set_errno(error, "cannot list %s", path);
    fd_steal(&fd);
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(directory);
        if (entry == NULL)
            return errno == 0 || error_set_errno(error, "cannot list %s", path);
        if (g_str_equal(entry->d_name, ".") || g_str_equal(entry->d_name, "..") ||
            is_checksum_file(entry->d_name))
            continue;
        if (!cancel_check(visit->cancel, error) || !add_child(visit, path, entry, children, error))
            return false;
    }
}

static bool get_mode(Visit *, const char *path, unsigned *mode, GError **)
{
    struct stat status;

    *mode = stat(path, &status) == 0 ? status.st_mode : 0;
    return true;
}

static bool check_version(int fd, const char *path, const SourceFile *file, GError **error)
{
    g_autoptr(SourceFile) now = describe_open(fd, path, error);

    return now != NULL && backend_compare(file, now, error);
}

static bool read_range(Visit *visit, const char *path, SourceFile *file, uint64_t offset, uint64_t length,
                       Sink *sink, GError **error)
{
    auto_fd int fd = open_path(visit, path, error);
    if (fd < 0 || !check_version(fd, path, file, error))
        return false;

    g_autofree uint8_t *buffer = g_malloc(MIN(length, SINK_PIECE_SIZE));
    for (uint64_t end = offset + length; offset < end; offset += SINK_PIECE_SIZE) {
        size_t size = MIN(end - offset, SINK_PIECE_SIZE);

        if (!fd_read_at(fd, buffer, size, offset)) {
            const char *cause = g_strerror(errno);

            /* Not NODE_ERROR_DISK, which would blame one of the node's own. */
            return check_version(fd, path, file, error) &&
                   error_set(error, NODE_ERROR_FAILED, "cannot read %s: %s", path, cause);
        }
        if (!cancel_check(visit->cancel, error) || !sink_write(sink, buffer, size, error))
            return false;
    }
    return check_version(fd, path, file, error);
}

const Backend file_backend = {.describe = describe, .list = list, .get_mode = get_mode, .read = read_range};
