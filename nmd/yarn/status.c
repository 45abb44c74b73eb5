#include "nmd/yarn/status.h"
#include "nmd/yarn/health.h"
#include "nmd/yarn/ids.h"

static Yarn__ContainerState state_of(const NmContainer *container)
{
    /* The ResourceManager takes any state but C_RUNNING for the container's end. */
    return container->state == NM_STATE_DONE ? YARN__CONTAINER_STATE__C_COMPLETE
                                             : YARN__CONTAINER_STATE__C_RUNNING;
}

static Yarn__ContainerSubState sub_state_of(const NmContainer *container)
{
    switch (container->state) {
    case NM_STATE_RUNNING:
    case NM_STATE_REINITIALIZING:
    case NM_STATE_KILLING:
        return YARN__CONTAINER_SUB_STATE__CSS_RUNNING;
    case NM_STATE_EXITED_WITH_FAILURE:
        return YARN__CONTAINER_SUB_STATE__CSS_COMPLETING;
    case NM_STATE_DONE:
        return YARN__CONTAINER_SUB_STATE__CSS_DONE;
    default:
        return YARN__CONTAINER_SUB_STATE__CSS_SCHEDULED;
    }
}

static void add_attribute(Yarn__ContainerStatus *status, const char *key, char *value, Arena *arena)
{
    Yarn__StringStringMap *attribute = arena_new_message(arena, &yarn__string_string_map__descriptor);

    attribute->key = (char *)key;
    attribute->value = value;
    status->container_attributes[status->n_container_attributes++] = attribute;
}

Yarn__ContainerStatus *nm_status_of_container(const NmMember *member, const NmContainer *container,
                                              Arena *arena)
{
    const Yarn__ContainerTokenIdentifier *grant = nm_member_get_grant(container, arena);
    if (grant == NULL)
        return NULL;

    Yarn__ContainerStatus *status = arena_new_message(arena, &yarn__container_status__descriptor);
    status->container_id = grant->container_id;
    status->state = state_of(container);
    status->container_sub_state = sub_state_of(container);
    status->diagnostics = arena_keep(arena, g_strdup(container->diagnostics->str));
    status->exit_status = container->exit_status;
    status->capability = grant->resource;
    status->execution_type = grant->execution_type;
    if (container->pid != 0) {
        status->container_attributes = arena_new_array(arena, 2);
        add_attribute(status, "HOST", member->id.host, arena);
        add_attribute(status, "IPS", member->ip_address, arena);
    }
    return status;
}

Yarn__NMContainerStatus *nm_status_for_recovery(const NmContainer *container, Arena *arena)
{
    const Yarn__ContainerTokenIdentifier *grant = nm_member_get_grant(container, arena);
    if (grant == NULL)
        return NULL;

    Yarn__NMContainerStatus *status = arena_new_message(arena, &yarn__nmcontainer_status__descriptor);
    status->container_id = grant->container_id;
    status->container_state = state_of(container);
    status->resource = grant->resource;
    status->priority = grant->priority;
    status->diagnostics = arena_keep(arena, g_strdup(container->diagnostics->str));
    status->container_exit_status = container->exit_status;
    status->creation_time = grant->creation_time;
    status->node_label_expression = grant->node_label_expression;
    status->version = grant->version;
    status->execution_type = grant->execution_type;
    status->allocation_request_id = grant->allocation_request_id;
    status->allocation_tags = grant->allocation_tags;
    status->n_allocation_tags = grant->n_allocation_tags;
    return status;
}

