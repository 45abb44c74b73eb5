#include "locfs/control/control.h"
#include "common/error.h"
#include "common/fd.h"
#include "locfs/control/manage.h"
#include "locfs/control/report.h"

enum {
    /* For a user who is no administrator: connections, and on each the unanswered requests and the size of
     * all that it has acquired. */
    MAX_CONNECTIONS = 64,
    MAX_CALLS = 16,
    MAX_ACQUIRED_MB = 8,
    /* Each event repeats it. */
    MAX_HOLDER_BYTES = 255,
};

typedef struct {
    Worker *worker;
    GHashTable *connections; /* uid -> count */
} Control;

typedef struct {
    Peer peer; /* first, so that a connection is a Peer */
    Control *control;
    int fd; /* until the channel has it */
    size_t acquired_bytes;
} Connection;

static Holders *get_holders(const Call *call)
{
    return call->peer->worker->holders;
}

static void attach(Call *call, const Locfs__Request *)
{
    Holders *holders = get_holders(call);

    holders_attach(holders, call->peer->channel);
    grant_guard_connection(call->peer->worker->grant, ((Connection *)call->peer)->fd);
    call_finish(call, NULL);
    holders_report_disks(holders);
}

static void forget_losses(void *grant)
{
    grant_forget_losses(grant);
}

static void note_synced(Call *call, const Locfs__Request *)
{
    Worker *worker = call->peer->worker;

    holders_sync(worker->holders);
    scopes_remove_strays(worker->scopes);
    pool_submit(worker->pool, "keeper", 1, PRIORITY_BACKGROUND, forget_losses, NULL, worker->grant);
    call_finish(call, NULL);
}

typedef struct {
    Call *call;
    Scope *application;
} Opening;

static void on_opened(void *data, const GError *error)
{
    g_autofree Opening *opening = data;
    g_autoptr(Scope) application = opening->application;
    g_autoptr(GPtrArray) dirs = g_ptr_array_new();
    Disks *disks = application->worker->disks;
    Locfs__Message message = LOCFS__MESSAGE__INIT;

    for (unsigned i = 0; i < disks_get_count(disks); i++) {
        const Disk *disk = disks_get(disks, i);

        if (disk_is_readable(disk) && scope_is_mounted(application, disk))
            g_ptr_array_add(dirs, (char *)disk->path);
    }
    message.local_dirs = (char **)dirs->pdata;
    message.n_local_dirs = dirs->len;
    message.error = dirs->len == 0 && error != NULL ? error->message : NULL;
    call_reply(opening->call, &message);
}

static void open_application(Call *call, const Locfs__Request *request)
{
    const Locfs__OpenApplication *open = request->open_application;
    g_autoptr(Account) owner = account_from_message(open->owner);
    g_autoptr(GError) error = NULL;
    Scope *application =
        scopes_get_application(call->peer->worker->scopes, open->id, open->user, owner, &error);

    if (application == NULL) {
        call_finish(call, error);
        return;
    }
    Opening *opening = g_new(Opening, 1);

    *opening = (Opening){call, scope_ref(application)};
    application->confirmed = true;
    scope_mount_everywhere(application, on_opened, opening);
}

static void close_application(Call *call, const Locfs__Request *request)
{
    Scope *application = scopes_find_application(call->peer->worker->scopes, request->close_application->id);

    if (application == NULL) {
        call_finish(call, NULL);
        return;
    }
    holders_release_application(get_holders(call), application);
    scope_close(application, call_finish, call);
}

static bool is_nmd(const Peer *peer)
{
    return peer->channel == holders_get_nmd(peer->worker->holders);
}

static void acquire(Call *call, const Locfs__Request *request)
{
    g_autoptr(GError) error = NULL;

    if (request->acquire->application == NULL) {
        manage_fetch(call, request);
        return;
    }
    if (is_nmd(call->peer))
        holders_acquire(get_holders(call), request->acquire, &error);
    else
        error_format(&error, NODE_ERROR_DENIED, "only nmd may acquire for an application");
    call_finish(call, error);
}

