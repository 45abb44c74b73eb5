#include "nmd/control/client.h"
#include <unistd.h>

enum {
    MAX_COMMAND_BYTES = 200
};

static char *summarize_command(const Nmd__Context *context)
{
    g_autoptr(GString) text = g_string_new(NULL);

    for (size_t i = 0; i < context->n_commands && text->len < MAX_COMMAND_BYTES; i++)
        g_string_append_printf(text, "%s%.*s", i > 0 ? " " : "", MAX_COMMAND_BYTES, context->commands[i]);
    return g_utf8_make_valid(text->str, MIN((gssize)text->len, MAX_COMMAND_BYTES));
}

static Nmd__Fetch describe_fetch(const NmFetch *fetch)
{
    Nmd__Fetch message = NMD__FETCH__INIT;

    message.link = fetch->link->name;
    message.url = fetch->link->spec->url;
    message.error = fetch->error;
    if (fetch->state == NM_FETCH_READY) {
        NM_SET(message, resource_id, fetch->resource_id);
        NM_SET(message, cached, fetch->cached);
        NM_SET(message, ready_ms, fetch->ready_ms);
        NM_SET(message, blocked_us, fetch->blocked_us);
    }
    return message;
}

#define SET_UNLESS_ZERO(message, field, value) \
    ((message).field = (value), (message).has_##field = (value) != 0)

Nmd__Container *nm_report_container(const NmContainer *container, bool with_fetches)
{
    unsigned n_fetches = with_fetches ? container->fetches->len : 0;
    g_autofree Nmd__Fetch *fetches = g_new(Nmd__Fetch, n_fetches);
    g_autofree Nmd__Fetch **list = g_new(Nmd__Fetch *, n_fetches);
    g_autofree char *command = summarize_command(container->start->context);
    Nmd__Container message = NMD__CONTAINER__INIT;

    message.id = (char *)container->id;
    message.application = (char *)container->application->id;
    message.user = (char *)container->user;
    message.state = (char *)nm_container_get_state_name(container);
    message.has_exit_status = container->state == NM_STATE_DONE;
    message.exit_status = container->exit_status;
    message.diagnostics = container->diagnostics->len > 0 ? container->diagnostics->str : NULL;
    message.command = command;
    SET_UNLESS_ZERO(message, pid, (uint32_t)container->pid);
    SET_UNLESS_ZERO(message, memory_mb, container->start->allocation->memory_mb);
    SET_UNLESS_ZERO(message, vcores, container->start->allocation->vcores);
    SET_UNLESS_ZERO(message, used_memory_bytes, container->usage.physical_bytes);
    SET_UNLESS_ZERO(message, requested_ms, container->timeline.requested_ms);
    SET_UNLESS_ZERO(message, localized_ms, container->timeline.localized_ms);
    SET_UNLESS_ZERO(message, launched_ms, container->timeline.launched_ms);
    SET_UNLESS_ZERO(message, ended_ms, container->timeline.ended_ms);
    NM_SET(message, blocked_us, container->blocked_us);
    message.held_up_by = container->held_up_by != NULL ? container->held_up_by->link->spec->url : NULL;
    message.work_dir = container->work_dir;
    message.log_dir = container->log_dir;
    for (unsigned i = 0; i < n_fetches; i++) {
        fetches[i] = describe_fetch(container->fetches->pdata[i]);
        list[i] = &fetches[i];
    }
    message.fetches = list;
    message.n_fetches = n_fetches;
    return proto_copy(&message.base);
}

static GPtrArray *describe_dirs(const NmDirs *dirs)
{
    GPtrArray *list = g_ptr_array_new_with_free_func(g_free);

    for (unsigned i = 0; i < dirs->count; i++) {
        Nmd__Dir *dir = g_new(Nmd__Dir, 1);

        nmd__dir__init(dir);
        dir->path = dirs->dirs[i].path;
        dir->problem = dirs->dirs[i].problem;
        g_ptr_array_add(list, dir);
    }
    return list;
}

static unsigned count_live_containers(const NmNode *node)
{
    GHashTableIter iter;
    unsigned count = 0;

    g_hash_table_iter_init(&iter, node->applications);
    for (void *application; g_hash_table_iter_next(&iter, NULL, &application);)
        count += ((const NmApplication *)application)->priv->n_live;
    return count;
}

Nmd__Status *nm_report_status(const NmNode *node)
{
    static const char *const phases[] = {"STARTING", "RUNNING", "DRAINING", "STOPPING"};
    const NmIdentity *identity = &node->identity;
    g_autofree char *node_id = g_strdup_printf("%s:%d", identity->host, identity->port);
    g_autofree char *problem = nm_node_get_health_problem(node);
    g_autoptr(GPtrArray) local_dirs = describe_dirs(node->local_dirs);
    g_autoptr(GPtrArray) log_dirs = describe_dirs(node->log_dirs);
    NmLoad load = nm_node_get_load(node);
    Nmd__Status status = NMD__STATUS__INIT;

    status.version = VERSION;
    status.pid = (uint32_t)getpid();
    status.state = (char *)phases[node->phase];
    status.started_ms = identity->started_ms;
    status.locfs_connected = nm_localizer_is_attached(node->localizer);
    status.node_id = identity->port != 0 ? node_id : NULL;
    status.resource_manager = identity->resource_manager;
    SET_UNLESS_ZERO(status, http_port, (uint32_t)identity->http_port);
    status.health_problem = problem;
    status.applications = g_hash_table_size(node->applications);
    status.containers = count_live_containers(node);
    status.memory_mb = load.memory_mb;
    status.allocated_memory_mb = load.allocated_memory_mb;
    status.vcores = load.vcores;
    status.allocated_vcores = load.allocated_vcores;
    status.local_dirs = (Nmd__Dir **)local_dirs->pdata;
    status.n_local_dirs = local_dirs->len;
    status.log_dirs = (Nmd__Dir **)log_dirs->pdata;
    status.n_log_dirs = log_dirs->len;
    status.recovery = node->settings.recovery;
    return proto_copy(&status.base);
}
