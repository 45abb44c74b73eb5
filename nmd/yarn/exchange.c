#include "nmd/yarn/exchange.h"
#include "nmd/logs/logs.h"
#include "nmd/yarn/ids.h"
#include "nmd/yarn/provider.h"
#include "nmd/yarn/settings.h"
#include "nmd/yarn/status.h"
#include "nmd/yarn/tokens.h"
#include "proto/control/channel.h"
#include <unistd.h>

PROTO_AUTOPTR(Yarn__ContainerStatus)

struct NmExchange {
    NmMember *member;
    NmProvider *labels, *attributes;
    bool sent_labels, sent_attributes; /* in the last request */
    Arena *resource_arena;
    Yarn__Resource resource;
    GPtrArray *log_reports; /* of NmLogReport, until a ResourceManager has read them */
    int32_t response_id;
    int64_t token_sequence;
    GHashTable *reported;  /* the ids of DONE containers whose result has gone into a heartbeat */
    GHashTable *to_forget; /* the ids of containers that may go once they are in `reported` */
    GPtrArray
        *unreported; /* of Yarn__ContainerStatus, for containers that were forgotten too soon for that */
};

NmExchange *nm_exchange_new(NmMember *member, GError **error)
{
    NmExchange *exchange = g_new0(NmExchange, 1);

    exchange->member = member;
    exchange->reported = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    exchange->to_forget = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    exchange->unreported = g_ptr_array_new_with_free_func((GDestroyNotify)proto_free_Yarn__ContainerStatus);
    exchange->log_reports = g_ptr_array_new_with_free_func(nm_log_report_free);
    exchange->resource_arena = arena_new();
    yarn__resource__init(&exchange->resource);
    if (nm_settings_add_resource_types(nm_node_get_conf(member->node), &exchange->resource,
                                       exchange->resource_arena, error))
        exchange->labels = nm_provider_new(member->node, NM_PROVIDE_LABELS, error);
    if (exchange->labels != NULL)
        exchange->attributes = nm_provider_new(member->node, NM_PROVIDE_ATTRIBUTES, error);
    if (exchange->attributes == NULL)
        g_clear_pointer(&exchange, nm_exchange_free);
    return exchange;
}

void nm_exchange_free(NmExchange *exchange)
{
    g_clear_pointer(&exchange->labels, nm_provider_free);
    g_clear_pointer(&exchange->attributes, nm_provider_free);
    arena_free(exchange->resource_arena);
    g_hash_table_unref(exchange->reported);
    g_hash_table_unref(exchange->to_forget);
    g_ptr_array_unref(exchange->unreported);
    g_ptr_array_unref(exchange->log_reports);
    g_free(exchange);
}

static Yarn__Resource *measure_machine(Arena *arena)
{
    Yarn__Resource *machine = arena_new_message(arena, &yarn__resource__descriptor);

    machine->memory = ((int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)) >> 20;
    machine->virtual_cores = (int32_t)sysconf(_SC_NPROCESSORS_ONLN);
    return machine;
}

Yarn__RegisterNodeManagerRequest *nm_exchange_make_registration(NmExchange *exchange, Arena *arena)
{
    NmMember *member = exchange->member;
    Yarn__RegisterNodeManagerRequest *request =
        arena_new_message(arena, &yarn__register_node_manager_request__descriptor);
    g_autoptr(GPtrArray) containers = nm_node_list_containers(member->node);
    NmLoad load = nm_node_get_load(member->node);

    exchange->resource.memory = load.memory_mb;
    exchange->resource.virtual_cores = load.vcores;
    request->node_id = &member->id;
    request->http_port = nm_node_get_identity(member->node)->http_port;
    request->resource = arena_copy(arena, &exchange->resource.base);
    request->physical_resource = measure_machine(arena);
    request->nm_version = NM_HADOOP_VERSION;
    request->node_status = nm_status_of_node(member, arena);
    request->running_applications =
        nm_status_list_applications(member, false, &request->n_running_applications, arena);
    request->container_statuses = arena_new_array(arena, containers->len);
    for (unsigned i = 0; i < containers->len; i++) {
        Yarn__NMContainerStatus *status = nm_status_for_recovery(containers->pdata[i], arena);

        if (status != NULL)
            request->container_statuses[request->n_container_statuses++] = status;
    }
    request->node_labels = nm_provider_take(exchange->labels, true, arena);
    request->node_attributes = nm_provider_take(exchange->attributes, true, arena);
    exchange->sent_labels = request->node_labels != NULL;
    exchange->sent_attributes = request->node_attributes != NULL;
    return request;
}