static void release(Call *call, const Locfs__Request *request)
{
    if (!g_hash_table_remove(call->peer->holders, request->release->holder) && is_nmd(call->peer))
        holders_release(get_holders(call), request->release->holder);
    call_finish(call, NULL);
}

static void set_credentials(Call *call, const Locfs__Request *request)
{
    holders_set_credentials(get_holders(call), request->set_credentials);
    call_finish(call, NULL);
}

static void note_killed(Call *call, const Locfs__Request *request)
{
    holders_note_killed(get_holders(call), request->killed->id);
    call_finish(call, NULL);
}

/* The keeper's SIGTERM follows at once, so the reply must leave before the loop turns. */
static void ask_keeper(Call *call, bool (*ask)(Grant *grant, GError **error))
{
    g_autoptr(GError) error = NULL;
    Channel *channel = call->peer->channel;

    ask(call->peer->worker->grant, &error);
    call_finish(call, error);
    channel_flush(channel);
}

static void upgrade(Call *call, const Locfs__Request *)
{
    ask_keeper(call, grant_request_upgrade);
}

static void shut_down(Call *call, const Locfs__Request *)
{
    Tracker *tracker = call->peer->worker->tracker;
    g_autoptr(GArray) held = tracker_list_held(tracker);
    g_autoptr(GError) error = NULL;

    if (held->len == 0) {
        ask_keeper(call, grant_request_shutdown);
        return;
    }
    const TrackerResource *resource = tracker_find(tracker, g_array_index(held, uint64_t, 0));

    error_format(&error, NODE_ERROR_IN_USE, "%s is in use by %s", resource->key->url,
                 holder_get_id(claim_of_link(resource->holds.head)->holder));
    call_finish(call, error);
}

typedef enum {
    FOR_ANYONE,
    FOR_ADMINISTRATORS,
    FOR_NMD,
} Audience;

static const struct {
    Audience audience;
    void (*handle)(Call *call, const Locfs__Request *request);
} handlers[] = {
    [LOCFS__REQUEST__BODY_ATTACH] = {FOR_ADMINISTRATORS, attach},
    [LOCFS__REQUEST__BODY_SYNCED] = {FOR_NMD, note_synced},
    [LOCFS__REQUEST__BODY_OPEN_APPLICATION] = {FOR_NMD, open_application},
    [LOCFS__REQUEST__BODY_CLOSE_APPLICATION] = {FOR_NMD, close_application},
    [LOCFS__REQUEST__BODY_ACQUIRE] = {FOR_ANYONE, acquire},
    [LOCFS__REQUEST__BODY_RELEASE] = {FOR_ANYONE, release},
    [LOCFS__REQUEST__BODY_SET_CREDENTIALS] = {FOR_NMD, set_credentials},
    [LOCFS__REQUEST__BODY_KILLED] = {FOR_NMD, note_killed},
    [LOCFS__REQUEST__BODY_LIST] = {FOR_ANYONE, report_list},
    [LOCFS__REQUEST__BODY_EVICT] = {FOR_ANYONE, manage_evict},
    [LOCFS__REQUEST__BODY_PIN] = {FOR_ANYONE, manage_pin},
    [LOCFS__REQUEST__BODY_GET_STATUS] = {FOR_ANYONE, report_status},
    [LOCFS__REQUEST__BODY_VERIFY] = {FOR_ANYONE, manage_verify},
    [LOCFS__REQUEST__BODY_UPGRADE] = {FOR_ADMINISTRATORS, upgrade},
    [LOCFS__REQUEST__BODY_SHUTDOWN] = {FOR_ADMINISTRATORS, shut_down},
};

