#include "nmd/yarn/convert.h"
#include "common/error.h"
#include "nmd/yarn/ids.h"
#include "proto/ipc/credentials.h"

/* Where Credentials name their format. */
enum {
    CREDENTIALS_FORMAT_OFFSET = 4
};

static char *or_empty(const char *text)
{
    return (char *)(text != NULL ? text : "");
}

static void append_origin(GString *uri, const Yarn__URL *url)
{
    g_string_append_printf(uri, "%s://", url->scheme);
    if (url->user_info != NULL) {
        g_string_append_uri_escaped(uri, url->user_info, G_URI_RESERVED_CHARS_ALLOWED_IN_USERINFO, false);
        g_string_append_c(uri, '@');
    }
    if (url->host != NULL) {
        g_string_append_uri_escaped(uri, url->host, "[:]", false);
        if (url->port > 0)
            g_string_append_printf(uri, ":%d", url->port);
    }
}

char *nm_convert_url(const Conf *conf, const Yarn__URL *url)
{
    GString *uri = g_string_new(NULL);
    const char *path = or_empty(url->file);

    if (url->scheme != NULL) {
        append_origin(uri, url);
    } else {
        g_string_append(uri, conf_get(conf, "fs.defaultFS", "file:///"));
        if (g_str_has_suffix(uri->str, "/"))
            g_string_truncate(uri, uri->len - 1);
    }
    if (path[0] != '/')
        g_string_append_c(uri, '/');
    g_string_append_uri_escaped(uri, path, G_URI_RESERVED_CHARS_ALLOWED_IN_PATH, false);
    return g_string_free(uri, false);
}

static const char *find_missing_part(const Yarn__LocalResource *resource)
{
    if (resource == NULL || resource->resource == NULL)
        return "URL";
    if (protobuf_c_enum_descriptor_get_value(&yarn__local_resource_type__descriptor, (int)resource->type) ==
            NULL ||
        !resource->has_type)
        return "type";
    if (protobuf_c_enum_descriptor_get_value(&yarn__local_resource_visibility__descriptor,
                                             (int)resource->visibility) == NULL ||
        !resource->has_visibility)
        return "visibility";
    return NULL;
}

static Locfs__Spec *convert_resource(const Conf *conf, const Yarn__LocalResource *resource, Arena *arena)
{
    Locfs__Spec *spec = arena_new_message(arena, &locfs__spec__descriptor);

    spec->url = arena_keep(arena, nm_convert_url(conf, resource->resource));
    spec->has_timestamp_ms = true;
    spec->timestamp_ms = resource->timestamp;
    /* locfs numbers both as YARN does. */
    spec->type = (Locfs__Type)resource->type;
    spec->visibility = (Locfs__Visibility)resource->visibility;
    spec->pattern = resource->pattern;
    return spec;
}

Nmd__Link **nm_convert_links(const Conf *conf, Yarn__StringLocalResourceMap *const *resources, size_t count,
                             Arena *arena, GError **error)
{
    Nmd__Link **links = arena_new_array(arena, count);

    for (size_t i = 0; i < count; i++) {
        const char *missing = find_missing_part(resources[i]->value);

        if (missing != NULL) {
            error_format(error, NODE_ERROR_INVALID, "Null resource %s for local resource %.1000s", missing,
                         or_empty(resources[i]->key));
            return NULL;
        }
        links[i] = arena_new_message(arena, &nmd__link__descriptor);
        links[i]->name = or_empty(resources[i]->key);
        links[i]->spec = convert_resource(conf, resources[i]->value, arena);
    }
    return links;
}

static void convert_environment(const Yarn__ContainerLaunchContext *from, Nmd__Context *to, Arena *arena)
{
    to->env = arena_new_array(arena, from->n_environment);
    for (size_t i = 0; i < from->n_environment; i++) {
        Nmd__Variable *variable = arena_new_message(arena, &nmd__variable__descriptor);

        variable->name = or_empty(from->environment[i]->key);
        variable->value = or_empty(from->environment[i]->value);
        to->env[to->n_env++] = variable;
    }
}

static bool convert_credentials(ProtobufCBinaryData tokens, Nmd__Context *to, Arena *arena, GError **error)
{
    g_autoptr(Rpc__Credentials) credentials = credentials_parse(slice_of_field(tokens), error);

    if (credentials == NULL) {
        g_prefix_error(error, "cannot read the container's tokens: ");
        return false;
    }
    to->has_credentials = true;
    to->credentials = tokens;
    if (tokens.len <= CREDENTIALS_FORMAT_OFFSET || tokens.data[CREDENTIALS_FORMAT_OFFSET] != 0)
        to->credentials.data = arena_keep(
            arena, g_bytes_unref_to_data(credentials_serialize(credentials), &to->credentials.len));
    return true;
}

