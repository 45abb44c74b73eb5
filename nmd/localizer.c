/* The client of locfs. nmd is the authority on applications and holders, and states them all on every new
 * connection, so a request made without one can simply be dropped. */
#include "common/conf/layout.h"
#include "nmd/core.h"

#define HEALTH_SOURCE "locfs connection"

enum {
    MIN_PAUSE_MS = 5,
    MAX_PAUSE_MS = 200,
};

typedef enum {
    CALL_OTHER,
    CALL_ATTACH,
    CALL_OPEN,
    CALL_CLOSE,
    CALL_ACQUIRE,
} CallKind;

typedef struct {
    uint64_t tag;
    CallKind kind;
    char *id;
    unsigned first_index, n_specs;
} Call;

struct NmLocalizer {
    NmNode *node;
    char *socket_path;
    Channel *channel;
    bool is_attached, has_complained;
    guint connect_source, timeout_source, pause_ms;
    uint64_t next_tag;
    GHashTable *calls; /* by tag */
    GQueue broken;     /* Locfs__Broken, until their holders have been sent SIGKILL */
};

static void call_free(void *data)
{
    Call *call = data;

    g_free(call->id);
    g_free(call);
}

static Call *send_request(NmLocalizer *localizer, Locfs__Request *request, CallKind kind, const char *id)
{
    Call *call = g_new(Call, 1);

    *call = (Call){.tag = ++localizer->next_tag, .kind = kind, .id = g_strdup(id)};
    request->tag = call->tag;
    g_hash_table_insert(localizer->calls, &call->tag, call);
    channel_send(localizer->channel, &request->base);
    return call;
}

#define SEND(localizer, CASE, field, message, kind, id)                                          \
    send_request(localizer,                                                                      \
                 &(Locfs__Request){.base = PROTOBUF_C_MESSAGE_INIT(&locfs__request__descriptor), \
                                   .body_case = LOCFS__REQUEST__BODY_##CASE,                     \
                                   .field = (message)},                                          \
                 kind, id)

void nm_localizer_open(NmApplication *application)
{
    NmLocalizer *localizer = application->node->localizer;
    Locfs__Account owner = account_to_message(application->account);
    Locfs__OpenApplication open = LOCFS__OPEN_APPLICATION__INIT;

    open.id = (char *)application->id;
    open.user = (char *)application->user;
    open.owner = &owner;
    application->priv->is_opening = true;
    if (localizer->channel != NULL)
        application->priv->locfs_tag =
            SEND(localizer, OPEN_APPLICATION, open_application, &open, CALL_OPEN, application->id)->tag;
}

void nm_localizer_close(NmApplication *application)
{
    NmLocalizer *localizer = application->node->localizer;
    Locfs__CloseApplication close = LOCFS__CLOSE_APPLICATION__INIT;

    close.id = (char *)application->id;
    application->priv->is_closing = true;
    if (localizer->channel != NULL && application->priv->is_started)
        SEND(localizer, CLOSE_APPLICATION, close_application, &close, CALL_CLOSE, application->id);
    else
        nm_application_on_closed(application);
}

static bool is_open(const NmApplication *application)
{
    return application->priv->is_started && !application->priv->is_closing;
}

void nm_localizer_set_credentials(NmApplication *application)
{
    NmLocalizer *localizer = application->node->localizer;
    Locfs__SetCredentials set = LOCFS__SET_CREDENTIALS__INIT;

    set.application = (char *)application->id;
    set.credentials = application->record->credentials;
    if (localizer->channel != NULL && is_open(application))
        SEND(localizer, SET_CREDENTIALS, set_credentials, &set, CALL_OTHER, application->id);
}

