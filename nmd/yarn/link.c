#include "nmd/yarn/link.h"
#include "common/error.h"
#include "nmd/yarn/settings.h"
#include "proto/ipc/client.h"

enum {
    DEFAULT_INTERVAL_MS = 1000,
    /* Between two heartbeats, however much news there is. */
    MIN_GAP_MS = 20,
    FIRST_RETRY_MS = 100,
};

typedef enum {
    LINK_OUTSIDE,
    LINK_KILLING, /* before registering again with a ResourceManager that cannot take containers over */
    LINK_REGISTERING,
    LINK_REGISTERED,
    LINK_SENDING_LAST_NEWS,
    LINK_UNREGISTERING,
} LinkState;

typedef struct {
    const char *name;
    const ProtobufCMessageDescriptor *response_type;
    void (*on_response)(NmLink *link, const void *response);
} Method;

/* While it is in flight it belongs to the pool's thread. */
typedef struct {
    const Method *method;
    Arena *arena;
    const ProtobufCMessage *request;
    ProtobufCMessage *response;
    GError *error;
} Call;

struct NmLink {
    NmMember *member;
    NmExchange *exchange;
    void (*on_registered)(void *data);
    void *data;
    RpcClient *client;
    char *addresses;
    Pool *pool;
    Cancel *cancel;
    int64_t max_wait_ms, max_retry_ms;

    LinkState state;
    Call call;
    bool in_flight, hurried, leaving;
    guint timer;
    int64_t interval_ms, last_answer_us;
    int64_t retry_ms, failing_since_us; /* both 0 unless the last call failed */
};

static gboolean call_next(void *data);

static void schedule(NmLink *link, int64_t delay_ms)
{
    g_clear_handle_id(&link->timer, g_source_remove);
    link->timer = g_timeout_add((guint)CLAMP(delay_ms, 0, G_MAXINT), call_next, link);
}

static void clear_call(Call *call)
{
    g_clear_pointer(&call->arena, arena_free);
    if (call->response != NULL)
        protobuf_c_message_free_unpacked(call->response, NULL);
    g_clear_error(&call->error);
    *call = (Call){};
}

static void set_state(NmLink *link, LinkState state)
{
    NmIdentity *identity = nm_node_get_identity(link->member->node);

    link->state = state;
    g_free(identity->resource_manager);
    identity->resource_manager = state == LINK_REGISTERED ? g_strdup(link->addresses) : NULL;
}

static void give_up(NmLink *link, const char *failure)
{
    set_state(link, LINK_OUTSIDE);
    if (!link->leaving)
        nm_node_shut_down(link->member->node, failure);
}

static const char *or_no_reason(const char *diagnostics)
{
    return diagnostics != NULL ? diagnostics : "no reason given";
}

static void on_registration(NmLink *link, const void *message)
{
    const Yarn__RegisterNodeManagerResponse *response = message;
    g_autoptr(GError) error = NULL;

    if (response->node_action == YARN__NODE_ACTION__SHUTDOWN)
        error_format(&error, NODE_ERROR_DENIED, "the ResourceManager refuses this node: %s",
                     or_no_reason(response->diagnostics_message));
    if (error != NULL ||
        !nm_settings_check_version(nm_node_get_conf(link->member->node), response->rm_version, &error)) {
        give_up(link, error->message);
        return;
    }
    nm_exchange_apply_registration(link->exchange, response);
    set_state(link, LINK_REGISTERED);
    link->hurried = true;
    link->on_registered(link->data);
    g_message("registered with ResourceManager as %s:%d", link->member->id.host, link->member->id.port);
}

static void resync(NmLink *link)
{
    const Conf *conf = nm_node_get_conf(link->member->node);
    bool keep = conf_get_bool(conf, "yarn.resourcemanager.work-preserving-recovery.enabled", true);

    nm_keys_set_rm_identifier(link->member->keys, NM_NO_RESOURCE_MANAGER);
    set_state(link, keep ? LINK_REGISTERING : LINK_KILLING);
    link->hurried = true;
}

static void on_heartbeat(NmLink *link, const void *message)
{
    const Yarn__NodeHeartbeatResponse *response = message;

    if (response->node_action == YARN__NODE_ACTION__SHUTDOWN) {
        g_message("the ResourceManager tells this node to shut down: %s",
                  or_no_reason(response->diagnostics_message));
        give_up(link, NULL);
    } else if (response->node_action == YARN__NODE_ACTION__RESYNC) {
        g_message("the ResourceManager asks for a resync: %s", or_no_reason(response->diagnostics_message));
        resync(link);
    } else {
        link->interval_ms =
            response->next_heart_beat_interval > 0 ? response->next_heart_beat_interval : DEFAULT_INTERVAL_MS;
        nm_exchange_apply_heartbeat(link->exchange, response);
    }
}

