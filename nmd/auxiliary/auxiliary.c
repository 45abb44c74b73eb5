#include "nmd/auxiliary/auxiliary.h"
#include "common/conf/support.h"
#include "nmd/auxiliary/jvm.h"
#include <inttypes.h>
#include <string.h>

#define SERVICES_KEY "yarn.nodemanager.aux-services"
#define MANIFEST_KEY "yarn.nodemanager.aux-services.manifest.enabled"
#define METADATA_PREFIX "auxiliary/metadata/"
#define STOPPING_PREFIX "auxiliary/stopping/"

enum {
    START_TIMEOUT_S = 300,
    MAX_DATA_KB = 64,
    FIRST_PAUSE_MS = 100,
    LONGEST_PAUSE_MS = 30000,
    STEADY_US = 60 * G_USEC_PER_SEC, /* a JVM that lasted this long is restarted without delay again */
};

typedef struct {
    NmNode *node;
    GPtrArray *names;
    NmJvmCommand command;
    NmJvm *jvm;     /* NULL during the pause before a restart */
    unsigned timer; /* that pause, or the deadline of a start */
    unsigned pause_ms;
    int64_t started_us;
    GHashTable *stopping; /* ended applications that the services have not confirmed */
    bool holds_node, is_finishing;
} Auxiliary;

static bool launch(Auxiliary *auxiliary, GError **error);

static bool hosts(const Auxiliary *auxiliary, const char *service)
{
    return g_ptr_array_find_with_equal_func(auxiliary->names, service, g_str_equal, NULL);
}

static void send_data(Auxiliary *auxiliary, const char *service, const NmApplication *application,
                      const void *data, size_t size)
{
    /* It could fill the backlog alone, and so have the JVM killed again after each start. */
    if (size > (size_t)MAX_DATA_KB << 10) {
        g_warning("%s: its data for %s is over the limit of %d KB, and is not passed on", application->id,
                  service, MAX_DATA_KB);
        return;
    }

    g_autofree char *user = g_base64_encode((const guchar *)application->user, strlen(application->user));
    g_autofree char *encoded = g_base64_encode(data, size);

    if (auxiliary->jvm != NULL && !application->standalone)
        nm_jvm_send(auxiliary->jvm, "application-init %s %s %s %s", service, application->id, user, encoded);
}

static void on_data(void *state, const char *service, NmApplication *application, GBytes *data)
{
    send_data(state, service, application, g_bytes_get_data(data, NULL), g_bytes_get_size(data));
}

static void send_container(Auxiliary *auxiliary, const NmContainer *container, const char *event)
{
    const Nmd__Start *start = container->start;
    g_autofree char *user = g_base64_encode((const guchar *)container->user, strlen(container->user));

    if (auxiliary->jvm != NULL && !container->application->standalone)
        nm_jvm_send(auxiliary->jvm, "%s %s %s %" PRId64 " %d %s", event, container->id, user,
                    start->allocation->memory_mb, start->allocation->vcores,
                    start->application_master ? "APPLICATION_MASTER" : "TASK");
}

static void send_stop(void *application, void *, void *state)
{
    const Auxiliary *auxiliary = state;

    if (auxiliary->jvm != NULL)
        nm_jvm_send(auxiliary->jvm, "application-stop %s", (const char *)application);
}

/* Tells a new JVM of the live work, as a restarted NodeManager would. */
static void replay(void *element, void *state)
{
    const NmApplication *application = element;

    if (application->state >= NM_APP_RESOURCES_CLEANINGUP)
        return;
    for (const GList *link = application->containers.head; link != NULL; link = link->next) {
        if (((const NmContainer *)link->data)->state != NM_STATE_DONE)
            send_container(state, link->data, "container-init");
    }
    for (size_t i = 0; i < application->record->n_service_data; i++) {
        const Nmd__ServiceData *entry = application->record->service_data[i];

        if (hosts(state, entry->name))
            send_data(state, entry->name, application, entry->data.data, entry->data.len);
    }
}

static void set_stopping(Auxiliary *auxiliary, const char *application, bool stopping)
{
    g_autofree char *key = g_strconcat(STOPPING_PREFIX, application, NULL);

    if (stopping && g_hash_table_add(auxiliary->stopping, g_strdup(application)))
        nm_store_put(nm_node_get_store(auxiliary->node), key, "", 0);
    else if (!stopping && g_hash_table_remove(auxiliary->stopping, application))
        nm_store_delete(nm_node_get_store(auxiliary->node), key);
}

