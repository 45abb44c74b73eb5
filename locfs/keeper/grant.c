#include "locfs/keeper/grant.h"
#include "common/cancel.h"
#include "common/error.h"
#include "common/fd.h"
#include "locfs/keeper/child.h"
#include "locfs/keeper/crew.h"
#include "locfs/keeper/helper.h"
#include "locfs/keeper/identity.h"
#include "locfs/keeper/outcome.h"
#include "locfs/keeper/session.h"
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    /* Each keeps a thread of the helper. */
    MAX_IDLE_CONNECTIONS = 8,
    /* The time that a dying helper may take to close all its sockets. */
    HELPER_EXIT_MS = 200,
};

struct Grant {
    const Estate *estate;
    pid_t keeper;
    uid_t admin_uid;
    int keeper_socket, helper_socket;
    GMutex request_lock, idle_lock;
    int idle[MAX_IDLE_CONNECTIONS];
    unsigned n_idle;
};

int crew_run_worker(const Estate *estate, pid_t keeper, int keeper_socket, int helper_socket)
{
    /* The worker's threads outlive this call. */
    static Grant grant;

    grant = (Grant){estate, keeper, geteuid(), keeper_socket, helper_socket};
    return locfs_worker_run(estate->conf, &grant);
}

unsigned grant_get_disk_count(const Grant *grant)
{
    return grant->estate->n_volumes;
}

const char *grant_get_disk_path(const Grant *grant, unsigned disk)
{
    return grant->estate->volumes[disk].path;
}

int grant_get_tracker_dir(const Grant *grant)
{
    return grant->estate->tracker_dir;
}

int grant_get_listener(const Grant *grant)
{
    return grant->estate->listener;
}

uid_t grant_get_admin_uid(const Grant *grant)
{
    return grant->admin_uid;
}

bool grant_mount_was_lost(const Grant *grant, unsigned disk)
{
    const Ledger *ledger = grant->estate->volumes[disk].ledger;

    return ledger == NULL || ledger->was_lost;
}

void grant_forget_losses(Grant *grant)
{
    for (unsigned disk = 0; disk < grant->estate->n_volumes; disk++) {
        if (grant->estate->volumes[disk].ledger != NULL)
            grant->estate->volumes[disk].ledger->was_lost = false;
    }
}

bool grant_drop_privileges(Grant *grant, GError **error)
{
    g_autoptr(GDir) threads = g_dir_open("/proc/self/task", 0, error);
    unsigned n_threads = 0;

    if (threads == NULL)
        return false;
    while (g_dir_read_name(threads) != NULL)
        n_threads++;
    if (n_threads > 1)
        return error_set(error, NODE_ERROR_FAILED, "the worker started a thread while it was privileged");
    if (!identity_become_worker(grant->estate->settings, error))
        return false;
    child_follow_keeper(grant->keeper);
    return true;
}

struct fuse_session *grant_serve(Grant *grant, unsigned disk, const struct fuse_lowlevel_ops *ops,
                                 void *userdata, GError **error)
{
    const Volume *volume = &grant->estate->volumes[disk];

    if (volume->state != VOLUME_MOUNTED)
        return NULL;
    return session_start(volume->fds[VOLUME_DEVICE], volume->ledger, ops, userdata, error);
}

static void tell_keeper(const Grant *grant, CrewMessage message)
{
    const char byte = (char)message;

    /* A keeper that is stopped must not stop us too. */
    send(grant->keeper_socket, &byte, sizeof byte, MSG_NOSIGNAL | (message == CREW_ALIVE ? MSG_DONTWAIT : 0));
}

static gboolean beat(void *grant)
{
    tell_keeper(grant, CREW_ALIVE);
    return G_SOURCE_CONTINUE;
}

void grant_report_ready(Grant *grant)
{
    tell_keeper(grant, CREW_READY);
    g_timeout_add_full(G_PRIORITY_HIGH, CREW_BEAT_MS, beat, grant, NULL);
}

