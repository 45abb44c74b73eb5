#include "locfs/keeper/helper.h"
#include "common/error.h"
#include "common/fd.h"
#include "locfs/keeper/grant.h"
#include "locfs/keeper/hidden.h"
#include "locfs/keeper/open_as.h"
#include "locfs/keeper/outcome.h"
#include "locfs/keeper/overlay.h"
#include "locfs/keeper/scratch.h"
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

enum {
    WATCH_INTERVAL_MS = 1000,
    /* Opens that hang keep their threads after the worker has given up on them. */
    MAX_OPENS = 2048,
    MAX_LIST_BYTES = 64 << 20,
};

typedef struct {
    const Estate *estate;
    int keeper_socket;
    atomic_uint n_opens;

    /* Calls about one user, application or overlay take turns. */
    GMutex lock;
    GCond turn_ended;
    GHashTable *busy;
} Helper;

typedef struct {
    Helper *helper;
    int number; /* a connection's socket, or a volume's index */
} Job;

typedef struct {
    int fd;
    uint64_t value;
} Result;

static void begin_turn(Helper *helper, char *subject)
{
    g_mutex_lock(&helper->lock);
    while (g_hash_table_contains(helper->busy, subject))
        g_cond_wait(&helper->turn_ended, &helper->lock);
    g_hash_table_add(helper->busy, subject);
    g_mutex_unlock(&helper->lock);
}

static void end_turn(Helper *helper, const char *subject)
{
    g_mutex_lock(&helper->lock);
    g_hash_table_remove(helper->busy, subject);
    g_cond_broadcast(&helper->turn_ended);
    g_mutex_unlock(&helper->lock);
}

static bool names_user(const Call *call)
{
    return call->kind >= CALL_MOUNT_USER && call->kind <= CALL_REMOVE_APPLICATION;
}

static bool check_name(const char *name, GError **error)
{
    return account_name_is_safe(name) ||
           error_set(error, NODE_ERROR_INVALID, "\"%s\" cannot be the name of a directory", name);
}

static bool check_call(const Estate *estate, Call *call, GError **error)
{
    CallKind kind = call->kind;

    call->user[NAME_MAX] = call->application[NAME_MAX] = call->path[PATH_MAX - 1] = '\0';
    if (call->kind >= CALL_N_KINDS || call->disk >= estate->n_volumes ||
        call->n_groups > ACCOUNT_MAX_GROUPS || call->gid == (gid_t)-1)
        return error_set(error, NODE_ERROR_INVALID, "malformed call to the helper");
    if (names_user(call) && !check_name(call->user, error))
        return false;
    if ((kind == CALL_MOUNT_APPLICATION || kind == CALL_REMOVE_APPLICATION) &&
        !check_name(call->application, error))
        return false;
    if (kind == CALL_OPEN_FILE || kind == CALL_MOUNT_USER || kind == CALL_MOUNT_APPLICATION ||
        kind == CALL_MOUNT_OVERLAY)
        return settings_check_account(estate->settings, call->uid, error);
    return true;
}

static bool open_file(Helper *helper, Call *call, Result *result, GError **error)
{
    const Account account = {
        .uid = call->uid, .gid = call->gid, .n_groups = call->n_groups, .groups = call->groups};

    if (helper->n_opens++ < MAX_OPENS)
        result->fd = open_as(helper->estate, call->path, &account, error);
    else
        error_format(error, NODE_ERROR_LIMIT, "%d opens of local files are still waiting for an answer",
                     MAX_OPENS);
    helper->n_opens--;
    return result->fd >= 0;
}

static bool list_refreshed(const Volume *volume, GError **error)
{
    auto_fd int dir = place_open(volume->fds[VOLUME_ROOT], LOCFS_HIDDEN "/" LOCFS_REFRESHED);

    if (dir < 0)
        return error_set_errno(error, "cannot open " LOCFS_REFRESHED);
    g_ptr_array_unref(place_list(dir));
    return true;
}

static bool work_on_volume(const Volume *volume, const Settings *settings, const Call *call, Result *result,
                           GError **error)
{
    const Tenant tenant = {call->user, call->application, call->id, call->uid, call->gid};
    const Overlay overlay = {call->id, call->content_id, call->path, call->uid, call->gid, call->mtime_ns};

    switch (call->kind) {
    case CALL_OPEN_STORE:
        result->fd = hidden_open_store(volume, settings, error);
        return result->fd >= 0;
    case CALL_MOUNT_USER:
        return scratch_mount_user(volume, settings, &tenant, error);
    case CALL_MOUNT_APPLICATION:
        return scratch_mount_application(volume, settings, &tenant, error);
    case CALL_REMOVE_APPLICATION:
        return scratch_remove_application(volume, &tenant, error);
    case CALL_MOUNT_OVERLAY:
        return overlay_mount(volume, settings, &overlay, error);
    case CALL_UNMOUNT_OVERLAY:
        return overlay_unmount(volume, &overlay, error);
    case CALL_DISCARD_OVERLAY:
        return overlay_unmount(volume, &overlay, error) && overlay_discard(volume, call->id, error);
    case CALL_MEASURE_OVERLAY:
        return overlay_measure(volume, call->id, &result->value, error);
    default:
        return scratch_detach_all(volume, error) && overlay_discard_all(volume, error);
    }
}

static char *name_subject(unsigned disk, const char *user, const char *application)
{
    return g_strdup_printf("%u/%s/%s", disk, user, application);
}

typedef struct {
    Helper *helper;
    unsigned disk;
    GHashTable *live;
} Sweep;