static void set_holding(Auxiliary *auxiliary, bool holding)
{
    if (holding == auxiliary->holds_node)
        return;
    auxiliary->holds_node = holding;
    if (holding)
        nm_node_hold(auxiliary->node);
    else
        nm_node_release(auxiliary->node);
}

static void publish(Auxiliary *auxiliary, const char *service, const void *data, size_t size)
{
    g_autoptr(GBytes) metadata = g_bytes_new(data, size);

    nm_node_add_service(auxiliary->node, service, metadata, on_data, auxiliary);
}

static void on_line(char **words, void *state)
{
    Auxiliary *auxiliary = state;
    unsigned count = g_strv_length(words);

    if (g_str_equal(words[0], "metadata") && count == 3 && hosts(auxiliary, words[1])) {
        gsize size = 0;
        g_autofree guchar *metadata = g_base64_decode(words[2], &size);
        g_autofree char *key = g_strconcat(METADATA_PREFIX, words[1], NULL);

        publish(auxiliary, words[1], metadata, size);
        nm_store_put(nm_node_get_store(auxiliary->node), key, metadata, size);
    } else if (g_str_equal(words[0], "stopped") && count == 2) {
        set_stopping(auxiliary, words[1], false);
    } else if (g_str_equal(words[0], "ready") && !auxiliary->is_finishing) {
        g_message("auxiliary services are running");
        g_clear_handle_id(&auxiliary->timer, g_source_remove);
        set_holding(auxiliary, false);
    }
}

static gboolean relaunch(void *state);

static void relaunch_later(Auxiliary *auxiliary, const char *cause)
{
    if (g_get_monotonic_time() - auxiliary->started_us >= STEADY_US)
        auxiliary->pause_ms = FIRST_PAUSE_MS;
    g_warning("auxiliary services: %s; starting them again in %u ms", cause, auxiliary->pause_ms);
    auxiliary->timer = g_timeout_add(auxiliary->pause_ms, relaunch, auxiliary);
    auxiliary->pause_ms = MIN(2 * auxiliary->pause_ms, LONGEST_PAUSE_MS);
}

static gboolean relaunch(void *state)
{
    Auxiliary *auxiliary = state;
    g_autoptr(GPtrArray) applications = nm_node_list_applications(auxiliary->node);
    g_autoptr(GError) error = NULL;

    auxiliary->timer = 0;
    if (launch(auxiliary, &error))
        g_ptr_array_foreach(applications, replay, auxiliary);
    else
        relaunch_later(auxiliary, error->message);
    return G_SOURCE_REMOVE;
}

static void on_jvm_exit(const char *how, void *state)
{
    Auxiliary *auxiliary = state;
    g_autofree char *cause = g_strconcat("their JVM ", how, NULL);

    g_clear_pointer(&auxiliary->jvm, nm_jvm_free);
    g_clear_handle_id(&auxiliary->timer, g_source_remove);
    if (auxiliary->is_finishing) {
        set_holding(auxiliary, false);
    } else if (auxiliary->holds_node) {
        g_autofree char *failure =
            g_strdup_printf("cannot start " SERVICES_KEY ": %s; its output above says why", cause);

        nm_node_shut_down(auxiliary->node, failure);
        set_holding(auxiliary, false);
    } else {
        relaunch_later(auxiliary, cause);
    }
}

static gboolean on_start_timeout(void *state)
{
    Auxiliary *auxiliary = state;

    g_warning("auxiliary services have not started in %d s", START_TIMEOUT_S);
    auxiliary->timer = 0;
    nm_jvm_kill(auxiliary->jvm);
    return G_SOURCE_REMOVE;
}

static bool launch(Auxiliary *auxiliary, GError **error)
{
    static const NmJvmHandlers handlers = {on_line, on_jvm_exit};

    auxiliary->started_us = g_get_monotonic_time();
    auxiliary->jvm = nm_jvm_start(&auxiliary->command, &handlers, auxiliary, error);
    if (auxiliary->jvm == NULL)
        return false;
    auxiliary->timer = g_timeout_add_seconds(START_TIMEOUT_S, on_start_timeout, auxiliary);
    g_hash_table_foreach(auxiliary->stopping, send_stop, auxiliary);
    return true;
}

