#include "nmd/yarn/methods.h"
#include "nmd/web/audit.h"
#include "nmd/yarn/convert.h"
#include "nmd/yarn/ids.h"
#include "nmd/yarn/status.h"
#include "nmd/yarn/tokens.h"

/* Hadoop's own clients name one container in a call. */
enum {
    MAX_CONTAINERS_PER_CALL = 4096
};

/* One call being served. It owns the arena, in which it lives together with its response. */
typedef struct {
    NmMember *member;
    const Conf *conf;
    RpcCall *call;
    Arena *arena;
    const Yarn__NMTokenIdentifier *caller;
    const ProtobufCMessage *response;
    /* For calls that name several containers. */
    Yarn__ContainerId **succeeded;
    Yarn__ContainerExceptionMap **failed;
    size_t n_succeeded, n_failed;
} Request;

static void fail(Request *request, const GError *error)
{
    rpc_call_fail(request->call, nm_exception_get_class(error), error->message);
    arena_free(request->arena);
}

static void reply(Request *request, const ProtobufCMessage *response)
{
    rpc_call_reply(request->call, response);
    arena_free(request->arena);
}

static void on_stored(const GError *error, void *data)
{
    Request *request = data;

    if (error != NULL)
        fail(request, error);
    else
        reply(request, request->response);
}

/* `response` must be in the arena, with all that it points to. */
static void reply_once_stored(Request *request, const ProtobufCMessage *response)
{
    request->response = response;
    nm_store_flush(nm_node_get_store(request->member->node), on_stored, request);
}

static bool can_serve(const NmNode *node, size_t n_containers, GError **error)
{
    /* A start that failed now would count against its job, although the next nmd can take it. */
    if (n_containers > 0 && nm_node_get_phase(node) == NM_PHASE_STOPPING && nm_node_leaves_containers(node))
        return nm_exception_set(error, NM_EXCEPTION_NOT_YET_READY, "the NodeManager is restarting");
    return n_containers <= MAX_CONTAINERS_PER_CALL ||
           error_set(error, NODE_ERROR_LIMIT, "a call may name at most %d containers",
                     MAX_CONTAINERS_PER_CALL);
}

/* For a list of containers that cannot be served, fails the call and returns NULL. */
static Request *begin(const NmMethods *methods, RpcCall *call, size_t n_containers)
{
    g_autoptr(GError) error = NULL;
    Arena *arena = arena_new();
    Request *request = arena_keep(arena, g_new0(Request, 1));

    request->member = methods->member;
    request->conf = nm_node_get_conf(methods->member->node);
    request->call = call;
    request->arena = arena;
    request->caller =
        arena_unpack(arena, &yarn__nmtoken_identifier__descriptor, rpc_call_get_identifier(call));
    if (!can_serve(methods->member->node, n_containers, &error)) {
        fail(request, error);
        return NULL;
    }
    request->succeeded = arena_new_array(arena, n_containers);
    request->failed = arena_new_array(arena, n_containers);
    return request;
}

/* Records what became of one container. A NULL error is success. */
static void add_outcome(Request *request, const Yarn__ContainerId *id, const GError *error)
{
    Yarn__ContainerId *copy = arena_copy(request->arena, &id->base);

    if (error == NULL) {
        request->succeeded[request->n_succeeded++] = copy;
        return;
    }
    Yarn__ContainerExceptionMap *entry =
        arena_new_message(request->arena, &yarn__container_exception_map__descriptor);
    entry->container_id = copy;
    entry->exception = arena_new_message(request->arena, &yarn__serialized_exception__descriptor);
    entry->exception->class_name = (char *)nm_exception_get_class(error);
    entry->exception->message = arena_keep(request->arena, g_strdup(error->message));
    entry->exception->trace = "";
    request->failed[request->n_failed++] = entry;
}

static void reply_with_outcomes(Request *request)
{
    Yarn__StopContainersResponse *response =
        arena_new_message(request->arena, &yarn__stop_containers_response__descriptor);

    response->succeeded_requests = request->succeeded;
    response->n_succeeded_requests = request->n_succeeded;
    response->failed_requests = request->failed;
    response->n_failed_requests = request->n_failed;
    reply_once_stored(request, &response->base);
}

/* For calls about one container, whose response has no fields. */
static void conclude(Request *request, const GError *error)
{
    if (error != NULL)
        fail(request, error);
    else
        reply_once_stored(request, arena_new_message(request->arena, &yarn__commit_response__descriptor));
}