/* The fetches have consecutive indexes. */
static void acquire_run(NmLocalizer *localizer, const NmContainer *container, NmFetch **fetches,
                        unsigned count)
{
    const Nmd__ApplicationRecord *record = container->application->record;
    g_autofree Locfs__Spec *specs = g_new(Locfs__Spec, count);
    g_autofree Locfs__Spec **list = g_new(Locfs__Spec *, count);
    Locfs__Acquire acquire = LOCFS__ACQUIRE__INIT;

    for (unsigned i = 0; i < count; i++) {
        specs[i] = *fetches[i]->link->spec;
        specs[i].has_held_id = fetches[i]->path != NULL;
        specs[i].held_id = fetches[i]->resource_id;
        list[i] = &specs[i];
    }
    acquire.holder = (char *)container->id;
    acquire.application = record->id;
    acquire.requester = container->start->requester;
    acquire.credentials =
        record->credentials_replaced ? record->credentials : container->start->context->credentials;
    acquire.has_credentials = acquire.credentials.len > 0;
    NM_SET(acquire, first_index, fetches[0]->index);
    acquire.specs = list;
    acquire.n_specs = count;
    Call *call = SEND(localizer, ACQUIRE, acquire, &acquire, CALL_ACQUIRE, container->id);

    call->first_index = acquire.first_index;
    call->n_specs = count;
}

void nm_localizer_acquire(NmContainer *container, unsigned position)
{
    NmLocalizer *localizer = nm_container_get_node(container)->localizer;
    NmFetch **fetches = (NmFetch **)container->fetches->pdata;
    unsigned end = container->fetches->len;

    container->priv->is_holder = container->priv->is_holder || end > 0;
    while (localizer->channel != NULL && position < end) {
        unsigned count = 0;

        while (position + count < end && fetches[position + count]->state != NM_FETCH_FAILED &&
               fetches[position + count]->index == fetches[position]->index + count)
            count++;
        if (count > 0)
            acquire_run(localizer, container, fetches + position, count);
        position += MAX(count, 1);
    }
}

/* It leaves at once, so that whoever hears of the container's end finds its resources free. */
void nm_localizer_release(NmContainer *container)
{
    NmLocalizer *localizer = nm_container_get_node(container)->localizer;
    Locfs__Release release = LOCFS__RELEASE__INIT;

    release.holder = (char *)container->id;
    if (container->priv->is_holder && localizer->channel != NULL) {
        SEND(localizer, RELEASE, release, &release, CALL_OTHER, container->id);
        channel_flush(localizer->channel);
    }
    container->priv->is_holder = false;
}

static bool has_living_holder(const NmNode *node, const Locfs__Broken *broken)
{
    for (size_t i = 0; i < broken->n_holders; i++) {
        const NmContainer *container = nm_node_find_container(node, broken->holders[i]);

        if (container != NULL && container->priv->awaits_sigkill)
            return true;
    }
    return false;
}

void nm_localizer_confirm_kills(NmLocalizer *localizer)
{
    for (GList *link = localizer->broken.head, *next; link != NULL; link = next) {
        Locfs__Killed killed = LOCFS__KILLED__INIT;

        next = link->next;
        if (has_living_holder(localizer->node, link->data))
            continue;
        killed.id = ((const Locfs__Broken *)link->data)->id;
        SEND(localizer, KILLED, killed, &killed, CALL_OTHER, "a broken resource");
        nm_message_free(link->data);
        g_queue_delete_link(&localizer->broken, link);
    }
}

static void on_broken(NmLocalizer *localizer, const Locfs__Broken *broken)
{
    for (size_t i = 0; i < broken->n_holders; i++) {
        NmContainer *container = nm_node_find_container(localizer->node, broken->holders[i]);

        if (container != NULL)
            nm_container_handle(container, NM_EVENT_RESOURCE_LOST, broken->cause);
    }
    g_queue_push_tail(&localizer->broken, proto_copy(&broken->base));
    nm_localizer_confirm_kills(localizer);
}

static void open_all(const NmNode *node)
{
    g_autoptr(GPtrArray) applications = nm_node_list_applications(node);

    for (unsigned i = 0; i < applications->len; i++) {
        if (is_open(applications->pdata[i]))
            nm_localizer_open(applications->pdata[i]);
    }
}