static void on_unregistration(NmLink *, const void *)
{
    g_message("unregistered from the ResourceManager");
}

static const Method registration = {"registerNodeManager", &yarn__register_node_manager_response__descriptor,
                                    on_registration};
static const Method heartbeat = {"nodeHeartbeat", &yarn__node_heartbeat_response__descriptor, on_heartbeat};
static const Method unregistration = {"unRegisterNodeManager", &yarn__commit_response__descriptor,
                                      on_unregistration};

static void retry_later(NmLink *link, const GError *error)
{
    int64_t now_us = g_get_monotonic_time();

    if (link->failing_since_us == 0)
        link->failing_since_us = now_us;
    if (link->max_wait_ms >= 0 && (now_us - link->failing_since_us) / 1000 > link->max_wait_ms) {
        g_autofree char *failure =
            g_strdup_printf("giving up on the ResourceManager at %s: %s", link->addresses, error->message);

        give_up(link, failure);
        return;
    }
    if (link->retry_ms == 0 || link->retry_ms >= link->max_retry_ms)
        g_warning("%s at %s failed, and will be tried again: %s", link->call.method->name, link->addresses,
                  error->message);
    link->retry_ms = MIN(MAX(2 * link->retry_ms, FIRST_RETRY_MS), link->max_retry_ms);
    /* All nodes lose their ResourceManager at the same moment. They should not come back so. */
    schedule(link, (int64_t)((double)link->retry_ms * g_random_double_range(0.5, 1)));
}

/* Goes one step further on the way out, whatever became of the last call. */
static void keep_leaving(NmLink *link)
{
    if (link->state == LINK_REGISTERED) {
        set_state(link, LINK_SENDING_LAST_NEWS);
    } else if (link->state == LINK_SENDING_LAST_NEWS) {
        set_state(link, LINK_UNREGISTERING);
    } else {
        set_state(link, LINK_OUTSIDE);
        nm_node_release(link->member->node);
        return;
    }
    schedule(link, 0);
}

static void on_call_done(void *data)
{
    NmLink *link = data;
    Call *call = &link->call;

    link->in_flight = false;
    if (call->error != NULL && !link->leaving) {
        retry_later(link, call->error);
        g_clear_error(&call->error);
        if (call->method != &heartbeat)
            clear_call(call);
        return;
    }

    bool was_leaving = link->leaving;
    link->hurried |= link->retry_ms > 0;
    link->retry_ms = link->failing_since_us = 0;
    link->last_answer_us = g_get_monotonic_time();
    if (call->error != NULL)
        g_warning("%s failed: %s", call->method->name, call->error->message);
    else
        call->method->on_response(link, call->response);
    clear_call(call);
    if (was_leaving)
        keep_leaving(link);
    else if (link->state != LINK_OUTSIDE)
        schedule(link, link->hurried ? MIN_GAP_MS : link->interval_ms);
}

static void make_call(void *data)
{
    NmLink *link = data;
    Call *call = &link->call;
    Caller caller = {.user = nm_node_get_account(link->member->node)->name, .is_node = true};

    call->response = rpc_client_call(link->client, &caller, call->method->name, call->request,
                                     call->method->response_type, link->cancel, NULL, &call->error);
}

static void prepare_call(NmLink *link)
{
    Call *call = &link->call;

    link->hurried = false;
    call->arena = arena_new();
    if (link->state == LINK_REGISTERING) {
        call->method = &registration;
        call->request = &nm_exchange_make_registration(link->exchange, call->arena)->base;
    } else if (link->state == LINK_UNREGISTERING) {
        Yarn__UnRegisterNodeManagerRequest *request =
            arena_new_message(call->arena, &yarn__un_register_node_manager_request__descriptor);

        request->node_id = &link->member->id;
        call->method = &unregistration;
        call->request = &request->base;
    } else {
        call->method = &heartbeat;
        call->request = &nm_exchange_make_heartbeat(link->exchange, call->arena)->base;
    }
}

/* True once all have ended. */
static bool kill_containers(const NmLink *link)
{
    g_autoptr(GPtrArray) containers = nm_node_list_containers(link->member->node);
    bool all_done = true;

    for (unsigned i = 0; i < containers->len; i++) {
        NmContainer *container = containers->pdata[i];

        if (!container->application->standalone && container->state != NM_STATE_DONE) {
            nm_container_stop(container, NM_EXIT_KILLED_BY_RESOURCEMANAGER,
                              "Container Killed by ResourceManager");
            all_done = false;
        }
    }
    return all_done;
}

