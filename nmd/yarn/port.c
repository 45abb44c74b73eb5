#include "nmd/yarn/port.h"
#include "common/fd.h"
#include "nmd/yarn/methods.h"
#include "proto/ipc/address.h"
#include "proto/ipc_server/listen.h"
#include "proto/ipc_server/server.h"
#include <string.h>
#include <sys/resource.h>

#define ADDRESS "yarn.nodemanager.address"

enum {
    DEFAULT_MAX_CONNECTIONS = 4096,
    /* Room for 100,000 resources. */
    MAX_REQUEST_BYTES = 32 << 20,
};

struct NmPort {
    int listen_fd;
    NmServiceAcl *acl;
    NmMethods methods;
    RpcProtocol protocol;
    RpcServerLimits limits;
    RpcServer *server;
};

static bool read_limits(NmPort *port, const Conf *conf, GError **error)
{
    int64_t request_bytes = MAX_REQUEST_BYTES;
    int64_t connections = 0;
    struct rlimit files = {RLIM_INFINITY, RLIM_INFINITY};

    port->limits.idle_timeout_ms = 120000;
    if (!conf_get_int(conf, "ipc.maximum.data.length", 1, INT32_MAX, &request_bytes, error) ||
        !conf_get_int(conf, "ipc.server.max.connections", INT32_MIN, INT32_MAX, &connections, error) ||
        !conf_get_duration_ms(conf, "nmd.rpc.idle-timeout-ms", 1, &port->limits.idle_timeout_ms, error))
        return false;
    if (port->limits.idle_timeout_ms < 1 || port->limits.idle_timeout_ms > INT32_MAX)
        return conf_reject(conf, "nmd.rpc.idle-timeout-ms", error, "must be from 1 ms to 24 days");
    /* Clients must leave descriptors for containers and the shuffle. */
    getrlimit(RLIMIT_NOFILE, &files);
    port->limits.max_connections =
        (unsigned)MIN((rlim_t)(connections > 0 ? connections : DEFAULT_MAX_CONNECTIONS), files.rlim_cur / 4);
    port->protocol.max_request_bytes = (uint32_t)MIN(request_bytes, MAX_REQUEST_BYTES);
    port->limits.max_buffered_bytes = (size_t)4 * MAX_REQUEST_BYTES;
    return true;
}

/* Like stock, the node goes by the name that its address maps back to. */
static bool name_node(NmMember *member, const char *host, GError **error)
{
    bool wildcard = host[strspn(host, "0.:")] == '\0';

    member->ip_address = listen_get_address(wildcard ? g_get_host_name() : host, error);
    if (member->ip_address == NULL)
        return false;
    member->id.host = address_get_canonical_name(member->ip_address);
    return true;
}

/* Returns the host. *number is 0 for any port. */
static char *read_address(const Conf *conf, uint16_t *number, GError **error)
{
    g_autofree char *fallback =
        g_strconcat(conf_get(conf, "yarn.nodemanager.hostname", "0.0.0.0"), ":0", NULL);
    g_autofree char *address = g_strdup(conf_get(conf, ADDRESS, fallback));
    g_autoptr(GError) why = NULL;
    bool any_port = g_str_has_suffix(address, ":0") || strchr(address, ':') == NULL;

    if (any_port && conf_get_bool(conf, "yarn.nodemanager.recovery.enabled", false)) {
        conf_reject(conf, ADDRESS, error, "recovery needs a fixed port, such as 0.0.0.0:45454");
        return NULL;
    }
    if (g_str_has_suffix(address, ":0"))
        *strrchr(address, ':') = '\0';
    *number = 1;

    char *host = address_split(address, number, &why);
    if (any_port)
        *number = 0;
    if (host == NULL)
        conf_reject(conf, ADDRESS, error, "%s", why->message);
    return host;
}

static bool listen_as_configured(NmPort *port, NmMember *member, const Conf *conf, GError **error)
{
    uint16_t number = 0;
    g_autofree char *host = read_address(conf, &number, error);
    g_autoptr(GError) why = NULL;

    if (host == NULL)
        return false;
    if (name_node(member, host, &why))
        port->listen_fd = listen_on_host(conf_get(conf, "yarn.nodemanager.bind-host", host), &number, &why);
    if (why != NULL)
        return conf_reject(conf, ADDRESS, error, "%s", why->message);
    member->id.port = number;
    return true;
}

bool nm_port_check(const Conf *conf, GError **error)
{
    NmPort port = {};
    uint16_t number = 0;
    g_autofree char *host = read_address(conf, &number, error);
    g_autoptr(NmServiceAcl) acl = host != NULL ? nm_service_acl_new(conf, error) : NULL;

    return acl != NULL && read_limits(&port, conf, error);
}

NmPort *nm_port_open(NmMember *member, GError **error)
{
    const Conf *conf = nm_node_get_conf(member->node);
    NmPort *port = g_new0(NmPort, 1);

    port->listen_fd = -1;
    port->acl = nm_service_acl_new(conf, error);
    port->methods = (NmMethods){member, port->acl};
    port->protocol = nm_methods_describe(&port->methods);
    port->protocol.protection = security_get_rpc_protection(nm_node_get_security(member->node));
    if (port->acl == NULL || !read_limits(port, conf, error) ||
        !listen_as_configured(port, member, conf, error))
        g_clear_pointer(&port, nm_port_free);
    return port;
}

void nm_port_free(NmPort *port)
{
    g_clear_pointer(&port->server, rpc_server_free);
    g_clear_pointer(&port->acl, nm_service_acl_free);
    fd_clear(&port->listen_fd);
    g_free(port);
}

void nm_port_serve(NmPort *port)
{
    if (port->server == NULL)
        port->server = rpc_server_new(fd_steal(&port->listen_fd), &port->protocol, &port->limits);
}
