#include "nmd/yarn/yarn.h"
#include "nmd/yarn/link.h"
#include "nmd/yarn/port.h"
#include "nmd/yarn/provider.h"
#include "nmd/yarn/settings.h"

typedef struct {
    NmMember member;
    NmPort *port;
    NmExchange *exchange;
    NmLink *link;
} Yarn;

static void stop(void *state)
{
    Yarn *yarn = state;

    g_clear_pointer(&yarn->link, nm_link_free);
    g_clear_pointer(&yarn->exchange, nm_exchange_free);
    g_clear_pointer(&yarn->port, nm_port_free);
    nm_keys_free(yarn->member.keys);
    nm_departed_free(yarn->member.departed);
    g_hash_table_unref(yarn->member.increased);
    g_hash_table_unref(yarn->member.system_credentials);
    g_free(yarn->member.id.host);
    g_free(yarn->member.ip_address);
    g_free(yarn);
}

static void on_registered(void *data)
{
    const Yarn *yarn = data;

    nm_port_serve(yarn->port);
}

static bool set_up(Yarn *yarn, const Conf *conf, GError **error)
{
    NmMember *member = &yarn->member;

    if (!conf_get_int(conf, "yarn.nodemanager.duration-to-track-stopped-containers", 0, INT32_MAX,
                      &member->track_stopped_ms, error))
        return false;
    yarn->port = nm_port_open(member, error);
    if (yarn->port != NULL)
        yarn->exchange = nm_exchange_new(member, error);
    if (yarn->exchange != NULL)
        yarn->link = nm_link_new(member, yarn->exchange, on_registered, yarn, error);
    return yarn->link != NULL;
}

bool nm_yarn_check(const Conf *conf, Security *security, GError **error)
{
    g_autoptr(Arena) arena = arena_new();
    Yarn__Resource resource = YARN__RESOURCE__INIT;

    return !nm_settings_name_resource_manager(conf) ||
           (nm_port_check(conf, error) && nm_settings_add_resource_types(conf, &resource, arena, error) &&
            nm_provider_check(conf, NM_PROVIDE_LABELS, error) &&
            nm_provider_check(conf, NM_PROVIDE_ATTRIBUTES, error) && nm_link_check(conf, security, error));
}

static bool start(NmNode *node, void **state, GError **error)
{
    const Conf *conf = nm_node_get_conf(node);
    if (!nm_settings_name_resource_manager(conf))
        return true;

    Yarn *yarn = g_new0(Yarn, 1);
    yarn->member = (NmMember){
        .node = node,
        .id = YARN__NODE_ID__INIT,
        .keys = nm_keys_new(nm_node_get_store(node)),
        .departed = nm_departed_new(nm_node_get_store(node)),
        .track_stopped_ms = 600000,
        .increased = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .system_credentials =
            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref),
    };
    if (!set_up(yarn, conf, error)) {
        stop(yarn);
        return false;
    }

    NmIdentity *identity = nm_node_get_identity(node);
    g_free(identity->host);
    identity->host = g_strdup(yarn->member.id.host);
    identity->port = yarn->member.id.port;
    *state = yarn;
    return true;
}

static void on_node(void *state, NmNodeEvent event)
{
    Yarn *yarn = state;

    if (event == NM_NODE_READY) {
        /* With recovered keys, ApplicationMasters are served even while the ResourceManager is away. */
        if (nm_keys_get_current(yarn->member.keys, NM_KEY_NM_TOKEN) != NULL)
            nm_port_serve(yarn->port);
        nm_link_join(yarn->link);
    } else if (event == NM_NODE_HEALTH_CHANGED) {
        nm_link_hurry(yarn->link);
    } else if (event == NM_NODE_STOPPING && !nm_node_leaves_containers(yarn->member.node)) {
        nm_link_leave(yarn->link);
    }
}

static void on_application(void *state, NmApplication *application, NmApplicationEvent event)
{
    Yarn *yarn = state;

    if (event == NM_APPLICATION_FINISHED) {
        nm_keys_forget_application(yarn->member.keys, application->id);
        g_hash_table_remove(yarn->member.system_credentials, application->id);
    }
}

static void on_container(void *state, NmContainer *container, NmContainerEvent event)
{
    Yarn *yarn = state;

    if (container->application->standalone)
        return;
    if (event == NM_CONTAINER_DONE) {
        nm_link_hurry(yarn->link);
    } else if (event == NM_CONTAINER_FORGOTTEN) {
        nm_exchange_see_off(yarn->exchange, container);
        nm_member_see_off(&yarn->member, container);
    }
}

const NmModule nm_yarn_module = {
    .name = "yarn",
    .start = start,
    .stop = stop,
    .on_node = on_node,
    .on_application = on_application,
    .on_container = on_container,
};
