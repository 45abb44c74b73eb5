#include "locfs/keeper/open_as.h"
#include "common/error.h"
#include "common/fd.h"
#include "locfs/keeper/grant.h"
#include "locfs/keeper/identity.h"
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statfs.h>

typedef struct {
    const Estate *estate;
    const char *path;
    int fd;
    GError **error;
} Opening;

/* The links in /proc would lead through this process's own descriptors, past every check on the way. So the
 * path is resolved as text, and then walked without following anything. */
static int find(const char *real_path)
{
    g_autofree char *dir = g_path_get_dirname(real_path);
    g_autofree char *name = g_path_get_basename(real_path);
    g_autofree char *relative = g_strconcat(".", g_str_equal(dir, "/") ? "" : dir, NULL);
    auto_fd int top = open("/", O_PATH | O_CLOEXEC);
    auto_fd int parent = place_open(top, relative);

    return parent < 0 ? -1 : openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
}

/* The worker would wait for itself to serve such a file. Users' native directories are harmless. */
static bool is_served_by_us(const Estate *estate, const char *real_path, dev_t device)
{
    for (const Volume *volume = estate->volumes; volume < estate->volumes + estate->n_volumes; volume++) {
        if (volume->state != VOLUME_MOUNTED)
            continue;
        if (device == volume->mount_device ||
            (place_path_below(real_path, volume->real_path) != NULL && device != volume->dir_status.device))
            return true;
    }
    return strstr(real_path, "/" LOCFS_HIDDEN "/") != NULL || g_str_has_suffix(real_path, "/" LOCFS_HIDDEN);
}

static bool open_checked(Opening *opening, GError **error)
{
    g_autofree char *real_path = realpath(opening->path, NULL);
    auto_fd int place = real_path == NULL ? -1 : find(real_path);
    struct statfs filesystem;
    PlaceStatus status;

    if (place < 0 || !place_examine(place, &status))
        return error_set_errno(error, "cannot open %s", opening->path);
    if (is_served_by_us(opening->estate, real_path, status.device))
        return error_set(error, NODE_ERROR_DENIED, "%s is part of locfs's own cache", opening->path);
    /* Merely opening a device can have effects, and /proc would show the helper's own memory. */
    if ((!S_ISREG(status.ownership.mode) && !S_ISDIR(status.ownership.mode)) ||
        (fstatfs(place, &filesystem) == 0 && filesystem.f_type == PROC_SUPER_MAGIC))
        return error_set(error, NODE_ERROR_INVALID, "%s is not a regular file or directory", opening->path);

    g_autofree char *link = fd_path(place, NULL);
    opening->fd = open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return opening->fd >= 0 || error_set_errno(error, "cannot open %s", opening->path);
}

static void work(void *data)
{
    Opening *opening = data;

    open_checked(opening, opening->error);
}

int open_as(const Estate *estate, const char *path, const Account *account, GError **error)
{
    Opening opening = {estate, path, -1, error};

    identity_run_as(estate->settings, account, work, &opening, error);
    return opening.fd;
}