static void on_disks(NmLocalizer *localizer, const Locfs__Disks *disks)
{
    NmNode *node = localizer->node;
    g_auto(GStrv) were_good = nm_dirs_get_good(node->local_dirs);
    bool has_new_disk = false;

    for (size_t i = 0; i < disks->n_disks; i++) {
        const Locfs__Disk *disk = disks->disks[i];

        nm_dirs_set_problem(node->local_dirs, disk->path, disk->problem, disk->full);
        nm_dirs_set_space(node->local_dirs, disk->path, disk->total_bytes, disk->free_bytes);
        if (disk->problem == NULL && !g_strv_contains((const char *const *)were_good, disk->path))
            has_new_disk = true;
    }
    if (has_new_disk)
        open_all(node);
    if (!localizer->is_attached && localizer->has_complained)
        g_message("attached to locfs");
    localizer->is_attached = true;
    localizer->has_complained = false;
    localizer->pause_ms = 0;
    g_clear_handle_id(&localizer->timeout_source, g_source_remove);
    nm_node_set_health_problem(node, HEALTH_SOURCE, NULL);
    nm_node_advance(node);
}

static void fail_acquire(NmContainer *container, const Call *call, char *cause)
{
    Locfs__Failed failed = LOCFS__FAILED__INIT;

    failed.cause = cause;
    for (failed.index = call->first_index; failed.index < call->first_index + call->n_specs; failed.index++)
        nm_fetches_on_failed(container, &failed);
}

static void on_reply(NmLocalizer *localizer, const Call *call, const Locfs__Message *reply)
{
    NmApplication *application = nm_node_find_application(localizer->node, call->id);
    NmContainer *container = nm_node_find_container(localizer->node, call->id);

    if (reply->error != NULL && call->kind == CALL_ATTACH) {
        g_autofree char *failure = g_strconcat("locfs refuses this nmd: ", reply->error, NULL);

        nm_node_shut_down(localizer->node, failure);
    } else if (reply->error != NULL) {
        g_warning("%s: %s", call->id, reply->error);
    }
    if (call->kind == CALL_OPEN && application != NULL && application->priv->locfs_tag == call->tag)
        nm_application_on_opened(application, reply->local_dirs, reply->n_local_dirs, reply->error);
    else if (call->kind == CALL_CLOSE && application != NULL)
        nm_application_on_closed(application);
    else if (call->kind == CALL_ACQUIRE && container != NULL && reply->error != NULL)
        fail_acquire(container, call, reply->error);
}

static void on_event(NmLocalizer *localizer, const Locfs__Message *message)
{
    NmContainer *container = NULL;

    switch (message->event_case) {
    case LOCFS__MESSAGE__EVENT_LOCALIZED:
        container = nm_node_find_container(localizer->node, message->localized->holder);
        if (container != NULL)
            nm_fetches_on_localized(container, message->localized);
        break;
    case LOCFS__MESSAGE__EVENT_FAILED:
        container = nm_node_find_container(localizer->node, message->failed->holder);
        if (container != NULL)
            nm_fetches_on_failed(container, message->failed);
        break;
    case LOCFS__MESSAGE__EVENT_WAITED:
        for (size_t i = 0; i < message->waited->n_holders; i++) {
            container = nm_node_find_container(localizer->node, message->waited->holders[i]);
            if (container != NULL)
                nm_fetches_on_waited(container, message->waited);
        }
        break;
    case LOCFS__MESSAGE__EVENT_BROKEN:
        on_broken(localizer, message->broken);
        break;
    case LOCFS__MESSAGE__EVENT_DISKS:
        on_disks(localizer, message->disks);
        break;
    default:
        break;
    }
}

static void on_message(Channel *, const void *body, void *data)
{
    const Locfs__Message *message = body;
    NmLocalizer *localizer = data;
    const Call *call = message->has_tag ? g_hash_table_lookup(localizer->calls, &message->tag) : NULL;

    if (call != NULL && !message->more) {
        on_reply(localizer, call, message);
        g_hash_table_remove(localizer->calls, &message->tag);
    }
    on_event(localizer, message);
}

static gboolean connect_to_locfs(void *data);

