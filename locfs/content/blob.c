#include "locfs/content/blob.h"
#include "common/error.h"
#include "common/fd.h"
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

typedef struct {
    char text[32];
} BlobName;

static BlobName name_blob(uint64_t content_id, BlobKind kind)
{
    BlobName name;

    g_snprintf(name.text, sizeof name.text, "%" G_GUINT64_FORMAT "%s", content_id,
               kind == BLOB_EXPANDED ? ".expanded" : "");
    return name;
}

bool blob_fail(const Disk *disk, const char *action, GError **error)
{
    return error_set(error, errno == ENOSPC || errno == EDQUOT ? NODE_ERROR_NO_SPACE : NODE_ERROR_DISK,
                     "cannot %s the cached copy in %s: %s", action, disk->path, g_strerror(errno));
}

int blob_open(const Disk *disk, uint64_t content_id, BlobKind kind, int flags, GError **error)
{
    int fd = openat(disk->store_fd, name_blob(content_id, kind).text, flags | O_CLOEXEC | O_NOFOLLOW, 0600);

    if (fd < 0)
        blob_fail(disk, flags & O_CREAT ? "create" : "open", error);
    return fd;
}

bool blob_reserve(const Disk *disk, int fd, uint64_t offset, uint64_t size, GError **error)
{
    if (size == 0 || TEMP_FAILURE_RETRY(fallocate(fd, 0, (off_t)offset, (off_t)size)) == 0 ||
        errno == EOPNOTSUPP)
        return true;
    return blob_fail(disk, "reserve space for", error);
}

bool blob_remove(const Disk *disk, uint64_t content_id, GError **error)
{
    for (BlobKind kind = BLOB_MAIN; kind <= BLOB_EXPANDED; kind++) {
        if (unlinkat(disk->store_fd, name_blob(content_id, kind).text, 0) != 0 && errno != ENOENT)
            return blob_fail(disk, "delete", error);
    }
    return true;
}

GArray *blob_list(const Disk *disk)
{
    GArray *ids = g_array_new(false, false, sizeof(uint64_t));
    g_autofree char *path = fd_path(disk->store_fd, NULL);
    g_autoptr(GDir) dir = g_dir_open(path, 0, NULL);

    for (const char *name; dir != NULL && (name = g_dir_read_name(dir)) != NULL;) {
        uint64_t id = g_ascii_strtoull(name, NULL, 10);

        if (id != 0)
            g_array_append_val(ids, id);
    }
    return ids;
}
