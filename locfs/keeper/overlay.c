#include "locfs/keeper/overlay.h"
#include "common/error.h"
#include "common/fd.h"
#include "locfs/keeper/grant.h"
#include "locfs/keeper/hidden.h"
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>

#define AREA "overlay"
#define UPPER "upper"
#define MEMORY "memory"

static char *name_of(uint64_t resource_id)
{
    return g_strdup_printf("%" G_GUINT64_FORMAT, resource_id);
}

/* Nothing syncs an upper layer, so it is good only until the machine stops. Each boot has its own directory.
 */
static char *read_boot_id(GError **error)
{
    char *boot_id = NULL;

    return g_file_get_contents("/proc/sys/kernel/random/boot_id", &boot_id, NULL, error) ? g_strstrip(boot_id)
                                                                                         : NULL;
}

static int open_area(const Volume *volume, GError **error)
{
    g_autofree char *boot_id = read_boot_id(error);
    auto_fd int boots = boot_id == NULL ? -1 : hidden_open_area(volume, AREA, error);

    return boots < 0 ? -1 : place_make_private(boots, boot_id, error);
}

static int create_upper(int dir, const Overlay *overlay, GError **error)
{
    const int64_t billion = 1000000000;
    int64_t nanoseconds = (overlay->mtime_ns % billion + billion) % billion;
    struct timespec time = {(overlay->mtime_ns - nanoseconds) / billion, nanoseconds};
    auto_fd int upper = place_make(dir, "new", (Ownership){overlay->uid, overlay->gid, S_IRWXU}, error);

    if (upper < 0)
        return -1;
    if (utimensat(dir, "new", (struct timespec[]){time, time}, 0) == 0 &&
        renameat(dir, "new", dir, UPPER) == 0)
        return fd_steal(&upper);
    error_format_errno(error, "cannot make the writable layer");
    return -1;
}

static bool open_layers(const Volume *volume, const Overlay *overlay, int *upper, int *work, GError **error)
{
    g_autofree char *name = name_of(overlay->resource_id);
    auto_fd int area = open_area(volume, error);
    auto_fd int dir = area < 0 ? -1 : place_make_private(area, name, error);

    if (dir < 0)
        return false;
    *upper = place_open(dir, UPPER);
    if (*upper < 0 && errno != ENOENT)
        return error_set_errno(error, "cannot open the writable layer");
    if (*upper < 0)
        *upper = create_upper(dir, overlay, error);
    /* The kernel refuses a work directory that a volatile mount has used. */
    if (*upper < 0 || !fd_remove_tree(dir, "work", error))
        return false;
    *work = place_make_private(dir, "work", error);
    return *work >= 0;
}

/* Returns the place at `target`, provided that it is an entry of the FUSE tree or a mount on one. */
static int open_target(const Volume *volume, const char *target)
{
    g_autofree char *dir = g_path_get_dirname(target);
    g_autofree char *name = g_path_get_basename(target);
    auto_fd int parent = place_open(volume->fds[VOLUME_ROOT], dir);

    if (parent < 0)
        return -1;
    if (!place_is_on(parent, volume->mount_device)) {
        errno = ENOENT;
        return -1;
    }
    return place_open(parent, name);
}

static bool mount_layers(const Settings *settings, int lower, int upper, int work, int target)
{
    /* Before Linux 5.10 there is no `volatile`, and unmounting syncs the disk. */
    static const char *const attempts[] = {",volatile", ""};

    for (size_t i = 0; i < G_N_ELEMENTS(attempts); i++) {
        g_autofree char *options = g_strdup_printf(
            "lowerdir=/proc/self/fd/%d,upperdir=/proc/self/fd/%d,workdir=/proc/self/fd/%d,index=off,%s%s",
            lower, upper, work, settings->in_user_namespace ? "userxattr" : "redirect_dir=on,metacopy=on",
            attempts[i]);

        if (place_mount("locfs", target, "overlay", MS_NOSUID | MS_NODEV, options))
            return true;
        if (errno != EINVAL)
            break;
    }
    return false;
}

/* For a disk that cannot hold an upper layer, such as NFS or a container's own overlay. The tmpfs is attached
 * only for a moment, and then lasts as long as the overlay. */