static bool authorize(const Peer *peer, unsigned kind, GError **error)
{
    if (kind >= G_N_ELEMENTS(handlers) || handlers[kind].handle == NULL)
        return error_set(error, NODE_ERROR_UNSUPPORTED, "locfs " VERSION " does not know this request");
    if (handlers[kind].audience != FOR_ANYONE && peer->account != NULL)
        return error_set(error, NODE_ERROR_DENIED, "permission denied (run as the user that started locfs)");
    return handlers[kind].audience != FOR_NMD || is_nmd(peer) ||
           error_set(error, NODE_ERROR_DENIED, "only the attached nmd may ask this");
}

static bool admit(Connection *connection, const Locfs__Request *request, GError **error)
{
    if (request->body_case == LOCFS__REQUEST__BODY_ACQUIRE) {
        if (strlen(request->acquire->holder) > MAX_HOLDER_BYTES)
            return error_set(error, NODE_ERROR_LIMIT, "a holder's name is limited to %d bytes",
                             MAX_HOLDER_BYTES);
        connection->acquired_bytes += protobuf_c_message_get_packed_size(&request->base);
    }
    if (connection->peer.account == NULL)
        return true;
    if (connection->acquired_bytes > MAX_ACQUIRED_MB << 20)
        return error_set(error, NODE_ERROR_LIMIT, "a connection is limited to %d MB of requests to fetch",
                         MAX_ACQUIRED_MB);
    return connection->peer.n_calls <= MAX_CALLS ||
           error_set(error, NODE_ERROR_LIMIT, "a connection is limited to %d unanswered requests", MAX_CALLS);
}

static void on_request(Channel *, const void *message, void *peer)
{
    const Locfs__Request *request = message;
    Call *call = call_new(peer, request->tag);
    g_autoptr(GError) error = NULL;

    if (authorize(peer, request->body_case, &error) && admit(peer, request, &error))
        handlers[request->body_case].handle(call, request);
    else
        call_finish(call, error);
}

static unsigned count_connection(Control *control, uid_t uid, int change)
{
    int count = GPOINTER_TO_INT(g_hash_table_lookup(control->connections, GUINT_TO_POINTER(uid))) + change;

    g_hash_table_insert(control->connections, GUINT_TO_POINTER(uid), GINT_TO_POINTER(count));
    return (unsigned)count;
}

static void on_close(Channel *, const GError *why, void *data)
{
    Connection *connection = data;

    if (!error_is(why, NODE_ERROR_UNAVAILABLE))
        g_message("dropped the connection of process %d: %s", connection->peer.credentials.pid, why->message);
    count_connection(connection->control, connection->peer.credentials.uid, -1);
    peer_close(&connection->peer);
    peer_unref(&connection->peer);
}

static void look_up_peer(void *data)
{
    Peer *peer = data;

    peer->account = account_from_uid(peer->credentials.uid, peer->credentials.gid);
}

static void start_serving(void *data)
{
    static const ChannelHandlers channel_handlers = {&locfs__request__descriptor, on_request, on_close};
    Connection *connection = data;

    connection->peer.channel = channel_new(connection->fd, &channel_handlers, connection);
}

static void on_accepted(int accepted, void *data)
{
    Control *control = data;
    auto_fd int fd = accepted;
    struct ucred credentials;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &(socklen_t){sizeof credentials}) != 0)
        return;
    bool is_admin = credentials.uid == 0 || credentials.uid == grant_get_admin_uid(control->worker->grant);

    if (!is_admin && count_connection(control, credentials.uid, 0) >= MAX_CONNECTIONS)
        return;
    Connection *connection = g_rc_box_new(Connection);

    *connection = (Connection){
        {.worker = control->worker,
         .credentials = credentials,
         .holders = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)holder_release)},
        control,
        fd_steal(&fd)};
    count_connection(control, credentials.uid, 1);
    if (is_admin)
        start_serving(connection);
    else
        pool_submit(control->worker->pool, "accounts", 4, PRIORITY_BLOCKED, look_up_peer, start_serving,
                    connection);
}

void control_start(Worker *worker)
{
    Control *control = g_new(Control, 1);

    *control = (Control){worker, g_hash_table_new(NULL, NULL)};
    channel_serve(grant_get_listener(worker->grant), on_accepted, control);
}