static Yarn__ContainerStatus *describe(const NmExchange *exchange, const NmContainer *container, Arena *arena)
{
    Yarn__ContainerStatus *status = nm_status_of_container(exchange->member, container, arena);

    /* Jobs excuse a container that is lost with its node, and would count this status as its own failure. */
    if (status != NULL && status->exit_status == NM_EXIT_KILLED_AFTER_APP_COMPLETION &&
        nm_node_get_phase(exchange->member->node) == NM_PHASE_STOPPING)
        status->exit_status = NM_EXIT_ABORTED;
    return status;
}

static void add_increase(Yarn__NodeStatus *node, const Yarn__ContainerStatus *status, Arena *arena)
{
    Yarn__Container *increase = arena_new_message(arena, &yarn__container__descriptor);

    increase->id = status->container_id;
    increase->resource = status->capability;
    node->increased_containers[node->n_increased_containers++] = increase;
}

static void add_containers(NmExchange *exchange, Yarn__NodeStatus *node, Arena *arena)
{
    g_autoptr(GPtrArray) containers = nm_node_list_containers(exchange->member->node);
    GHashTable *increased = exchange->member->increased;

    node->containers_statuses = arena_new_array(arena, containers->len + exchange->unreported->len);
    node->increased_containers = arena_new_array(arena, g_hash_table_size(increased));
    for (unsigned i = 0; i < containers->len; i++) {
        const NmContainer *container = containers->pdata[i];
        Yarn__ContainerStatus *status = g_hash_table_contains(exchange->reported, container->id)
                                            ? NULL
                                            : describe(exchange, container, arena);

        if (status == NULL)
            continue;
        node->containers_statuses[node->n_containers_statuses++] = status;
        if (container->state == NM_STATE_DONE)
            g_hash_table_add(exchange->reported, g_strdup(container->id));
        else if (g_hash_table_contains(increased, container->id))
            add_increase(node, status, arena);
    }
    for (unsigned i = 0; i < exchange->unreported->len; i++)
        node->containers_statuses[node->n_containers_statuses++] =
            arena_copy(arena, exchange->unreported->pdata[i]);
    g_ptr_array_set_size(exchange->unreported, 0);
    g_hash_table_remove_all(increased);
}

static void add_log_reports(NmExchange *exchange, Yarn__NodeHeartbeatRequest *request, Arena *arena)
{
    g_autoptr(GPtrArray) news = nm_logs_take_reports(exchange->member->node);
    GPtrArray *reports = exchange->log_reports;

    g_ptr_array_set_free_func(news, NULL);
    for (unsigned i = 0; i < news->len; i++)
        g_ptr_array_add(reports, news->pdata[i]);
    request->log_aggregation_reports_for_apps = arena_new_array(arena, reports->len);
    for (unsigned i = 0; i < reports->len; i++) {
        const NmLogReport *report = reports->pdata[i];
        Yarn__LogAggregationReport *entry =
            arena_new_message(arena, &yarn__log_aggregation_report__descriptor);

        entry->application_id = arena_new_message(arena, &yarn__application_id__descriptor);
        entry->log_aggregation_status = report->status;
        entry->diagnostics = arena_keep(arena, g_strdup(report->diagnostics));
        if (nm_application_id_parse(report->application, entry->application_id))
            request->log_aggregation_reports_for_apps[request->n_log_aggregation_reports_for_apps++] = entry;
    }
}

