#include "locfs/keeper/volume.h"
#include "common/error.h"
#include "common/fd.h"
#include "locfs/keeper/child.h"
#include "locfs/keeper/device.h"
#include "locfs/keeper/local_dir.h"
#include "locfs/keeper/outcome.h"
#include "locfs/keeper/stock.h"
#include <errno.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <unistd.h>

void volume_init(Volume *volume, const Settings *settings, const char *path)
{
    g_autofree char *both = g_strconcat(settings->state_dir, "\n", path, NULL);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, both, -1);

    *volume =
        (Volume){.path = path,
                 .name = g_strdup_printf("locfs-%.12s", digest),
                 .problem = g_error_new_literal(NODE_ERROR, NODE_ERROR_TIMED_OUT, "the disk does not answer"),
                 .child_socket = -1,
                 .fds = {-1, -1, -1, -1}};
}

static void forget_mount(Volume *volume)
{
    for (int i = 0; i < VOLUME_N_FDS; i++)
        fd_clear(&volume->fds[i]);
    g_clear_pointer(&volume->ledger, ledger_unmap);
    g_clear_pointer(&volume->real_path, g_free);
}

void volume_clear(Volume *volume)
{
    forget_mount(volume);
    fd_clear(&volume->child_socket);
    g_clear_error(&volume->problem);
    g_clear_pointer(&volume->name, g_free);
}

static bool mount_in_child(const Volume *volume, const Settings *settings, int socket, GError **error)
{
    int fds[VOLUME_N_FDS];
    char go;

    fds[VOLUME_DIR] = local_dir_open(settings, volume->path, volume->name, error);
    if (fds[VOLUME_DIR] < 0 || !stock_check_gone(fds[VOLUME_DIR], error))
        return false;
    outcome_send(socket, NULL, 0, &fds[VOLUME_DIR], 1);
    if (!fd_read(socket, &go, sizeof go))
        return true;

    fds[VOLUME_LEDGER] = ledger_create(error);
    g_autoptr(Ledger) ledger = fds[VOLUME_LEDGER] < 0 ? NULL : ledger_map(fds[VOLUME_LEDGER], error);
    if (ledger == NULL)
        return false;
    ledger->was_lost = true;
    fds[VOLUME_DEVICE] =
        device_mount(fds[VOLUME_DIR], volume->name, settings->use_resend, ledger, &fds[VOLUME_ROOT], error);
    if (fds[VOLUME_DEVICE] < 0)
        return false;
    outcome_send(socket, NULL, 0, fds, VOLUME_N_FDS);
    return true;
}

void volume_check(Volume *volume, const Settings *settings)
{
    auto_fd int socket = -1;
    GError *error = NULL;
    pid_t child = -1;

    if (outcome_make_pair(&volume->child_socket, &socket, &error))
        child = child_fork("locfs-mount", &socket, 1, &error);
    if (child < 0) {
        volume_release(volume, settings, error);
        return;
    }
    if (child == 0) {
        if (!mount_in_child(volume, settings, socket, &error))
            outcome_send(socket, error, 0, NULL, 0);
        _exit(EXIT_SUCCESS);
    }
    volume->state = VOLUME_CHECKING;
}

void volume_mount(Volume *volume)
{
    fd_send(volume->child_socket, "", 1, NULL, 0);
    volume->state = VOLUME_MOUNTING;
}

bool volume_adopt(Volume *volume, GError **error)
{
    PlaceStatus root;

    volume->real_path = place_get_path(volume->fds[VOLUME_ROOT]);
    if (volume->real_path == NULL || device_is_dead(volume->fds[VOLUME_DEVICE]) ||
        !place_examine(volume->fds[VOLUME_ROOT], &root) ||
        !place_examine(volume->fds[VOLUME_DIR], &volume->dir_status))
        return error_set(error, NODE_ERROR_DISK, "the mount is gone");
    volume->ledger = ledger_map(volume->fds[VOLUME_LEDGER], error);
    if (volume->ledger == NULL)
        return false;
    volume->mount_device = root.device;
    volume->state = VOLUME_MOUNTED;
    g_clear_error(&volume->problem);
    return true;
}

static bool hear_checked(Volume *volume, GError **error)
{
    auto_fd int dir = -1;

    if (!outcome_receive(volume->child_socket, NULL, &dir, 1, error))
        return false;
    volume->state = VOLUME_CHECKED;
    return place_examine(dir, &volume->dir_status) || error_set_errno(error, "cannot examine it");
}

static bool hear_mounted(Volume *volume, GError **error)
{
    bool received = outcome_receive(volume->child_socket, NULL, volume->fds, VOLUME_N_FDS, error);

    fd_clear(&volume->child_socket);
    return received && volume_adopt(volume, error);
}

void volume_hear_child(Volume *volume, const Settings *settings)
{
    GError *error = NULL;

    if (!(volume->state == VOLUME_CHECKING ? hear_checked : hear_mounted)(volume, &error))
        volume_release(volume, settings, error);
}

/* The last reference to an overlay can take the disk's time. */
static pid_t unmount_in_child(Volume *volume)
{
    int root = volume->fds[VOLUME_ROOT];
    pid_t child = child_fork("locfs-unmount", &root, 1, NULL);

    if (child <= 0 && !place_detach(root, MNT_FORCE))
        g_warning("%s: cannot unmount: %s", volume->path, g_strerror(errno));
    if (child == 0)
        _exit(EXIT_SUCCESS);
    return MAX(child, 0);
}

pid_t volume_release(Volume *volume, const Settings *settings, GError *why)
{
    pid_t unmounter = volume->fds[VOLUME_ROOT] >= 0 ? unmount_in_child(volume) : 0;

    /* A child that still runs ends when it finds its socket closed. */
    fd_clear(&volume->child_socket);
    forget_mount(volume);
    g_clear_error(&volume->problem);
    volume->problem = why;
    volume->state = VOLUME_DOWN;
    volume->retry_at_ms = child_clock_ms() + settings->disk_retry_ms;
    return unmounter;
}
