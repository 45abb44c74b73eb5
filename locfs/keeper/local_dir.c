#include "locfs/keeper/local_dir.h"
#include "common/error.h"
#include "common/fd.h"
#include "locfs/keeper/mount_table.h"
#include "locfs/keeper/place.h"
#include <errno.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

enum {
    MAX_SYMLINKS = 40
};

typedef struct {
    const Settings *settings;
    const char *source;
    int dir;
    char *rest; /* of the path, below dir */
    unsigned n_symlinks;
} Walk;

/* Sets *cleared if `place` was the root of a dead keeper's mount, which is now gone. */
static bool clear_stale_mount(const Walk *walk, int place, bool *cleared, GError **error)
{
    g_autofree char *path = place_get_path(place);
    g_autoptr(GPtrArray) table = mount_table_read(error);
    struct statfs unused;

    if (table == NULL)
        return false;
    const MountEntry *entry = path == NULL ? NULL : mount_table_find(table, path);
    if (entry == NULL || !g_str_equal(entry->type, LOCFS_MOUNT_TYPE))
        return true;
    if (!g_str_equal(entry->source, walk->source) && (fstatfs(place, &unused) == 0 || errno != ENOTCONN))
        return error_set(error, NODE_ERROR_IN_USE, "another locfs is serving it");
    if (umount2(path, MNT_DETACH | MNT_FORCE | UMOUNT_NOFOLLOW) != 0)
        return error_set_errno(error, "cannot remove the mount that an earlier locfs left");
    g_message("%s: removed the mount that an earlier locfs left", path);
    *cleared = true;
    return true;
}

/* Whoever can choose where a symlink leads could have us mount on any directory, and delete in it. */
static bool is_trusted(const Walk *walk, const PlaceStatus *link)
{
    PlaceStatus dir;

    if (walk->settings->single_user)
        return true;
    return link->ownership.uid == 0 && place_examine(walk->dir, &dir) && dir.ownership.uid == 0 &&
           ((dir.ownership.mode & (S_IWGRP | S_IWOTH)) == 0 || (dir.ownership.mode & S_ISVTX) != 0);
}

static bool follow(Walk *walk, int link, const char *name, const char *after, GError **error)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(link, "", target, sizeof target);

    if (length < 0)
        return error_set_errno(error, "cannot read the symlink %s", name);
    if (++walk->n_symlinks > MAX_SYMLINKS)
        return error_set(error, NODE_ERROR_INVALID, "its path has too many symlinks");
    if (target[0] == '/') {
        fd_clear(&walk->dir);
        walk->dir = open("/", O_PATH | O_CLOEXEC);
    }
    char *rest = g_strdup_printf("%.*s/%s", (int)length, target, after);
    g_free(walk->rest);
    walk->rest = rest;
    return true;
}

/* The stock NodeManager must be able to use a local dir that we created. */
static bool create(const Walk *walk, const char *name, bool is_last)
{
    const Account *node = walk->settings->node;

    if (mkdirat(walk->dir, name, 0755) != 0)
        return errno == EEXIST;
    if (!is_last || node == NULL || walk->settings->single_user)
        return true;
    return fchownat(walk->dir, name, node->uid, node->gid, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Takes the first name off walk->rest, or makes it possible for the next call to do so. */
static bool step(Walk *walk, GError **error)
{
    const char *start = walk->rest + strspn(walk->rest, "/");
    g_autofree char *name = g_strndup(start, strcspn(start, "/"));
    const char *after = start + strlen(name) + strspn(start + strlen(name), "/");
    auto_fd int next = openat(walk->dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    bool cleared = false;
    PlaceStatus status;

    if (next < 0 && errno == ENOENT && *name != '\0')
        return create(walk, name, *after == '\0') || error_set_errno(error, "cannot create %s", name);
    if (next < 0)
        return error_set_errno(error, "cannot open %s", name);
    if (*after == '\0' && !clear_stale_mount(walk, next, &cleared, error))
        return false;
    if (cleared)
        return true;
    if (!place_examine(next, &status))
        return error_set_errno(error, "cannot examine %s", name);
    if (S_ISLNK(status.ownership.mode) && !is_trusted(walk, &status))
        return error_set(error, NODE_ERROR_DENIED,
                         "%s is a symlink that users other than root can replace (configure the real path)",
                         name);
    if (S_ISLNK(status.ownership.mode))
        return follow(walk, next, name, after, error);
    if (!S_ISDIR(status.ownership.mode))
        return error_set(error, NODE_ERROR_INVALID, "%s is not a directory", name);
    fd_clear(&walk->dir);
    walk->dir = fd_steal(&next);
    memmove(walk->rest, after, strlen(after) + 1);
    return true;
}

int local_dir_open(const Settings *settings, const char *path, const char *source, GError **error)
{
    Walk walk = {settings, source, open("/", O_PATH | O_CLOEXEC), g_strdup(path)};

    while (*walk.rest != '\0') {
        if (!step(&walk, error)) {
            fd_clear(&walk.dir);
            break;
        }
    }
    g_free(walk.rest);
    return walk.dir;
}