static void audit(const Request *request, const char *operation, const Yarn__ContainerId *id,
                  const GError *error)
{
    g_autofree char *caller = nm_attempt_id_format(request->caller->app_attempt_id);
    g_autofree char *application = nm_application_id_format(id->app_attempt_id->application_id);
    g_autofree char *container = nm_container_id_format(id);

    nm_audit(caller, rpc_call_get_address(request->call), operation, "ContainerManageImpl",
             error != NULL ? error->message : NULL, application, container);
}

static bool is_own(const Request *request, const Yarn__ContainerId *id)
{
    return nm_application_id_equal(request->caller->app_attempt_id->application_id,
                                   id->app_attempt_id->application_id);
}

static bool check_own(const Request *request, const Yarn__ContainerId *id, const char *action, GError **error)
{
    if (is_own(request, id))
        return true;

    g_autofree char *caller = nm_attempt_id_format(request->caller->app_attempt_id);
    g_autofree char *container = nm_container_id_format(id);
    return error_set(error, NODE_ERROR_DENIED, "%s attempted to %s non-application container : %s", caller,
                     action, container);
}

static NmContainer *find_own(const Request *request, const Yarn__ContainerId *id, const char *action,
                             GError **error)
{
    return check_own(request, id, action, error) ? nm_member_find_container(request->member, id, error)
                                                 : NULL;
}

static bool check_token(const Request *request, const Rpc__Token *token,
                        const Yarn__ContainerTokenIdentifier *grant, NmTokenUse use, GError **error)
{
    const NmMember *member = request->member;

    return nm_token_verify(member->keys, &member->id, token, grant, error) &&
           nm_token_authorize(member->keys, request->caller, grant, use, g_get_real_time() / 1000, error);
}

static bool start_one(Request *request, const Yarn__StartContainerRequest *one,
                      const Yarn__ContainerTokenIdentifier *grant, GError **error)
{
    NmMember *member = request->member;
    g_autofree char *id = nm_container_id_format(grant->container_id);
    bool again =
        nm_node_find_container(member->node, id) != NULL || nm_departed_contains(member->departed, id);
    if (!check_token(request, one->container_token, grant, again ? NM_TOKEN_START_AGAIN : NM_TOKEN_START,
                     error))
        return false;

    Nmd__Start *start = nm_convert_start(request->conf, one, grant, request->arena, error);
    if (start == NULL)
        return false;
    nm_member_add_credentials(member, start);

    g_autoptr(GError) why = NULL;
    NmContainer *container = nm_node_start_container(member->node, start, &why);
    if (container == NULL)
        return nm_exception_set(
            error, error_is(why, NODE_ERROR_NOT_FOUND) ? NM_EXCEPTION_INVALID_AUX_SERVICE : NM_EXCEPTION_YARN,
            "%s", why->message);
    nm_keys_keep_for_attempt(member->keys, request->caller);
    return true;
}

static void add_service_metadata(Request *request, Yarn__StartContainersResponse *response)
{
    const GPtrArray *services = nm_node_get_services(request->member->node);

    response->services_meta_data = arena_new_array(request->arena, services->len);
    for (unsigned i = 0; i < services->len; i++) {
        const NmService *service = services->pdata[i];
        Yarn__StringBytesMap entry = YARN__STRING_BYTES_MAP__INIT;

        entry.key = service->name;
        entry.has_value = true;
        entry.value.data = (uint8_t *)g_bytes_get_data(service->metadata, &entry.value.len);
        response->services_meta_data[response->n_services_meta_data++] =
            arena_copy(request->arena, &entry.base);
    }
}

static void start_containers(void *data, RpcCall *call, const void *message)
{
    const Yarn__StartContainersRequest *all = message;
    Request *request = begin(data, call, all->n_start_container_request);
    if (request == NULL)
        return;

    for (size_t i = 0; i < all->n_start_container_request; i++) {
        const Yarn__StartContainerRequest *one = all->start_container_request[i];
        g_autoptr(GError) error = NULL;
        const Yarn__ContainerTokenIdentifier *grant =
            nm_token_unpack(one->container_token, request->arena, &error);

        if (grant != NULL) {
            start_one(request, one, grant, &error);
            audit(request, "Start Container Request", grant->container_id, error);
        }
        if (grant == NULL || g_error_matches(error, NM_EXCEPTION, NM_EXCEPTION_INVALID_TOKEN)) {
            fail(request, error);
            return;
        }
        add_outcome(request, grant->container_id, error);
    }

    Yarn__StartContainersResponse *response =
        arena_new_message(request->arena, &yarn__start_containers_response__descriptor);
    add_service_metadata(request, response);
    response->succeeded_requests = request->succeeded;
    response->n_succeeded_requests = request->n_succeeded;
    response->failed_requests = request->failed;
    response->n_failed_requests = request->n_failed;
    reply_once_stored(request, &response->base);
}