static Yarn__MasterKey *copy_key(const NmKeys *keys, NmKeyKind kind, Arena *arena)
{
    const Yarn__MasterKey *key = nm_keys_get_current(keys, kind);

    return key != NULL ? arena_copy(arena, &key->base) : NULL;
}

Yarn__NodeHeartbeatRequest *nm_exchange_make_heartbeat(NmExchange *exchange, Arena *arena)
{
    NmMember *member = exchange->member;
    Yarn__NodeHeartbeatRequest *request = arena_new_message(arena, &yarn__node_heartbeat_request__descriptor);
    Yarn__NodeStatus *status = nm_status_of_node(member, arena);

    status->response_id = exchange->response_id;
    add_containers(exchange, status, arena);
    /* Their tokens must stay valid until their logs are uploaded. */
    if (security_uses_kerberos(nm_node_get_security(member->node)))
        status->keep_alive_applications =
            nm_status_list_applications(member, true, &status->n_keep_alive_applications, arena);
    request->node_status = status;
    add_log_reports(exchange, request, arena);
    request->last_known_container_token_master_key = copy_key(member->keys, NM_KEY_CONTAINER_TOKEN, arena);
    request->last_known_nm_token_master_key = copy_key(member->keys, NM_KEY_NM_TOKEN, arena);
    request->token_sequence_no = exchange->token_sequence;
    request->node_labels = nm_provider_take(exchange->labels, false, arena);
    request->node_attributes = nm_provider_take(exchange->attributes, false, arena);
    exchange->sent_labels = request->node_labels != NULL;
    exchange->sent_attributes = request->node_attributes != NULL;
    return request;
}

static void check_acceptance(const NmExchange *exchange, bool labels, bool attributes, const char *why)
{
    if (why == NULL || why[0] == '\0')
        why = "it is not set up to take them from nodes";
    if (exchange->sent_labels && !labels)
        g_warning("the ResourceManager refused the node's labels: %s", why);
    if (exchange->sent_attributes && !attributes)
        g_warning("the ResourceManager refused the node's attributes: %s", why);
}

static void set_capacity(NmNode *node, const Yarn__Resource *resource)
{
    if (resource != NULL)
        nm_node_set_capacity(node, resource->memory, resource->virtual_cores);
}

void nm_exchange_apply_registration(NmExchange *exchange, const Yarn__RegisterNodeManagerResponse *response)
{
    NmMember *member = exchange->member;

    exchange->response_id = 0;
    exchange->token_sequence = 0;
    /* The heartbeat that was answered with RESYNC was not read. */
    g_hash_table_remove_all(exchange->reported);
    nm_keys_set_rm_identifier(member->keys, response->rm_identifier);
    nm_keys_roll(member->keys, NM_KEY_CONTAINER_TOKEN, response->container_token_master_key);
    nm_keys_roll(member->keys, NM_KEY_NM_TOKEN, response->nm_token_master_key);
    set_capacity(member->node, response->resource);
    check_acceptance(exchange, response->are_node_labels_accepted_by_rm,
                     response->are_node_attributes_accepted_by_rm, response->diagnostics_message);
}

static gboolean forget_if_reported(void *id, void *, void *data)
{
    const NmExchange *exchange = data;
    NmContainer *container = nm_node_find_container(exchange->member->node, id);

    if (container != NULL && !g_hash_table_contains(exchange->reported, id))
        return false;
    if (container != NULL)
        nm_container_forget(container);
    return true;
}

