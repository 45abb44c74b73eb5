#include "locfs/keeper/estate.h"
#include "common/conf/layout.h"
#include "common/error.h"
#include "common/fd.h"
#include "locfs/keeper/child.h"
#include "locfs/keeper/hidden.h"
#include <poll.h>

enum {
    /* How long good disks wait for a slow one, which joins them later. */
    GRACE_MS = 2000,
    UNMOUNT_TIMEOUT_MS = 5000,
};

Estate *estate_new(const Conf *conf, GError **error)
{
    g_autoptr(Estate) estate = g_new(Estate, 1);

    *estate = (Estate){.conf = conf, .state_dir = -1, .tracker_dir = -1, .listener = -1};
    estate->settings = settings_read(conf, error);
    if (estate->settings == NULL)
        return NULL;
    estate->state_dir = layout_claim_state_dir(conf, "locfs", error);
    if (estate->state_dir < 0)
        return NULL;
    estate->tracker_dir =
        hidden_open_workers_dir(estate->state_dir, "tracker", estate->settings->worker, error);
    if (estate->tracker_dir < 0) {
        g_prefix_error(error, "%s: ", estate->settings->state_dir);
        return NULL;
    }
    estate->n_volumes = g_strv_length(estate->settings->local_dirs);
    estate->volumes = g_new(Volume, estate->n_volumes);
    for (unsigned i = 0; i < estate->n_volumes; i++)
        volume_init(&estate->volumes[i], estate->settings, estate->settings->local_dirs[i]);
    return g_steal_pointer(&estate);
}

void estate_free(Estate *estate)
{
    for (unsigned i = 0; i < estate->n_volumes; i++)
        volume_clear(&estate->volumes[i]);
    g_free(estate->volumes);
    fd_clear(&estate->listener);
    fd_clear(&estate->tracker_dir);
    fd_clear(&estate->state_dir);
    g_clear_pointer(&estate->settings, settings_free);
    g_free(estate);
}

unsigned estate_count(const Estate *estate, VolumeState state)
{
    unsigned count = 0;

    for (unsigned i = 0; i < estate->n_volumes; i++)
        count += estate->volumes[i].state == state;
    return count;
}

/* Waits for the volumes in a state to leave it: for timeout_ms, or GRACE_MS if one has reached the next. */
static void await_children(Estate *estate, VolumeState state, int64_t timeout_ms)
{
    g_autofree struct pollfd *sockets = g_new(struct pollfd, estate->n_volumes);
    int64_t start_ms = child_clock_ms();

    while (estate_count(estate, state) > 0) {
        int64_t limit_ms = estate_count(estate, state + 1) > 0 ? MIN(GRACE_MS, timeout_ms) : timeout_ms;
        int64_t left_ms = start_ms + limit_ms - child_clock_ms();

        for (unsigned i = 0; i < estate->n_volumes; i++) {
            const Volume *volume = &estate->volumes[i];

            sockets[i] = (struct pollfd){volume->state == state ? volume->child_socket : -1, POLLIN};
        }
        if (poll(sockets, estate->n_volumes, (int)MAX(left_ms, 0)) == 0)
            return;
        for (unsigned i = 0; i < estate->n_volumes; i++) {
            if (sockets[i].revents != 0)
                volume_hear_child(&estate->volumes[i], estate->settings);
        }
    }
}

void estate_admit(Estate *estate, Volume *volume)
{
    for (const Volume *other = estate->volumes; other < estate->volumes + estate->n_volumes; other++) {
        if (other->state >= VOLUME_MOUNTING && other->dir_status.device == volume->dir_status.device &&
            other->dir_status.inode == volume->dir_status.inode) {
            volume_release(
                volume, estate->settings,
                g_error_new(NODE_ERROR, NODE_ERROR_INVALID, "it is the same directory as %s", other->path));
            return;
        }
    }
    volume_mount(volume);
}

static bool fail_for(const Volume *volume, GError **error)
{
    return error_set(error, (NodeError)volume->problem->code, "cannot mount %s: %s", volume->path,
                     volume->problem->message);
}

bool estate_mount(Estate *estate, GError **error)
{
    Volume *const end = estate->volumes + estate->n_volumes;

    for (Volume *volume = estate->volumes; volume < end; volume++)
        volume_check(volume, estate->settings);
    await_children(estate, VOLUME_CHECKING, estate->settings->disk_timeout_ms);
    for (const Volume *volume = estate->volumes; volume < end; volume++) {
        if (error_is(volume->problem, NODE_ERROR_IN_USE))
            return fail_for(volume, error);
    }
    for (Volume *volume = estate->volumes; volume < end; volume++) {
        if (volume->state == VOLUME_CHECKED)
            estate_admit(estate, volume);
    }
    await_children(estate, VOLUME_MOUNTING, estate->settings->disk_timeout_ms);
    return estate_count(estate, VOLUME_MOUNTED) > 0 || fail_for(estate->volumes, error);
}

void estate_unmount(Estate *estate)
{
    g_autofree pid_t *children = g_new(pid_t, estate->n_volumes);

    await_children(estate, VOLUME_MOUNTING, GRACE_MS);
    for (unsigned i = 0; i < estate->n_volumes; i++)
        children[i] = volume_release(&estate->volumes[i], estate->settings, NULL);

    int64_t deadline_ms = child_clock_ms() + UNMOUNT_TIMEOUT_MS;
    for (unsigned i = 0; i < estate->n_volumes; i++) {
        if (children[i] > 0 && !child_await_end(children[i], deadline_ms - child_clock_ms()))
            g_warning("%s: the disk does not answer, so the mount may be left", estate->volumes[i].path);
    }
}
