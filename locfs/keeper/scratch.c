#include "locfs/keeper/scratch.h"
#include "common/error.h"
#include "common/fd.h"
#include "locfs/keeper/grant.h"
#include "locfs/keeper/hidden.h"
#include "locfs/keeper/mount_table.h"
#include <errno.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define SCRATCH "scratch"

static Ownership ownership_of(const Settings *settings, const Tenant *tenant, mode_t default_executors_mode)
{
    if (settings->linux_executor && !settings->single_user)
        return (Ownership){tenant->uid, settings->executor_gid, S_ISGID | 0750};
    return (Ownership){tenant->uid, tenant->gid, default_executors_mode};
}

/* usercache/<user> as containers see it. */
static int open_user(const Volume *volume, const char *user)
{
    g_autofree char *path = g_build_filename("usercache", user, NULL);

    return place_open(volume->fds[VOLUME_ROOT], path);
}

/* A bind starts with the flags and the peers of the disk's own mount. */
static bool restrict_user_mount(const Volume *volume, int root, GError **error)
{
    unsigned long flags = MS_REMOUNT | MS_BIND | MS_NOSUID | MS_NODEV;
    struct statvfs disk;

    if (fstatvfs(volume->fds[VOLUME_DIR], &disk) != 0)
        return error_set_errno(error, "cannot examine the disk");
    flags |= (disk.f_flag & ST_RDONLY ? MS_RDONLY : 0) | (disk.f_flag & ST_NOEXEC ? MS_NOEXEC : 0);
    return (place_mount(NULL, root, NULL, MS_PRIVATE, NULL) && place_mount(NULL, root, NULL, flags, NULL)) ||
           error_set_errno(error, "cannot restrict the user's mount");
}

static bool mount_filecache(const Volume *volume, int parent, uint64_t scope_id, GError **error)
{
    g_autofree char *path = g_strdup_printf(LOCFS_HIDDEN "/scopes/%" G_GUINT64_FORMAT, scope_id);
    auto_fd int scope = place_open(volume->fds[VOLUME_ROOT], path);
    auto_fd int point = place_open(parent, "filecache");
    PlaceStatus wanted, found;

    if (scope < 0 || !place_examine(scope, &wanted))
        return error_set_errno(error, "cannot open %s", path);
    if (point >= 0 && place_examine(point, &found) && found.device == wanted.device) {
        if (found.inode == wanted.inode)
            return true;
        if (!place_detach(point, 0))
            return error_set_errno(error, "cannot unmount an earlier filecache");
    }
    fd_clear(&point);
    point = place_make(parent, "filecache", (Ownership){geteuid(), getegid(), S_IRWXU}, error);
    return point >= 0 && (place_bind(scope, point) || error_set_errno(error, "cannot mount filecache"));
}

static int make_appcache(const Settings *settings, const Tenant *tenant, int user_root, GError **error)
{
    return place_make(user_root, "appcache", ownership_of(settings, tenant, 0710), error);
}

bool scratch_mount_user(const Volume *volume, const Settings *settings, const Tenant *tenant, GError **error)
{
    auto_fd int area = hidden_open_area(volume, SCRATCH, error);
    auto_fd int native =
        area < 0 ? -1 : place_make(area, tenant->user, ownership_of(settings, tenant, 0750), error);

    if (native < 0)
        return false;
    auto_fd int root = open_user(volume, tenant->user);
    if (root >= 0 && place_is_on(root, volume->mount_device)) {
        if (!place_bind(native, root))
            return error_set_errno(error, "cannot mount usercache/%s", tenant->user);
        fd_clear(&root);
        root = open_user(volume, tenant->user);
    }
    if (root < 0)
        return error_set_errno(error, "cannot open usercache/%s", tenant->user);
    if (!restrict_user_mount(volume, root, error))
        return false;
    auto_fd int appcache = make_appcache(settings, tenant, root, error);
    return appcache >= 0 && mount_filecache(volume, root, tenant->scope_id, error);
}