static gboolean call_next(void *data)
{
    NmLink *link = data;

    link->timer = 0;
    /* A heartbeat now would offer the room that the node's dying containers leave. */
    if (nm_node_get_phase(link->member->node) == NM_PHASE_STOPPING && !link->leaving)
        return G_SOURCE_REMOVE;
    if (link->state == LINK_KILLING) {
        if (!kill_containers(link)) {
            schedule(link, link->interval_ms);
            return G_SOURCE_REMOVE;
        }
        set_state(link, LINK_REGISTERING);
    }
    if (link->call.request == NULL)
        prepare_call(link);
    link->in_flight = true;
    pool_submit(link->pool, "link", 1, 0, make_call, on_call_done, link);
    return G_SOURCE_REMOVE;
}

/* The node's own key overrides the one for all of the ResourceManager's clients. */
static bool read_patience(const Conf *conf, const char *name, int64_t min, int64_t *value_ms, GError **error)
{
    g_autofree char *common_key = g_strconcat("yarn.resourcemanager.connect.", name, NULL);
    g_autofree char *own_key = g_strconcat("yarn.nodemanager.resourcemanager.connect.", name, NULL);

    return conf_get_int(conf, common_key, min, INT64_MAX, value_ms, error) &&
           conf_get_int(conf, own_key, min, INT64_MAX, value_ms, error);
}

static bool set_up(NmLink *link, const Conf *conf, Security *security, GError **error)
{
    g_auto(GStrv) trackers = nm_settings_get_trackers(conf, error);

    if (trackers == NULL || !read_patience(conf, "max-wait.ms", -1, &link->max_wait_ms, error) ||
        !read_patience(conf, "retry-interval.ms", 0, &link->max_retry_ms, error))
        return false;
    link->max_retry_ms = CLAMP(link->max_retry_ms, FIRST_RETRY_MS, G_MAXINT);
    /* The supervisor would only start nmd again, so it may as well stay and keep its containers. */
    if (conf_get_bool(conf, "yarn.nodemanager.recovery.enabled", false) &&
        conf_get_bool(conf, "yarn.nodemanager.recovery.supervised", false))
        link->max_wait_ms = -1;

    RpcService service = {.protocol = "org.apache.hadoop.yarn.server.api.ResourceTrackerPB",
                          .addresses = (const char *const *)trackers,
                          .principal_key = "yarn.resourcemanager.principal"};
    link->addresses = g_strjoinv(",", trackers);
    link->client = rpc_client_new(conf, security, &service, error);
    return link->client != NULL;
}

bool nm_link_check(const Conf *conf, Security *security, GError **error)
{
    NmLink link = {};
    bool is_good = set_up(&link, conf, security, error);

    rpc_client_free(link.client);
    g_free(link.addresses);
    return is_good;
}

NmLink *nm_link_new(NmMember *member, NmExchange *exchange, void (*on_registered)(void *data), void *data,
                    GError **error)
{
    NmLink *link = g_new(NmLink, 1);

    *link = (NmLink){.member = member,
                     .exchange = exchange,
                     .on_registered = on_registered,
                     .data = data,
                     .pool = pool_new(1),
                     .cancel = cancel_new(),
                     .max_wait_ms = 900000,
                     .max_retry_ms = 30000,
                     .interval_ms = DEFAULT_INTERVAL_MS};
    if (!set_up(link, nm_node_get_conf(member->node), nm_node_get_security(member->node), error))
        g_clear_pointer(&link, nm_link_free);
    return link;
}

void nm_link_free(NmLink *link)
{
    cancel_trigger(link->cancel);
    pool_free(link->pool);
    cancel_unref(link->cancel);
    g_clear_handle_id(&link->timer, g_source_remove);
    clear_call(&link->call);
    g_clear_pointer(&link->client, rpc_client_free);
    g_free(link->addresses);
    g_free(link);
}

void nm_link_join(NmLink *link)
{
    set_state(link, LINK_REGISTERING);
    schedule(link, 0);
}

void nm_link_hurry(NmLink *link)
{
    link->hurried = true;
    if (link->timer != 0 && link->retry_ms == 0)
        schedule(link, MIN_GAP_MS - (g_get_monotonic_time() - link->last_answer_us) / 1000);
}

void nm_link_leave(NmLink *link)
{
    g_clear_handle_id(&link->timer, g_source_remove);
    if (link->state == LINK_OUTSIDE)
        return;
    link->leaving = true;
    nm_node_hold(link->member->node);
    if (!link->in_flight)
        keep_leaving(link);
}