static bool mount_layers_in_memory(const Volume *volume, const Settings *settings, const Overlay *overlay,
                                   int lower, int target, GError **error)
{
    static GMutex mount_point_lock;
    static bool has_warned;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mount_point_lock);
    auto_fd int left = place_open(volume->fds[VOLUME_DIR], LOCFS_HIDDEN "/" MEMORY);

    /* A helper may have been killed in here. */
    if (left >= 0)
        place_detach(left, 0);
    auto_fd int point = hidden_open_area(volume, MEMORY, error);

    if (point < 0)
        return false;
    if (!place_mount("locfs", point, "tmpfs", MS_NOSUID | MS_NODEV, "mode=700,size=1g"))
        return error_set_errno(error, "cannot mount a tmpfs");

    auto_fd int memory = place_open(volume->fds[VOLUME_DIR], LOCFS_HIDDEN "/" MEMORY);
    auto_fd int work = place_make_private(memory, "work", error);
    auto_fd int upper = work < 0 ? -1 : create_upper(memory, overlay, error);
    bool mounted = upper >= 0 && (mount_layers(settings, lower, upper, work, target) ||
                                  error_set_errno(error, "cannot mount an overlay on %s", overlay->target));

    place_detach(memory, 0);
    if (mounted && !has_warned)
        g_warning("%s: this filesystem cannot hold an overlay, so what jobs write into archives is kept in "
                  "memory, up to 1 GB for each",
                  volume->path);
    has_warned = has_warned || mounted;
    return mounted;
}

bool overlay_mount(const Volume *volume, const Settings *settings, const Overlay *overlay, GError **error)
{
    g_autofree char *tree = g_strdup_printf(LOCFS_HIDDEN "/trees/%" G_GUINT64_FORMAT, overlay->content_id);
    auto_fd int target = open_target(volume, overlay->target);
    auto_fd int upper = -1;
    auto_fd int work = -1;

    if (target < 0)
        return error_set_errno(error, "cannot open %s", overlay->target);
    if (!place_is_on(target, volume->mount_device))
        return true;
    auto_fd int lower = place_open(volume->fds[VOLUME_ROOT], tree);
    if (lower < 0)
        return error_set_errno(error, "cannot open %s", tree);
    if (!open_layers(volume, overlay, &upper, &work, error))
        return false;
    if (mount_layers(settings, lower, upper, work, target))
        return true;
    if (errno == EINVAL)
        return mount_layers_in_memory(volume, settings, overlay, lower, target, error);
    return error_set_errno(error, "cannot mount an overlay on %s", overlay->target);
}

bool overlay_unmount(const Volume *volume, const Overlay *overlay, GError **error)
{
    auto_fd int target = open_target(volume, overlay->target);

    if (target < 0 ? errno == ENOENT || errno == ENOTDIR
                   : place_is_on(target, volume->mount_device) || place_detach(target, 0))
        return true;
    return error_set_errno(error, "cannot unmount %s", overlay->target);
}

bool overlay_discard(const Volume *volume, uint64_t resource_id, GError **error)
{
    g_autofree char *name = name_of(resource_id);
    auto_fd int area = open_area(volume, error);

    return area >= 0 && hidden_discard(volume, area, name, error);
}

bool overlay_discard_all(const Volume *volume, GError **error)
{
    auto_fd int area = hidden_open_area(volume, AREA, error);
    auto_fd int top = area < 0 ? -1 : place_open(volume->fds[VOLUME_DIR], LOCFS_HIDDEN);

    return area >= 0 && hidden_discard(volume, top, AREA, error);
}

void overlay_reclaim(const Volume *volume)
{
    g_autofree char *boot_id = read_boot_id(NULL);
    auto_fd int boots = place_open(volume->fds[VOLUME_DIR], LOCFS_HIDDEN "/" AREA);
    g_autoptr(GPtrArray) names = place_list(boots);

    for (unsigned i = 0; boot_id != NULL && i < names->len; i++) {
        g_autoptr(GError) error = NULL;

        if (!g_str_equal(names->pdata[i], boot_id) && !fd_remove_tree(boots, names->pdata[i], &error))
            g_warning("%s: %s", volume->path, error->message);
    }
}

bool overlay_measure(const Volume *volume, uint64_t resource_id, uint64_t *bytes, GError **error)
{
    g_autofree char *name = name_of(resource_id);
    g_autofree char *path = g_build_filename(name, UPPER, NULL);
    auto_fd int area = open_area(volume, error);
    auto_fd int upper = area < 0 ? -1 : place_open(area, path);

    *bytes = upper < 0 ? 0 : place_measure_tree(upper);
    return area >= 0;
}