Yarn__ContainerLocalizationStatuses *nm_status_of_localization(const NmContainer *container, Arena *arena)
{
    static const Yarn__LocalizationState states[] = {
        [NM_FETCH_PENDING] = YARN__LOCALIZATION_STATE__L_PENDING,
        [NM_FETCH_READY] = YARN__LOCALIZATION_STATE__L_COMPLETED,
        [NM_FETCH_FAILED] = YARN__LOCALIZATION_STATE__L_FAILED,
    };
    Yarn__ContainerLocalizationStatuses *all =
        arena_new_message(arena, &yarn__container_localization_statuses__descriptor);

    all->container_id = nm_member_get_grant(container, arena)->container_id;
    all->localization_statuses = arena_new_array(arena, container->fetches->len);
    for (unsigned i = 0; i < container->fetches->len; i++) {
        const NmFetch *fetch = container->fetches->pdata[i];
        Yarn__LocalizationStatus *status = arena_new_message(arena, &yarn__localization_status__descriptor);

        status->resource_key = arena_keep(arena, g_strdup(fetch->link->name));
        status->localization_state = states[fetch->state];
        status->diagnostics = arena_keep(arena, g_strdup(fetch->error));
        all->localization_statuses[all->n_localization_statuses++] = status;
    }
    return all;
}

static Yarn__NodeHealthStatus *health_of(const NmNode *node, Arena *arena)
{
    Yarn__NodeHealthStatus *health = arena_new_message(arena, &yarn__node_health_status__descriptor);
    char *problem = nm_node_get_health_problem(node);

    health->is_node_healthy = problem == NULL;
    health->health_report = arena_keep(arena, problem != NULL ? problem : nm_health_describe_bad_dirs(node));
    health->last_health_report_time = g_get_real_time() / 1000;
    return health;
}

static Yarn__ResourceUtilization *utilization_of(const NmUsage *usage, Arena *arena)
{
    Yarn__ResourceUtilization *utilization =
        arena_new_message(arena, &yarn__resource_utilization__descriptor);

    utilization->pmem = (int32_t)MIN(usage->physical_bytes >> 20, INT32_MAX);
    utilization->vmem = (int32_t)MIN(usage->virtual_bytes >> 20, INT32_MAX);
    utilization->cpu = (float)usage->cores;
    return utilization;
}

static Yarn__OpportunisticContainersStatus *queue_of(const NmLoad *load, Arena *arena)
{
    Yarn__OpportunisticContainersStatus *queue =
        arena_new_message(arena, &yarn__opportunistic_containers_status__descriptor);

    queue->running_opport_containers = (int32_t)load->opportunistic;
    queue->opport_memory_used = load->opportunistic_memory_mb << 20;
    queue->opport_cores_used = load->opportunistic_vcores;
    queue->queued_opport_containers = (int32_t)load->queued_opportunistic;
    queue->wait_queue_length = (int32_t)(load->queued_guaranteed + load->queued_opportunistic);
    queue->opport_queue_capacity = (int32_t)load->max_queued;
    return queue;
}

Yarn__NodeStatus *nm_status_of_node(NmMember *member, Arena *arena)
{
    Yarn__NodeStatus *status = arena_new_message(arena, &yarn__node_status__descriptor);
    NmLoad load = nm_node_get_load(member->node);

    status->node_id = &member->id;
    status->node_health_status = health_of(member->node, arena);
    status->containers_utilization = utilization_of(&load.containers, arena);
    status->node_utilization = utilization_of(&load.machine, arena);
    status->opportunistic_containers_status = queue_of(&load, arena);
    return status;
}

Yarn__ApplicationId **nm_status_list_applications(const NmMember *member, bool only_finishing, size_t *count,
                                                  Arena *arena)
{
    g_autoptr(GPtrArray) applications = nm_node_list_applications(member->node);
    Yarn__ApplicationId **ids = arena_new_array(arena, applications->len);

    *count = 0;
    for (unsigned i = 0; i < applications->len; i++) {
        const NmApplication *application = applications->pdata[i];

        if (application->standalone || (only_finishing && !application->record->finishing))
            continue;
        ids[*count] = arena_new_message(arena, &yarn__application_id__descriptor);
        if (nm_application_id_parse(application->id, ids[*count]))
            ++*count;
    }
    return ids;
}