static void remove_if_stray(const Tenant *tenant, void *data)
{
    const Sweep *sweep = data;
    const Volume *volume = &sweep->helper->estate->volumes[sweep->disk];
    g_autofree char *subject = name_subject(sweep->disk, tenant->user, tenant->application);
    g_autoptr(GError) error = NULL;

    if (g_hash_table_contains(sweep->live, tenant->application))
        return;
    begin_turn(sweep->helper, subject);
    /* One that is mounted was opened after the list was made. */
    if (!scratch_application_is_mounted(volume, tenant) &&
        !scratch_remove_application(volume, tenant, &error))
        g_warning("%s: %s", volume->path, error->message);
    end_turn(sweep->helper, subject);
}

static bool remove_strays(Helper *helper, const Call *call, int list, GError **error)
{
    g_autoptr(GHashTable) live = g_hash_table_new(g_str_hash, g_str_equal);
    size_t size = MIN(call->id, (uint64_t)MAX_LIST_BYTES);
    g_autofree char *text = g_malloc0(size + 1);
    char *rest = text;

    if (size != call->id || !fd_read_at(list, text, size, 0))
        return error_set(error, NODE_ERROR_INVALID, "cannot read the list of applications");
    for (char *name; (name = strsep(&rest, "\n")) != NULL;)
        g_hash_table_add(live, name);
    scratch_visit_applications(&helper->estate->volumes[call->disk], remove_if_stray,
                               &(Sweep){helper, call->disk, live});
    return true;
}

static bool perform(Helper *helper, Call *call, int attachment, Result *result, GError **error)
{
    if (!check_call(helper->estate, call, error))
        return false;
    if (call->kind == CALL_OPEN_FILE)
        return open_file(helper, call, result, error);

    const Volume *volume = &helper->estate->volumes[call->disk];
    if (volume->state != VOLUME_MOUNTED)
        return error_set(error, NODE_ERROR_DISK, "cannot mount %s: %s", volume->path,
                         volume->problem->message);

    if (call->kind == CALL_LIST_REFRESHED)
        return list_refreshed(volume, error);
    if (call->kind == CALL_REMOVE_STRAYS)
        return remove_strays(helper, call, attachment, error);

    /* Measuring changes nothing, and can take long. */
    g_autofree char *subject = names_user(call)
                                   ? name_subject(call->disk, call->user, call->application)
                                   : g_strdup_printf("%u#%" G_GUINT64_FORMAT "%s", call->disk, call->id,
                                                     call->kind == CALL_MEASURE_OVERLAY ? "?" : "");
    begin_turn(helper, subject);
    bool done = work_on_volume(volume, helper->estate->settings, call, result, error);
    end_turn(helper, subject);
    if (!done)
        g_prefix_error(error, "%s: ", volume->path);
    return done;
}

static void *serve_connection(void *data)
{
    g_autofree Job *job = data;
    auto_fd int socket = job->number;
    Call call;

    for (;;) {
        auto_fd int attachment = -1;
        g_autoptr(GError) error = NULL;
        Result result = {.fd = -1};

        if (fd_receive(socket, &call, sizeof call, &attachment, &(size_t){1}) != sizeof call)
            return NULL;
        perform(job->helper, &call, attachment, &result, &error);
        outcome_send(socket, error, result.value, &result.fd, result.fd >= 0);
        fd_clear(&result.fd);
    }
}

/* An operator who replaces a disk detaches our mount with it, or mounts the new disk over it. */
static bool is_displaced(const Volume *volume)
{
    auto_fd int place = open(volume->path, O_PATH | O_CLOEXEC);
    PlaceStatus status;

    if (place < 0)
        return errno == ENOENT || errno == ENOTDIR;
    return place_examine(place, &status) && status.device != volume->mount_device;
}

static void *tend_volume(void *data)
{
    g_autofree Job *job = data;
    const unsigned index = (unsigned)job->number;
    const Volume *volume = &job->helper->estate->volumes[index];

    /* By then a worker has accepted the configuration, and the disk is no longer busy with its start. */
    g_usleep(WATCH_INTERVAL_MS * 1000UL);
    hidden_reclaim(volume);
    overlay_reclaim(volume);
    while (!is_displaced(volume))
        g_usleep(WATCH_INTERVAL_MS * 1000UL);
    fd_send(job->helper->keeper_socket, &index, sizeof index, NULL, 0);
    return NULL;
}

static bool start_thread(Helper *helper, const char *name, GThreadFunc run, int number)
{
    g_autoptr(GError) error = NULL;
    Job *job = g_new(Job, 1);

    *job = (Job){helper, number};
    GThread *thread = g_thread_try_new(name, run, job, &error);
    if (thread == NULL) {
        g_warning("%s", error->message);
        g_free(job);
        return false;
    }
    g_thread_unref(thread);
    return true;
}

void helper_run(const Estate *estate, int worker_socket, int keeper_socket)
{
    Helper helper = {estate, keeper_socket, .busy = g_hash_table_new(g_str_hash, g_str_equal)};

    mallopt(M_ARENA_MAX, 1);
    g_mutex_init(&helper.lock);
    g_cond_init(&helper.turn_ended);
    for (unsigned i = 0; i < estate->n_volumes; i++) {
        if (estate->volumes[i].state == VOLUME_MOUNTED)
            start_thread(&helper, "volume", tend_volume, (int)i);
    }
    for (;;) {
        auto_fd int socket = -1;
        size_t n_fds = 1;
        char byte;

        /* Were we to end with the worker, the keeper might take us for the cause. */
        if (fd_receive(worker_socket, &byte, sizeof byte, &socket, &n_fds) <= 0)
            pause();
        if (n_fds == 1 && start_thread(&helper, "call", serve_connection, socket))
            fd_steal(&socket);
    }
}