static void end_work(NmExchange *exchange, const Yarn__NodeHeartbeatResponse *response)
{
    NmMember *member = exchange->member;

    for (size_t i = 0; i < response->n_containers_to_cleanup; i++) {
        NmContainer *container = nm_member_find_container(member, response->containers_to_cleanup[i], NULL);

        if (container != NULL)
            nm_container_stop(container, NM_EXIT_KILLED_BY_RESOURCEMANAGER,
                              "Container Killed by ResourceManager");
    }
    for (size_t i = 0; i < response->n_containers_to_be_removed_from_nm; i++)
        g_hash_table_add(exchange->to_forget,
                         nm_container_id_format(response->containers_to_be_removed_from_nm[i]));
    g_hash_table_foreach_remove(exchange->to_forget, forget_if_reported, exchange);
    for (size_t i = 0; i < response->n_applications_to_cleanup; i++) {
        g_autofree char *id = nm_application_id_format(response->applications_to_cleanup[i]);
        NmApplication *application = nm_node_find_application(member->node, id);

        if (application != NULL && !application->standalone)
            nm_application_finish(application);
    }
}

static void change_containers(NmMember *member, const Yarn__NodeHeartbeatResponse *response)
{
    for (size_t i = 0; i < response->n_containers_to_update; i++) {
        g_autoptr(Arena) arena = arena_new();
        g_autoptr(GError) error = NULL;
        const Rpc__Token *token = response->containers_to_update[i]->container_token;
        const Yarn__ContainerTokenIdentifier *grant = nm_token_unpack(token, arena, &error);

        if (grant == NULL || !nm_member_update_container(member, token, grant, &error))
            g_message("passing over an update from the ResourceManager: %s", error->message);
    }
    for (size_t i = 0; i < response->n_containers_to_signal; i++)
        nm_member_signal_container(member, response->containers_to_signal[i]);
}

/* The ResourceManager sends either none or all that it has. */
static void replace_credentials(NmMember *member, const Yarn__NodeHeartbeatResponse *response)
{
    if (response->n_system_credentials_for_apps > 0)
        g_hash_table_remove_all(member->system_credentials);
    for (size_t i = 0; i < response->n_system_credentials_for_apps; i++) {
        const Yarn__SystemCredentialsForApps *entry = response->system_credentials_for_apps[i];
        char *id = nm_application_id_format(entry->app_id);
        NmApplication *application = nm_node_find_application(member->node, id);

        g_hash_table_insert(member->system_credentials, id,
                            g_bytes_new(entry->credentials_for_app.data, entry->credentials_for_app.len));
        if (application != NULL)
            nm_application_set_credentials(application, entry->credentials_for_app.data,
                                           entry->credentials_for_app.len);
    }
}

void nm_exchange_apply_heartbeat(NmExchange *exchange, const Yarn__NodeHeartbeatResponse *response)
{
    NmMember *member = exchange->member;

    exchange->response_id = response->response_id;
    exchange->token_sequence = response->token_sequence_no;
    g_ptr_array_set_size(exchange->log_reports, 0);
    nm_keys_roll(member->keys, NM_KEY_CONTAINER_TOKEN, response->container_token_master_key);
    nm_keys_roll(member->keys, NM_KEY_NM_TOKEN, response->nm_token_master_key);
    replace_credentials(member, response);
    end_work(exchange, response);
    change_containers(member, response);
    set_capacity(member->node, response->resource);
    if (response->container_queuing_limit != NULL)
        nm_node_set_queue_limit(member->node, response->container_queuing_limit->max_queue_length);
    check_acceptance(exchange, response->are_node_labels_accepted_by_rm,
                     response->are_node_attributes_accepted_by_rm, response->diagnostics_message);
}

void nm_exchange_see_off(NmExchange *exchange, const NmContainer *container)
{
    if (g_hash_table_remove(exchange->reported, container->id))
        return;

    g_autoptr(Arena) arena = arena_new();
    const Yarn__ContainerStatus *status = describe(exchange, container, arena);
    if (status != NULL)
        g_ptr_array_add(exchange->unreported, proto_copy(&status->base));
}
