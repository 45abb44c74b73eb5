#include "nmd/yarn/member.h"
#include "common/error.h"
#include "nmd/yarn/convert.h"
#include "nmd/yarn/ids.h"
#include <signal.h>

Yarn__ContainerTokenIdentifier *nm_member_get_grant(const NmContainer *container, Arena *arena)
{
    if (container->application->standalone)
        return NULL;
    return arena_unpack(arena, &yarn__container_token_identifier__descriptor,
                        slice_of_field(container->start->allocation->opaque));
}

NmContainer *nm_member_find_container(const NmMember *member, const Yarn__ContainerId *id, GError **error)
{
    g_autofree char *name = nm_container_id_format(id);
    NmContainer *container = nm_node_find_container(member->node, name);

    if (container != NULL && !container->application->standalone)
        return container;
    if (nm_departed_contains(member->departed, name))
        error_format(error, NODE_ERROR_CANCELLED, "Container %s was recently stopped on node manager.", name);
    else
        error_format(error, NODE_ERROR_NOT_FOUND, "Container %s is not handled by this NodeManager", name);
    return NULL;
}

static int64_t amount_of(const Yarn__Resource *resource, const char *type)
{
    for (size_t i = 0; i < resource->n_resource_value_map; i++) {
        if (g_str_equal(resource->resource_value_map[i]->key, type))
            return resource->resource_value_map[i]->value;
    }
    return 0;
}

/* The ResourceManager lets no update raise one type and lower another, and gives each type in one unit. */
static bool is_increase(const Yarn__Resource *from, const Yarn__Resource *to)
{
    for (size_t i = 0; i < to->n_resource_value_map; i++) {
        if (to->resource_value_map[i]->value > amount_of(from, to->resource_value_map[i]->key))
            return true;
    }
    return to->memory > from->memory || to->virtual_cores > from->virtual_cores;
}

bool nm_member_update_container(NmMember *member, const Rpc__Token *token,
                                const Yarn__ContainerTokenIdentifier *grant, GError **error)
{
    NmContainer *container = nm_member_find_container(member, grant->container_id, error);
    if (container == NULL)
        return false;

    g_autoptr(Arena) arena = arena_new();
    const Nmd__Allocation *allocation = nm_convert_allocation(token, grant, arena);
    bool grows = is_increase(nm_member_get_grant(container, arena)->resource, grant->resource);

    if (!nm_container_update(container, allocation, error))
        return false;
    if (grows)
        g_hash_table_add(member->increased, g_strdup(container->id));
    return true;
}

void nm_member_signal_container(NmMember *member, const Yarn__SignalContainerRequest *request)
{
    static const int signals[] = {
        [YARN__SIGNAL_CONTAINER_COMMAND__OUTPUT_THREAD_DUMP] = SIGQUIT,
        [YARN__SIGNAL_CONTAINER_COMMAND__GRACEFUL_SHUTDOWN] = SIGTERM,
        [YARN__SIGNAL_CONTAINER_COMMAND__FORCEFUL_SHUTDOWN] = SIGKILL,
    };
    NmContainer *container = nm_member_find_container(member, request->container_id, NULL);
    size_t command = (size_t)request->command;

    if (container != NULL && command < G_N_ELEMENTS(signals) && signals[command] != 0)
        nm_container_signal(container, signals[command]);
}

void nm_member_add_credentials(const NmMember *member, Nmd__Start *start)
{
    GBytes *credentials = g_hash_table_lookup(member->system_credentials, start->application);

    if (credentials == NULL || nm_node_find_application(member->node, start->application) != NULL)
        return;
    start->has_system_credentials = true;
    start->system_credentials.data = (uint8_t *)g_bytes_get_data(credentials, &start->system_credentials.len);
}

void nm_member_see_off(NmMember *member, const NmContainer *container)
{
    g_autoptr(Arena) arena = arena_new();
    const Yarn__ContainerTokenIdentifier *grant = nm_member_get_grant(container, arena);

    if (grant != NULL)
        nm_departed_add(member->departed, container->id,
                        MAX(grant->expiry_time_stamp, g_get_real_time() / 1000 + member->track_stopped_ms));
}