void grant_guard_connection(Grant *grant, int socket)
{
    const char byte = CREW_GUARD;

    fd_send(grant->keeper_socket, &byte, sizeof byte, &socket, socket >= 0);
}

static bool ask_keeper(Grant *grant, CrewMessage request, GError **error)
{
    g_mutex_lock(&grant->request_lock);
    tell_keeper(grant, request);
    bool granted = outcome_receive(grant->keeper_socket, NULL, NULL, 0, error);
    g_mutex_unlock(&grant->request_lock);
    return granted;
}

bool grant_request_upgrade(Grant *grant, GError **error)
{
    return ask_keeper(grant, CREW_UPGRADE, error);
}

bool grant_request_shutdown(Grant *grant, GError **error)
{
    return ask_keeper(grant, CREW_SHUTDOWN, error);
}

static int take_connection(Grant *grant, GError **error)
{
    auto_fd int ours = -1;
    auto_fd int helpers = -1;

    g_mutex_lock(&grant->idle_lock);
    if (grant->n_idle > 0)
        ours = grant->idle[--grant->n_idle];
    g_mutex_unlock(&grant->idle_lock);
    if (ours >= 0)
        return fd_steal(&ours);
    if (!outcome_make_pair(&ours, &helpers, error))
        return -1;
    /* If this fails, so does the call. */
    fd_send(grant->helper_socket, "", 1, &helpers, 1);
    return fd_steal(&ours);
}

static void keep_connection(Grant *grant, int *socket)
{
    g_mutex_lock(&grant->idle_lock);
    if (grant->n_idle < MAX_IDLE_CONNECTIONS)
        grant->idle[grant->n_idle++] = fd_steal(socket);
    g_mutex_unlock(&grant->idle_lock);
}

/* The others take as long as their trees are large. */
static bool has_deadline(CallKind kind)
{
    return kind != CALL_REMOVE_APPLICATION && kind != CALL_DISCARD_OVERLAY && kind != CALL_MEASURE_OVERLAY &&
           kind != CALL_RESET_DISK && kind != CALL_REMOVE_STRAYS;
}

/* `fd` is given for the calls that return a descriptor. */
static bool call_with(Grant *grant, const Call *call, int attachment, int *fd, uint64_t *value,
                      GError **error)
{
    int timeout_ms = (int)grant->estate->settings->disk_timeout_ms;
    auto_fd int socket = take_connection(grant, error);
    g_autoptr(GError) failure = NULL;

    if (socket < 0)
        return false;
    fd_send(socket, call, sizeof *call, &attachment, attachment >= 0);
    if (has_deadline(call->kind) && !cancel_wait(NULL, socket, POLLIN, timeout_ms, NULL))
        return error_set(error, NODE_ERROR_TIMED_OUT, "%s: no answer from the filesystem in %d ms",
                         call->kind == CALL_OPEN_FILE ? call->path : grant_get_disk_path(grant, call->disk),
                         timeout_ms);
    if (outcome_receive(socket, value, fd, fd != NULL, &failure) ||
        !error_is(failure, NODE_ERROR_UNAVAILABLE))
        keep_connection(grant, &socket);
    /* The helper has died, and we are about to follow it. That is no reason to fail a container. */
    else if (poll(&(struct pollfd){.fd = grant->helper_socket}, 1, HELPER_EXIT_MS) > 0)
        g_usleep(timeout_ms * 1000UL);
    if (failure == NULL)
        return true;
    g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}

static bool call_helper(Grant *grant, const Call *call, int *fd, uint64_t *value, GError **error)
{
    return call_with(grant, call, -1, fd, value, error);
}

static bool copy_text(char *field, size_t size, const char *text, GError **error)
{
    return g_strlcpy(field, text, size) < size ||
           error_set(error, NODE_ERROR_LIMIT, "\"%.100s...\" is longer than %zu bytes", text, size - 1);
}