static void stop_containers(void *data, RpcCall *call, const void *message)
{
    const Yarn__StopContainersRequest *all = message;
    Request *request = begin(data, call, all->n_container_id);
    if (request == NULL)
        return;

    for (size_t i = 0; i < all->n_container_id; i++) {
        g_autoptr(GError) error = NULL;
        NmContainer *container = find_own(request, all->container_id[i], "stop", &error);

        if (container != NULL)
            nm_container_stop(container, NM_EXIT_KILLED_BY_APPMASTER,
                              "Container killed by the ApplicationMaster.");
        else if (error_is(error, NODE_ERROR_CANCELLED))
            g_clear_error(&error);
        audit(request, "Stop Container Request", all->container_id[i], error);
        add_outcome(request, all->container_id[i], error);
    }
    reply_with_outcomes(request);
}

/* The caller's containers among those named, each once. The others become failures. */
static GPtrArray *find_all(Request *request, const Yarn__StopContainersRequest *all)
{
    GPtrArray *containers = g_ptr_array_new();

    for (size_t i = 0; i < all->n_container_id; i++) {
        g_autoptr(GError) error = NULL;
        NmContainer *container = find_own(request, all->container_id[i], "get status for", &error);

        if (container == NULL)
            add_outcome(request, all->container_id[i], error);
        else if (!g_ptr_array_find(containers, container, NULL))
            g_ptr_array_add(containers, container);
    }
    return containers;
}

static void get_container_statuses(void *data, RpcCall *call, const void *message)
{
    const Yarn__StopContainersRequest *all = message;
    Request *request = begin(data, call, all->n_container_id);
    if (request == NULL)
        return;

    g_autoptr(GPtrArray) containers = find_all(request, all);
    Yarn__GetContainerStatusesResponse response = YARN__GET_CONTAINER_STATUSES_RESPONSE__INIT;
    response.status = arena_new_array(request->arena, containers->len);
    for (unsigned i = 0; i < containers->len; i++)
        response.status[response.n_status++] =
            nm_status_of_container(request->member, containers->pdata[i], request->arena);
    response.failed_requests = request->failed;
    response.n_failed_requests = request->n_failed;
    reply(request, &response.base);
}

static void get_localization_statuses(void *data, RpcCall *call, const void *message)
{
    const Yarn__StopContainersRequest *all = message;
    Request *request = begin(data, call, all->n_container_id);
    if (request == NULL)
        return;

    g_autoptr(GPtrArray) containers = find_all(request, all);
    Yarn__GetLocalizationStatusesResponse response = YARN__GET_LOCALIZATION_STATUSES_RESPONSE__INIT;
    response.cntn_localization_statuses = arena_new_array(request->arena, containers->len);
    response.n_cntn_localization_statuses = containers->len;
    for (unsigned i = 0; i < containers->len; i++)
        response.cntn_localization_statuses[i] =
            nm_status_of_localization(containers->pdata[i], request->arena);
    response.failed_requests = request->failed;
    response.n_failed_requests = request->n_failed;
    reply(request, &response.base);
}

static void update_container(void *data, RpcCall *call, const void *message)
{
    const Yarn__ContainerUpdateRequest *all = message;
    Request *request = begin(data, call, all->n_update_container_token);
    if (request == NULL)
        return;

    for (size_t i = 0; i < all->n_update_container_token; i++) {
        const Rpc__Token *token = all->update_container_token[i];
        g_autoptr(GError) error = NULL;
        const Yarn__ContainerTokenIdentifier *grant = nm_token_unpack(token, request->arena, &error);

        if (grant == NULL) {
            fail(request, error);
            return;
        }
        if (check_token(request, token, grant, NM_TOKEN_UPDATE, &error) &&
            nm_member_update_container(request->member, token, grant, &error))
            nm_keys_keep_for_attempt(request->member->keys, request->caller);
        add_outcome(request, grant->container_id, error);
    }
    reply_with_outcomes(request);
}

static void signal_to_container(void *data, RpcCall *call, const void *message)
{
    const Yarn__SignalContainerRequest *one = message;
    Request *request = begin(data, call, 0);
    g_autoptr(GError) error = NULL;

    if (check_own(request, one->container_id, "signal", &error))
        nm_member_signal_container(request->member, one);
    conclude(request, error);
}

