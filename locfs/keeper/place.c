#include "locfs/keeper/place.h"
#include "common/error.h"
#include "common/fd.h"
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define DIRECTORY_FLAGS (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

bool place_examine(int place, PlaceStatus *status)
{
    struct statx found;

    if (statx(place, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &found) != 0)
        return false;
    *status = (PlaceStatus){makedev(found.stx_dev_major, found.stx_dev_minor),
                            found.stx_ino,
                            {found.stx_uid, found.stx_gid, found.stx_mode}};
    return true;
}

bool place_is_on(int place, dev_t device)
{
    PlaceStatus status;

    return place_examine(place, &status) && status.device == device;
}

int place_open(int dir, const char *path)
{
    g_autofree char *copy = g_strdup(path);
    auto_fd int current = -1;
    char *rest = copy;

    for (const char *name; (name = strsep(&rest, "/")) != NULL;) {
        if (g_str_equal(name, "..")) {
            errno = EINVAL;
            return -1;
        }
        int next = openat(current < 0 ? dir : current, name, DIRECTORY_FLAGS);

        fd_clear(&current);
        if (next < 0)
            return -1;
        current = next;
    }
    return fd_steal(&current);
}

static int open_or_create(int dir, const char *name)
{
    int place = openat(dir, name, DIRECTORY_FLAGS);

    if (place >= 0 || (errno != ENOENT && errno != ENOTDIR))
        return place;
    if (errno == ENOTDIR && unlinkat(dir, name, 0) != 0)
        return -1;
    if (mkdirat(dir, name, S_IRWXU) != 0 && errno != EEXIST)
        return -1;
    return openat(dir, name, DIRECTORY_FLAGS);
}

static bool set_ownership(int place, const Ownership *old, const Ownership *new)
{
    g_autofree char *path = fd_path(place, NULL);

    if ((old->uid != new->uid || old->gid != new->gid) && chown(path, new->uid, new->gid) != 0)
        return false;
    return (old->mode & ALLPERMS) == new->mode || chmod(path, new->mode) == 0;
}

static int make(int dir, const char *name, Ownership ownership, bool may_take_over, GError **error)
{
    auto_fd int place = open_or_create(dir, name);
    PlaceStatus status;

    if (place < 0 || !place_examine(place, &status))
        error_format_errno(error, "cannot make the directory %s", name);
    else if (!place_is_on(dir, status.device))
        error_format(error, NODE_ERROR_DENIED, "something else is mounted on %s", name);
    else if (!may_take_over && status.ownership.uid != ownership.uid)
        error_format(error, NODE_ERROR_DENIED, "%s belongs to uid %u (stop locfs and delete it)", name,
                     status.ownership.uid);
    else if (!set_ownership(place, &status.ownership, &ownership))
        error_format_errno(error, "cannot set the owner and mode of %s", name);
    else
        return fd_steal(&place);
    return -1;
}

int place_make(int dir, const char *name, Ownership ownership, GError **error)
{
    return make(dir, name, ownership, true, error);
}

int place_make_private(int dir, const char *name, GError **error)
{
    return make(dir, name, (Ownership){geteuid(), getegid(), S_IRWXU}, false, error);
}

GPtrArray *place_list(int place)
{
    g_autofree char *path = fd_path(place, NULL);
    g_autoptr(GDir) dir = g_dir_open(path, 0, NULL);
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);

    for (const char *name; dir != NULL && (name = g_dir_read_name(dir)) != NULL;)
        g_ptr_array_add(names, g_strdup(name));
    return names;
}

static FTS *start_walk(int place)
{
    g_autofree char *path = fd_path(place, ".");
    char *paths[] = {path, NULL};

    return fts_open(paths, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
}

bool place_give_tree(int place, uid_t uid, gid_t gid, GError **error)
{
    PlaceStatus status;

    if (place_examine(place, &status) && status.ownership.uid == uid)
        return true;

    FTS *walk = start_walk(place);
    bool given = true;

    if (walk == NULL)
        return error_set_errno(error, "cannot list a directory");
    /* Directories come after what they hold, so the top changes hands only once all is done. */
    for (const FTSENT *entry; given && (entry = fts_read(walk)) != NULL;) {
        if (entry->fts_info != FTS_D && lchown(entry->fts_accpath, uid, gid) != 0 && errno != ENOENT)
            given = error_set_errno(error, "cannot give %s to uid %u", entry->fts_name, uid);
    }
    fts_close(walk);
    return given;
}

uint64_t place_measure_tree(int place)
{
    FTS *walk = start_walk(place);
    uint64_t bytes = 0;

    if (walk == NULL)
        return 0;
    for (const FTSENT *entry; (entry = fts_read(walk)) != NULL;) {
        const struct stat *status = entry->fts_statp;

        if (entry->fts_info == FTS_D && entry->fts_level > FTS_ROOTLEVEL)
            bytes += (uint64_t)status->st_blocks * S_BLKSIZE;
        else if (entry->fts_info == FTS_F || entry->fts_info == FTS_SL)
            bytes += (uint64_t)status->st_blocks * S_BLKSIZE / MAX(status->st_nlink, 1);
    }
    fts_close(walk);
    return bytes;
}

bool place_mount(const char *source, int target, const char *type, unsigned long flags, const char *options)
{
    g_autofree char *path = fd_path(target, NULL);

    return mount(source, path, type, flags, options) == 0;
}

bool place_bind(int source, int target)
{
    g_autofree char *path = fd_path(source, NULL);

    return place_mount(path, target, NULL, MS_BIND, NULL);
}

bool place_detach(int root, int extra_flags)
{
    g_autofree char *path = fd_path(root, NULL);

    /* EINVAL: it has been detached already. */
    return umount2(path, MNT_DETACH | extra_flags) == 0 || errno == EINVAL;
}

char *place_get_path(int place)
{
    g_autofree char *link = fd_path(place, NULL);

    return g_file_read_link(link, NULL);
}

const char *place_path_below(const char *path, const char *dir)
{
    size_t length = strlen(dir);

    return strncmp(path, dir, length) == 0 && path[length] == '/' ? path + length + 1 : NULL;
}