int grant_open_store(Grant *grant, unsigned disk, GError **error)
{
    int fd = -1;

    call_helper(grant, &(Call){CALL_OPEN_STORE, disk}, &fd, NULL, error);
    return fd;
}

int grant_open_file(void *grant, const char *path, const Account *account, GError **error)
{
    Call call = {CALL_OPEN_FILE, .uid = account->uid, .gid = account->gid,
                 .n_groups = (uint32_t)account->n_groups};
    int fd = -1;

    for (size_t i = 0; i < MIN(account->n_groups, (size_t)ACCOUNT_MAX_GROUPS); i++)
        call.groups[i] = account->groups[i];
    if (copy_text(call.path, sizeof call.path, path, error))
        call_helper(grant, &call, &fd, NULL, error);
    return fd;
}

static bool call_about_user(Grant *grant, Call *call, const char *user, const char *application,
                            GError **error)
{
    return copy_text(call->user, sizeof call->user, user, error) &&
           copy_text(call->application, sizeof call->application, application, error) &&
           call_helper(grant, call, NULL, NULL, error);
}

bool grant_mount_user(Grant *grant, unsigned disk, const char *user, uint64_t scope_id, const Account *owner,
                      GError **error)
{
    Call call = {CALL_MOUNT_USER, disk, scope_id, .uid = owner->uid, .gid = owner->gid};

    return call_about_user(grant, &call, user, "", error);
}

bool grant_mount_application(Grant *grant, unsigned disk, const char *user, const char *application,
                             uint64_t scope_id, const Account *owner, GError **error)
{
    Call call = {CALL_MOUNT_APPLICATION, disk, scope_id, .uid = owner->uid, .gid = owner->gid};

    return call_about_user(grant, &call, user, application, error);
}

bool grant_remove_application(Grant *grant, unsigned disk, const char *user, const char *application,
                              uint64_t scope_id, GError **error)
{
    return call_about_user(grant, &(Call){CALL_REMOVE_APPLICATION, disk, scope_id}, user, application, error);
}

bool grant_remove_strays(Grant *grant, unsigned disk, const char *live, GError **error)
{
    auto_fd int list = memfd_create("applications", MFD_CLOEXEC);

    if (list < 0 || !fd_write(list, live, strlen(live)))
        return error_set_errno(error, "cannot write the list of applications");
    return call_with(grant, &(Call){CALL_REMOVE_STRAYS, disk, strlen(live)}, list, NULL, NULL, error);
}

bool grant_mount_overlay(Grant *grant, unsigned disk, uint64_t resource_id, uint64_t content_id,
                         const char *target, const Account *owner, int64_t mtime_ns, GError **error)
{
    Call call = {CALL_MOUNT_OVERLAY, disk, resource_id, content_id, mtime_ns, owner->uid, owner->gid};

    return copy_text(call.path, sizeof call.path, target, error) &&
           call_helper(grant, &call, NULL, NULL, error);
}

bool grant_unmount_overlay(Grant *grant, unsigned disk, uint64_t resource_id, const char *target,
                           bool discard, GError **error)
{
    Call call = {discard ? CALL_DISCARD_OVERLAY : CALL_UNMOUNT_OVERLAY, disk, resource_id};

    return copy_text(call.path, sizeof call.path, target, error) &&
           call_helper(grant, &call, NULL, NULL, error);
}

bool grant_measure_overlay(Grant *grant, unsigned disk, uint64_t resource_id, uint64_t *bytes, GError **error)
{
    return call_helper(grant, &(Call){CALL_MEASURE_OVERLAY, disk, resource_id}, NULL, bytes, error);
}

bool grant_list_refreshed(Grant *grant, unsigned disk, GError **error)
{
    return call_helper(grant, &(Call){CALL_LIST_REFRESHED, disk}, NULL, NULL, error);
}

bool grant_reset_disk(Grant *grant, unsigned disk, GError **error)
{
    return call_helper(grant, &(Call){CALL_RESET_DISK, disk}, NULL, NULL, error);
}