/* The listener outlives a worker, so the first attempt needs no pause. */
static void connect_later(NmLocalizer *localizer, const GError *why)
{
    if (!localizer->has_complained)
        g_message("waiting for locfs: %s", why->message);
    localizer->has_complained = true;
    localizer->connect_source = g_timeout_add(localizer->pause_ms, connect_to_locfs, localizer);
    localizer->pause_ms = CLAMP(localizer->pause_ms * 2, MIN_PAUSE_MS, MAX_PAUSE_MS);
}

static void disconnect(NmLocalizer *localizer)
{
    localizer->is_attached = false;
    g_clear_pointer(&localizer->channel, channel_free);
    g_hash_table_remove_all(localizer->calls);
    g_queue_clear_full(&localizer->broken, nm_message_free);
}

/* A healthy node would go on being given containers, and none of them could start. */
static gboolean on_timeout(void *data)
{
    NmLocalizer *localizer = data;
    g_autofree char *problem = g_strdup_printf("locfs has not answered for %" G_GINT64_FORMAT " ms",
                                               localizer->node->settings.locfs_timeout_ms);

    localizer->timeout_source = 0;
    g_warning("%s, so the node is unhealthy", problem);
    nm_node_set_health_problem(localizer->node, HEALTH_SOURCE, problem);
    return G_SOURCE_REMOVE;
}

static void on_close(Channel *, const GError *why, void *data)
{
    NmLocalizer *localizer = data;
    g_autoptr(GPtrArray) applications = nm_node_list_applications(localizer->node);

    if (localizer->is_attached)
        localizer->timeout_source =
            g_timeout_add((guint)localizer->node->settings.locfs_timeout_ms, on_timeout, localizer);
    disconnect(localizer);
    /* The next Synced closes these. */
    for (unsigned i = 0; i < applications->len; i++) {
        if (((NmApplication *)applications->pdata[i])->priv->is_closing)
            nm_application_on_closed(applications->pdata[i]);
    }
    connect_later(localizer, why);
}

static gboolean connect_to_locfs(void *data)
{
    static const ChannelHandlers handlers = {&locfs__message__descriptor, on_message, on_close};
    NmLocalizer *localizer = data;
    g_autoptr(GError) error = NULL;
    int fd = channel_connect(localizer->socket_path, &error);

    localizer->connect_source = 0;
    if (fd < 0) {
        connect_later(localizer, error);
        return G_SOURCE_REMOVE;
    }
    g_autoptr(GPtrArray) containers = nm_node_list_containers(localizer->node);
    Locfs__Attach attach = LOCFS__ATTACH__INIT;
    Locfs__Synced synced = LOCFS__SYNCED__INIT;

    localizer->channel = channel_new(fd, &handlers, localizer);
    SEND(localizer, ATTACH, attach, &attach, CALL_ATTACH, "attaching");
    open_all(localizer->node);
    for (unsigned i = 0; i < containers->len; i++) {
        if (((NmContainer *)containers->pdata[i])->priv->is_holder)
            nm_localizer_acquire(containers->pdata[i], 0);
    }
    SEND(localizer, SYNCED, synced, &synced, CALL_OTHER, "attaching");
    return G_SOURCE_REMOVE;
}

NmLocalizer *nm_localizer_new(NmNode *node)
{
    NmLocalizer *localizer = g_new0(NmLocalizer, 1);

    localizer->node = node;
    localizer->socket_path = layout_get_socket(node->conf, "locfs");
    localizer->calls = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, call_free);
    /* Recovered containers that ended meanwhile are settled first, and so are not named as holders. */
    localizer->connect_source = g_idle_add_full(G_PRIORITY_DEFAULT + 1, connect_to_locfs, localizer, NULL);
    return localizer;
}

void nm_localizer_free(NmLocalizer *localizer)
{
    disconnect(localizer);
    g_clear_handle_id(&localizer->connect_source, g_source_remove);
    g_clear_handle_id(&localizer->timeout_source, g_source_remove);
    g_hash_table_unref(localizer->calls);
    g_free(localizer->socket_path);
    g_free(localizer);
}

bool nm_localizer_is_attached(const NmLocalizer *localizer)
{
    return localizer->is_attached;
}