bool scratch_mount_application(const Volume *volume, const Settings *settings, const Tenant *tenant,
                               GError **error)
{
    auto_fd int root = open_user(volume, tenant->user);

    if (root < 0 || !place_is_on(root, volume->dir_status.device))
        return error_set(error, NODE_ERROR_NOT_FOUND, "usercache/%s is not mounted", tenant->user);
    /* The disk may have been read-only when the user was mounted. */
    if (!restrict_user_mount(volume, root, error))
        return false;
    auto_fd int appcache = make_appcache(settings, tenant, root, error);
    auto_fd int dir =
        appcache < 0 ? -1
                     : place_make(appcache, tenant->application, ownership_of(settings, tenant, 0710), error);
    return dir >= 0 && mount_filecache(volume, dir, tenant->scope_id, error);
}

static bool detach_user(const Volume *volume, const char *user, GError **error)
{
    auto_fd int root = open_user(volume, user);

    if (root < 0 ? errno == ENOENT : place_is_on(root, volume->mount_device) || place_detach(root, 0))
        return true;
    return error_set_errno(error, "cannot unmount usercache/%s", user);
}

static int open_bind(const Volume *volume, const char *path)
{
    auto_fd int place = place_open(volume->fds[VOLUME_ROOT], path);

    return place >= 0 && place_is_on(place, volume->mount_device) ? fd_steal(&place) : -1;
}

/* The root of the application's filecache, or -1 if that is not mounted. */
static int open_filecache(const Volume *volume, const Tenant *tenant)
{
    g_autofree char *path =
        g_build_filename("usercache", tenant->user, "appcache", tenant->application, "filecache", NULL);
    return open_bind(volume, path);
}

bool scratch_application_is_mounted(const Volume *volume, const Tenant *tenant)
{
    auto_fd int filecache = open_filecache(volume, tenant);

    return filecache >= 0;
}

void scratch_visit_applications(const Volume *volume, void (*visit)(const Tenant *tenant, void *data),
                                void *data)
{
    auto_fd int area = hidden_open_area(volume, SCRATCH, NULL);
    g_autoptr(GPtrArray) users = place_list(area);

    for (unsigned i = 0; i < users->len; i++) {
        g_autofree char *path = g_build_filename(users->pdata[i], "appcache", NULL);
        auto_fd int appcache = place_open(area, path);
        g_autoptr(GPtrArray) applications = place_list(appcache);

        for (unsigned j = 0; j < applications->len; j++)
            visit(&(Tenant){users->pdata[i], applications->pdata[j]}, data);
    }
}

/* The user owns appcache, and can rename it with the mounts inside. */
static int open_moved_filecache(const Volume *volume, uint64_t scope_id)
{
    g_autofree char *root = g_strdup_printf("/" LOCFS_HIDDEN "/scopes/%" G_GUINT64_FORMAT, scope_id);
    g_autoptr(GPtrArray) table = mount_table_read(NULL);

    for (unsigned i = 0; table != NULL && i < table->len; i++) {
        const MountEntry *entry = table->pdata[i];
        const char *path = place_path_below(entry->path, volume->real_path);

        if (entry->device == volume->mount_device && path != NULL && g_str_equal(entry->root, root))
            return open_bind(volume, path);
    }
    return -1;
}

bool scratch_remove_application(const Volume *volume, const Tenant *tenant, GError **error)
{
    g_autofree char *native = g_build_filename(tenant->user, "appcache", NULL);
    auto_fd int filecache = open_filecache(volume, tenant);

    if (filecache < 0 && tenant->scope_id != 0)
        filecache = open_moved_filecache(volume, tenant->scope_id);
    if (filecache >= 0 && !place_detach(filecache, 0))
        return error_set_errno(error, "cannot unmount the filecache of %s", tenant->application);

    auto_fd int area = hidden_open_area(volume, SCRATCH, error);
    if (area < 0)
        return false;
    auto_fd int appcache = place_open(area, native);
    if (appcache < 0)
        return errno == ENOENT || errno == ENOTDIR || error_set_errno(error, "cannot open %s", native);
    return hidden_discard(volume, appcache, tenant->application, error);
}

bool scratch_detach_all(const Volume *volume, GError **error)
{
    g_autofree char *usercache = g_build_filename(volume->real_path, "usercache", NULL);
    g_autoptr(GPtrArray) table = mount_table_read(error);

    for (unsigned i = 0; table != NULL && i < table->len; i++) {
        const MountEntry *entry = table->pdata[i];
        const char *user = place_path_below(entry->path, usercache);

        if (user != NULL && strchr(user, '/') == NULL && !detach_user(volume, user, error))
            return false;
    }
    return table != NULL;
}