static void convert_service_data(const Yarn__ContainerLaunchContext *from, Nmd__Context *to, Arena *arena)
{
    to->service_data = arena_new_array(arena, from->n_service_data);
    for (size_t i = 0; i < from->n_service_data; i++) {
        Nmd__ServiceData *data = arena_new_message(arena, &nmd__service_data__descriptor);

        data->name = or_empty(from->service_data[i]->key);
        data->data = from->service_data[i]->value;
        to->service_data[to->n_service_data++] = data;
    }
}

static Nmd__Retry *convert_retry(const Yarn__ContainerRetryContext *from, Arena *arena)
{
    if (from == NULL || from->retry_policy == YARN__CONTAINER_RETRY_POLICY__NEVER_RETRY)
        return NULL;

    Nmd__Retry *retry = arena_new_message(arena, &nmd__retry__descriptor);
    retry->has_listed_only = retry->has_max_retries = retry->has_interval_ms = retry->has_window_ms = true;
    retry->listed_only = from->retry_policy != YARN__CONTAINER_RETRY_POLICY__RETRY_ON_ALL_ERRORS;
    retry->codes = from->error_codes;
    retry->n_codes = from->n_error_codes;
    retry->max_retries = from->max_retries;
    retry->interval_ms = from->retry_interval;
    retry->window_ms = from->failures_validity_interval;
    return retry;
}

Nmd__Context *nm_convert_context(const Conf *conf, const Yarn__ContainerLaunchContext *context, Arena *arena,
                                 GError **error)
{
    if (context == NULL) {
        error_format(error, NODE_ERROR_INVALID, "the request has no launch context");
        return NULL;
    }

    Nmd__Context *result = arena_new_message(arena, &nmd__context__descriptor);
    result->links =
        nm_convert_links(conf, context->local_resources, context->n_local_resources, arena, error);
    result->n_links = context->n_local_resources;
    if (result->links == NULL || !convert_credentials(context->tokens, result, arena, error))
        return NULL;
    convert_environment(context, result, arena);
    convert_service_data(context, result, arena);
    result->commands = context->command;
    result->n_commands = context->n_command;
    result->retry = convert_retry(context->container_retry_context, arena);
    return result;
}

Nmd__Allocation *nm_convert_allocation(const Rpc__Token *token, const Yarn__ContainerTokenIdentifier *grant,
                                       Arena *arena)
{
    Nmd__Allocation *allocation = arena_new_message(arena, &nmd__allocation__descriptor);

    allocation->memory_mb = grant->resource->memory;
    allocation->vcores = grant->resource->virtual_cores;
    allocation->has_opportunistic = allocation->has_version = allocation->has_opaque = true;
    allocation->opportunistic = grant->execution_type == YARN__EXECUTION_TYPE__OPPORTUNISTIC;
    allocation->version = grant->version;
    allocation->opaque = token->identifier;
    return allocation;
}

static char *find_view_acl(const Yarn__ContainerLaunchContext *context)
{
    for (size_t i = 0; i < context->n_application_acls; i++) {
        if (context->application_acls[i]->access_type == YARN__APPLICATION_ACCESS_TYPE__APPACCESS_VIEW_APP)
            return context->application_acls[i]->acl;
    }
    return NULL;
}

Nmd__Start *nm_convert_start(const Conf *conf, const Yarn__StartContainerRequest *request,
                             const Yarn__ContainerTokenIdentifier *grant, Arena *arena, GError **error)
{
    Nmd__Start *start = arena_new_message(arena, &nmd__start__descriptor);

    start->context = nm_convert_context(conf, request->container_launch_context, arena, error);
    if (start->context == NULL)
        return NULL;
    start->id = arena_keep(arena, nm_container_id_format(grant->container_id));
    start->application =
        arena_keep(arena, nm_application_id_format(grant->container_id->app_attempt_id->application_id));
    start->user = grant->app_submitter;
    start->allocation = nm_convert_allocation(request->container_token, grant, arena);
    start->has_application_master = true;
    start->application_master =
        grant->has_container_type && grant->container_type == YARN__CONTAINER_TYPE__APPLICATION_MASTER;
    start->view_acl = find_view_acl(request->container_launch_context);
    start->has_log_context = grant->log_aggregation_context != NULL;
    if (start->has_log_context)
        start->log_context = arena_pack(arena, &grant->log_aggregation_context->base);
    return start;
}
