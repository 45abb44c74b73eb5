/* The checks on a request to start a container. */
#include "nmd/core.h"

enum {
    MAX_ID_LENGTH = 70, /* with a launch's number, it names a socket */
    MAX_LINKS = 50000,
    MAX_VARIABLES = 10000,
    MAX_CONTEXT_MB = 16,
    MAX_VCORES = 100000,
};

bool nm_allocation_check(const Nmd__Allocation *allocation, GError **error)
{
    return (allocation->memory_mb >= 0 && allocation->memory_mb <= G_MAXINT && allocation->vcores >= 0 &&
            allocation->vcores <= MAX_VCORES) ||
           error_set(error, NODE_ERROR_INVALID, "the container's memory or vcores are out of range");
}

static bool check_link_count(size_t n_links, GError **error)
{
    return n_links <= MAX_LINKS ||
           error_set(error, NODE_ERROR_LIMIT, "%zu resources are over the limit of %d for a container",
                     n_links, MAX_LINKS);
}

bool nm_context_check(const Nmd__Context *context, GError **error)
{
    if (!check_link_count(context->n_links, error))
        return false;
    if (context->n_env > MAX_VARIABLES)
        return error_set(error, NODE_ERROR_LIMIT, "%zu variables are over the limit of %d for a container",
                         context->n_env, MAX_VARIABLES);
    return nmd__context__get_packed_size(context) <= (size_t)MAX_CONTEXT_MB << 20 ||
           error_set(error, NODE_ERROR_LIMIT, "the launch context is over the limit of %d MB",
                     MAX_CONTEXT_MB);
}

bool nm_links_check_room(const NmContainer *container, Nmd__Link *const *links, size_t n_links,
                         GError **error)
{
    size_t bytes = 0;

    for (unsigned i = 0; i < container->fetches->len; i++)
        bytes += nmd__link__get_packed_size(((const NmFetch *)container->fetches->pdata[i])->link);
    for (size_t i = 0; i < n_links; i++)
        bytes += nmd__link__get_packed_size(links[i]);
    return check_link_count(container->fetches->len + n_links, error) &&
           (bytes <= (size_t)MAX_CONTEXT_MB << 20 ||
            error_set(error, NODE_ERROR_LIMIT,
                      "the names and URLs of the container's resources are over the limit of %d MB",
                      MAX_CONTEXT_MB));
}

static bool check_names(const Nmd__Start *start, GError **error)
{
    const char *names[] = {start->id, start->application, start->user};

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        if (!account_name_is_safe(names[i]))
            return error_set(error, NODE_ERROR_INVALID, "\"%s\" cannot name a directory", names[i]);
    }
    return strlen(start->id) <= MAX_ID_LENGTH ||
           error_set(error, NODE_ERROR_LIMIT, "the id %s is longer than %d bytes", start->id, MAX_ID_LENGTH);
}

static bool check_start(const NmNode *node, const Nmd__Start *start, GError **error)
{
    const NmApplication *application = nm_node_find_application(node, start->application);

    if (node->phase != NM_PHASE_RUNNING)
        return error_set(error, NODE_ERROR_UNAVAILABLE, "the node takes no new container while it is %s",
                         node->phase == NM_PHASE_STARTING ? "starting" : "draining or stopping");
    if (!check_names(start, error) || !nm_context_check(start->context, error) ||
        !nm_allocation_check(start->allocation, error))
        return false;
    if (nm_node_find_container(node, start->id) != NULL)
        return error_set(error, NODE_ERROR_IN_USE, "Container %s already is running on this node!!",
                         start->id);
    if (application != NULL && !g_str_equal(application->user, start->user))
        return error_set(error, NODE_ERROR_INVALID, "%s belongs to another user", application->id);
    for (size_t i = 0; i < start->context->n_service_data; i++) {
        const char *name = start->context->service_data[i]->name;

        if (nm_node_find_service(node, name) == NULL)
            return error_set(error, NODE_ERROR_NOT_FOUND, "The auxService:%s does not exist", name);
    }
    return true;
}

static NmApplication *add_application(NmNode *node, const Nmd__Start *start)
{
    Nmd__ApplicationRecord record = NMD__APPLICATION_RECORD__INIT;

    record.id = start->application;
    record.user = start->user;
    record.has_opaque = start->has_application_opaque;
    record.opaque = start->application_opaque;
    record.has_log_context = start->has_log_context;
    record.log_context = start->log_context;
    record.view_acl = start->view_acl;
    record.has_credentials = start->context->has_credentials;
    record.credentials = start->context->credentials;
    if (start->system_credentials.len > 0) {
        NM_SET(record, credentials, start->system_credentials);
        NM_SET(record, credentials_replaced, true);
    }
    NM_SET(record, standalone, start->requester != NULL);
    NM_SET(record, started_ms, nm_now_ms());
    NmApplication *application = nm_application_new(node, &record);

    nm_records_save_application(application);
    return application;
}

NmContainer *nm_node_start_container(NmNode *node, const Nmd__Start *start, GError **error)
{
    if (!check_start(node, start, error))
        return NULL;
    NmApplication *application = nm_node_find_application(node, start->application);
    NmContainer *container =
        nm_container_new(application != NULL ? application : add_application(node, start), start);

    g_message("%s: starting for %s, with %zu resources", container->id, container->user,
              start->context->n_links);
    container->timeline.requested_ms = nm_now_ms();
    nm_fetches_add(container, start->context->links, start->context->n_links, 0);
    nm_records_save_container(container);
    nm_node_announce_container(container, NM_CONTAINER_ADDED);
    nm_application_admit(container->application, container);
    return container;
}
