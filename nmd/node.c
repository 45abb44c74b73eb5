#include "nmd/core.h"

const Conf *nm_node_get_conf(const NmNode *node)
{
    return node->conf;
}

Pool *nm_node_get_pool(const NmNode *node)
{
    return node->pool;
}

Security *nm_node_get_security(const NmNode *node)
{
    return node->security;
}

NmStore *nm_node_get_store(const NmNode *node)
{
    return node->store;
}

const char *nm_node_get_state_dir(const NmNode *node)
{
    return node->state_dir;
}

const Account *nm_node_get_account(const NmNode *node)
{
    return node->account;
}

NmIdentity *nm_node_get_identity(NmNode *node)
{
    return &node->identity;
}

NmPhase nm_node_get_phase(const NmNode *node)
{
    return node->phase;
}

NmDirs *nm_node_get_local_dirs(const NmNode *node)
{
    return node->local_dirs;
}

NmDirs *nm_node_get_log_dirs(const NmNode *node)
{
    return node->log_dirs;
}

static const NmStartedModule *module_at(const NmNode *node, unsigned index)
{
    return &g_array_index(node->modules, NmStartedModule, index);
}

void *nm_node_get_module(const NmNode *node, const NmModule *module)
{
    for (unsigned i = 0; i < node->modules->len; i++) {
        if (module_at(node, i)->module == module)
            return module_at(node, i)->state;
    }
    return NULL;
}

static void tell_of_node(void *object, int event)
{
    NmNode *node = object;

    for (unsigned i = 0; i < node->modules->len; i++) {
        if (module_at(node, i)->module->on_node != NULL)
            module_at(node, i)->module->on_node(module_at(node, i)->state, event);
    }
}

static void tell_of_application(void *object, int event)
{
    NmApplication *application = object;
    const NmNode *node = application->node;

    for (unsigned i = 0; i < node->modules->len; i++) {
        if (module_at(node, i)->module->on_application != NULL)
            module_at(node, i)->module->on_application(module_at(node, i)->state, application, event);
    }
}

static void tell_of_container(void *object, int event)
{
    NmContainer *container = object;
    const NmNode *node = nm_container_get_node(container);

    for (unsigned i = 0; i < node->modules->len; i++) {
        if (module_at(node, i)->module->on_container != NULL)
            module_at(node, i)->module->on_container(module_at(node, i)->state, container, event);
    }
}

void nm_node_announce(NmNode *node, NmNodeEvent event)
{
    nm_dispatcher_post(node->dispatcher, tell_of_node, node, (int)event, NULL);
}

void nm_node_announce_application(NmApplication *application, NmApplicationEvent event)
{
    nm_dispatcher_post(application->node->dispatcher, tell_of_application, nm_application_ref(application),
                       (int)event, nm_application_unref);
}

void nm_node_announce_container(NmContainer *container, NmContainerEvent event)
{
    nm_dispatcher_post(nm_container_get_node(container)->dispatcher, tell_of_container,
                       nm_container_ref(container), (int)event, nm_container_unref);
}

static void append_problem(GString *report, const char *problem)
{
    if (problem != NULL)
        g_string_append_printf(report, "%s%s", report->len > 0 ? "; " : "", problem);
}

char *nm_node_describe_disk_shortage(const NmNode *node)
{
    double fraction = node->settings.min_healthy_fraction;
    g_autofree char *local = nm_dirs_describe_shortage(node->local_dirs, "local", fraction);
    g_autofree char *log = nm_dirs_describe_shortage(node->log_dirs, "log", fraction);
    GString *report = g_string_new(local);

    append_problem(report, log);
    return g_string_free(report, report->len == 0);
}

char *nm_node_get_health_problem(const NmNode *node)
{
    g_autofree char *shortage = nm_node_describe_disk_shortage(node);
    GString *report = g_string_new(shortage);
    GHashTableIter iter;

    g_hash_table_iter_init(&iter, node->health_problems);
    for (void *problem; g_hash_table_iter_next(&iter, NULL, &problem);)
        append_problem(report, problem);
    return g_string_free(report, shortage == NULL && g_hash_table_size(node->health_problems) == 0);
}

void nm_node_set_health_problem(NmNode *node, const char *source, const char *problem)
{
    if (g_strcmp0(g_hash_table_lookup(node->health_problems, source), problem) == 0)
        return;
    if (problem == NULL)
        g_hash_table_remove(node->health_problems, source);
    else
        g_hash_table_insert(node->health_problems, g_strdup(source), g_strdup(problem));
    nm_node_announce(node, NM_NODE_HEALTH_CHANGED);
}

NmContainer *nm_node_find_container(const NmNode *node, const char *id)
{
    return g_hash_table_lookup(node->containers, id);
}

NmApplication *nm_node_find_application(const NmNode *node, const char *id)
{
    return g_hash_table_lookup(node->applications, id);
}

static GPtrArray *list_sorted(GHashTable *table, GCompareFunc compare)
{
    GPtrArray *list = g_ptr_array_sized_new(g_hash_table_size(table));
    GHashTableIter iter;

    g_hash_table_iter_init(&iter, table);
    for (void *value; g_hash_table_iter_next(&iter, NULL, &value);)
        g_ptr_array_add(list, value);
    g_ptr_array_sort(list, compare);
    return list;
}

static int compare_containers(const void *a, const void *b)
{
    return (*(NmContainer *const *)a)->priv->serial < (*(NmContainer *const *)b)->priv->serial ? -1 : 1;
}

static int compare_applications(const void *a, const void *b)
{
    return (*(NmApplication *const *)a)->priv->serial < (*(NmApplication *const *)b)->priv->serial ? -1 : 1;
}

GPtrArray *nm_node_list_containers(const NmNode *node)
{
    return list_sorted(node->containers, compare_containers);
}

GPtrArray *nm_node_list_applications(const NmNode *node)
{
    return list_sorted(node->applications, compare_applications);
}

const NmService *nm_node_find_service(const NmNode *node, const char *name)
{
    for (unsigned i = 0; i < node->services->len; i++) {
        if (g_str_equal(((const NmService *)node->services->pdata[i])->name, name))
            return node->services->pdata[i];
    }
    return NULL;
}

void nm_node_add_service(NmNode *node, const char *name, GBytes *metadata, NmServiceFunc on_data, void *state)
{
    NmService *service = (NmService *)nm_node_find_service(node, name);

    if (service == NULL) {
        service = g_new0(NmService, 1);
        service->name = g_strdup(name);
        g_ptr_array_add(node->services, service);
    }
    GBytes *old = service->metadata;

    service->metadata = metadata != NULL ? g_bytes_ref(metadata) : g_bytes_new_static("", 0);
    g_bytes_unref(old);
    service->on_data = on_data;
    service->state = state;
}

const GPtrArray *nm_node_get_services(const NmNode *node)
{
    return node->services;
}