/* `operation` is stock's name for the change. */
static NmContainer *find_to_change(const Request *request, const Yarn__ContainerId *id, const char *operation,
                                   GError **error)
{
    g_autofree char *name = nm_container_id_format(id);

    if (!is_own(request, id)) {
        error_format(error, NODE_ERROR_DENIED,
                     "ApplicationMaster not authorized to perform [%s] on Container [%s]!!", operation, name);
        return NULL;
    }
    NmContainer *container = nm_member_find_container(request->member, id, NULL);
    if (container == NULL)
        error_format(error, NODE_ERROR_NOT_FOUND, "Specified %s does not exist!", name);
    return container;
}

static void localize(void *data, RpcCall *call, const void *message)
{
    const Yarn__ResourceLocalizationRequest *one = message;
    Request *request = begin(data, call, 0);
    g_autoptr(GError) error = NULL;
    NmContainer *container = find_to_change(request, one->container_id, "LOCALIZE", &error);
    Nmd__Link **links = NULL;

    if (container != NULL)
        links = nm_convert_links(request->conf, one->local_resources, one->n_local_resources, request->arena,
                                 &error);
    if (links != NULL)
        nm_container_localize(container, links, one->n_local_resources, &error);
    conclude(request, error);
}

static void reinitialize_container(void *data, RpcCall *call, const void *message)
{
    const Yarn__ReInitializeContainerRequest *one = message;
    Request *request = begin(data, call, 0);
    g_autoptr(GError) error = NULL;
    NmContainer *container = find_to_change(request, one->container_id, "RE_INIT", &error);
    const Nmd__Context *context = NULL;

    if (container != NULL && one->container_launch_context == NULL)
        nm_container_restart(container, &error);
    else if (container != NULL)
        context = nm_convert_context(request->conf, one->container_launch_context, request->arena, &error);
    if (context != NULL)
        nm_container_reinitialize(container, context, one->auto_commit, &error);
    conclude(request, error);
}

static void change(Request *request, const Yarn__ContainerId *id, const char *operation,
                   bool (*apply)(NmContainer *container, GError **error))
{
    g_autoptr(GError) error = NULL;
    NmContainer *container = find_to_change(request, id, operation, &error);

    if (container != NULL)
        apply(container, &error);
    conclude(request, error);
}

static void restart_container(void *data, RpcCall *call, const void *id)
{
    change(begin(data, call, 0), id, "RE_INIT", nm_container_restart);
}

static void rollback_container(void *data, RpcCall *call, const void *id)
{
    change(begin(data, call, 0), id, "ROLLBACK", nm_container_rollback);
}

static void commit_container(void *data, RpcCall *call, const void *id)
{
    change(begin(data, call, 0), id, "COMMIT", nm_container_commit);
}

static GBytes *get_password(void *data, Slice identifier, GError **error)
{
    const NmMethods *methods = data;

    return nm_token_get_password(methods->member->keys, &methods->member->id, identifier, error);
}

/* As in stock, the user whom service ACLs see is the application attempt. */
static bool authorize(void *data, Slice identifier, const char *address, GError **error)
{
    const NmMethods *methods = data;
    g_autoptr(Arena) arena = arena_new();
    const Yarn__NMTokenIdentifier *caller =
        arena_unpack(arena, &yarn__nmtoken_identifier__descriptor, identifier);
    g_autofree char *user = nm_attempt_id_format(caller->app_attempt_id);

    return nm_service_acl_check(methods->acl, user, address, error);
}

RpcProtocol nm_methods_describe(NmMethods *methods)
{
    static const RpcMethod table[] = {
        {"startContainers", &yarn__start_containers_request__descriptor, start_containers},
        {"getContainerStatuses", &yarn__stop_containers_request__descriptor, get_container_statuses},
        {"stopContainers", &yarn__stop_containers_request__descriptor, stop_containers},
        {"getLocalizationStatuses", &yarn__stop_containers_request__descriptor, get_localization_statuses},
        {"updateContainer", &yarn__container_update_request__descriptor, update_container},
        {"increaseContainersResource", &yarn__container_update_request__descriptor, update_container},
        {"signalToContainer", &yarn__signal_container_request__descriptor, signal_to_container},
        {"localize", &yarn__resource_localization_request__descriptor, localize},
        {"reInitializeContainer", &yarn__re_initialize_container_request__descriptor, reinitialize_container},
        {"restartContainer", &yarn__container_id__descriptor, restart_container},
        {"rollbackLastReInitialization", &yarn__container_id__descriptor, rollback_container},
        {"commitLastReInitialization", &yarn__container_id__descriptor, commit_container},
    };

    return (RpcProtocol){.name = "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB",
                         .methods = table,
                         .n_methods = G_N_ELEMENTS(table),
                         .get_password = get_password,
                         .authorize = authorize,
                         .data = methods};
}