static bool check_service(const Conf *conf, const char *name, GError **error)
{
    g_autofree char *class_key = g_strdup_printf(SERVICES_KEY ".%s.class", name);
    g_autofree char *remote_key = g_strdup_printf(SERVICES_KEY ".%s.remote-classpath", name);

    if (!g_regex_match_simple("^[A-Za-z_][A-Za-z0-9_]*$", name, G_REGEX_RAW, 0))
        return conf_reject(conf, SERVICES_KEY, error, "%s is not a name of letters, digits and _", name);
    if (conf_get(conf, class_key, NULL) == NULL)
        return conf_reject(conf, SERVICES_KEY, error, "%s needs a Java class in %s", name, class_key);
    return conf_get(conf, remote_key, NULL) == NULL ||
           conf_reject(conf, remote_key, error,
                       "not supported; copy the jars to the node and set .classpath");
}

static GPtrArray *read_names(const Conf *conf, GError **error)
{
    g_auto(GStrv) services = conf_get_list(conf, SERVICES_KEY, "");
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);

    if (conf_get_bool(conf, MANIFEST_KEY, false)) {
        conf_reject(conf, MANIFEST_KEY, error,
                    "manifests are not supported; list the services in " SERVICES_KEY);
        return NULL;
    }
    for (char **name = services; *name != NULL; name++) {
        if (support_service_is_built_in(conf, *name) ||
            g_ptr_array_find_with_equal_func(names, *name, g_str_equal, NULL))
            continue;
        if (!check_service(conf, *name, error))
            return NULL;
        g_ptr_array_add(names, g_strdup(*name));
    }
    return g_steal_pointer(&names);
}

bool nm_auxiliary_check(const Conf *conf, GError **error)
{
    g_autoptr(GPtrArray) names = read_names(conf, error);

    return names != NULL;
}

static void resume(const char *key, const void *value, size_t size, void *state)
{
    Auxiliary *auxiliary = state;
    const char *name = strrchr(key, '/') + 1;

    if (g_str_has_prefix(key, STOPPING_PREFIX))
        g_hash_table_add(auxiliary->stopping, g_strdup(name));
    else if (hosts(auxiliary, name))
        publish(auxiliary, name, value, size);
}

static void stop(void *state)
{
    Auxiliary *auxiliary = state;

    g_clear_handle_id(&auxiliary->timer, g_source_remove);
    g_clear_pointer(&auxiliary->jvm, nm_jvm_free);
    nm_jvm_command_clear(&auxiliary->command);
    g_hash_table_unref(auxiliary->stopping);
    g_ptr_array_unref(auxiliary->names);
    g_free(auxiliary);
}

static bool start(NmNode *node, void **state, GError **error)
{
    g_autoptr(GPtrArray) names = read_names(nm_node_get_conf(node), error);
    g_autoptr(GPtrArray) recovered = nm_node_list_applications(node);

    if (names == NULL || names->len == 0)
        return names != NULL;

    Auxiliary *auxiliary = g_new(Auxiliary, 1);
    *auxiliary = (Auxiliary){.node = node,
                             .names = g_ptr_array_ref(names),
                             .pause_ms = FIRST_PAUSE_MS,
                             .stopping = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    for (unsigned i = 0; i < names->len; i++)
        publish(auxiliary, g_ptr_array_index(names, i), NULL, 0);
    nm_store_foreach(nm_node_get_store(node), "auxiliary/", resume, auxiliary);
    if (!nm_jvm_command_prepare(&auxiliary->command, node, names, error) || !launch(auxiliary, error)) {
        stop(auxiliary);
        return false;
    }
    /* A node with running work neither waits for the JVM nor fails with it, and has the last metadata. */
    set_holding(auxiliary, recovered->len == 0);
    *state = auxiliary;
    return true;
}

static void on_node(void *state, NmNodeEvent event)
{
    Auxiliary *auxiliary = state;

    if (event != NM_NODE_STOPPING)
        return;
    auxiliary->is_finishing = true;
    g_clear_handle_id(&auxiliary->timer, g_source_remove);
    if (auxiliary->jvm != NULL) {
        nm_jvm_finish(auxiliary->jvm);
        set_holding(auxiliary, true);
    }
}

static void on_application(void *state, NmApplication *application, NmApplicationEvent event)
{
    if (event == NM_APPLICATION_ENDED && !application->standalone) {
        set_stopping(state, application->id, true);
        send_stop((char *)application->id, NULL, state);
    }
}

static void on_container(void *state, NmContainer *container, NmContainerEvent event)
{
    if (event == NM_CONTAINER_ADDED)
        send_container(state, container, "container-init");
    else if (event == NM_CONTAINER_DONE)
        send_container(state, container, "container-stop");
}

const NmModule nm_auxiliary_module = {
    .name = "auxiliary",
    .start = start,
    .stop = stop,
    .on_node = on_node,
    .on_application = on_application,
    .on_container = on_container,
};
