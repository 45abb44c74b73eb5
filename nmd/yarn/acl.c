#include "nmd/yarn/acl.h"
#include "common/error.h"
#include "nmd/web/acl.h"
#include "proto/ipc/address.h"
#include <arpa/inet.h>
#include <string.h>

#define SERVICE_KEY "security.containermanagement.protocol."
#define DEFAULT_KEY "security.service.authorization.default."

enum {
    ADDRESS_BITS = 128,
    IPV4_BITS = 32,
};

/* IPv4 addresses are kept in their IPv6 form. */
typedef struct {
    struct in6_addr address;
    unsigned prefix_bits;
} Network;

typedef struct {
    char *users;
    GArray *networks;
} List;

struct NmServiceAcl {
    const Conf *conf;
    bool enabled;
    List admitted, blocked;
};

static bool parse_address(const char *text, struct in6_addr *address)
{
    g_autofree char *mapped = g_strconcat(strchr(text, ':') == NULL ? "::ffff:" : "", text, NULL);

    return inet_pton(AF_INET6, mapped, address) == 1;
}

static bool parse_network(const char *text, Network *network)
{
    g_auto(GStrv) parts = g_strsplit(text, "/", 2);
    guint64 most = strchr(text, ':') == NULL ? IPV4_BITS : ADDRESS_BITS;
    guint64 bits = most;

    if (!parse_address(parts[0], &network->address) ||
        (parts[1] != NULL && !g_ascii_string_to_unsigned(parts[1], 10, 0, most, &bits, NULL)))
        return false;
    network->prefix_bits = (unsigned)(ADDRESS_BITS - most + bits);
    return true;
}

static bool add_hosts(GArray *networks, const char *entry)
{
    Network network = {};

    if (strcmp(entry, "*") == 0 || parse_network(entry, &network)) {
        g_array_append_val(networks, network);
        return true;
    }
    if (strchr(entry, '/') != NULL)
        return false;

    g_auto(GStrv) addresses = address_get_numbers(entry);
    if (addresses[0] == NULL)
        g_warning("%s, which a service ACL names, has no address", entry);
    for (char **address = addresses; *address != NULL; address++) {
        if (parse_network(*address, &network))
            g_array_append_val(networks, network);
    }
    return true;
}

static char *choose_key(const Conf *conf, const char *suffix)
{
    g_autofree char *own = g_strconcat(SERVICE_KEY, suffix, NULL);

    return conf_get_raw(conf, own, NULL) != NULL ? g_steal_pointer(&own)
                                                 : g_strconcat(DEFAULT_KEY, suffix, NULL);
}

/* Our callers are in no group, and looking that up would block. */
static char *without_groups(const char *acl)
{
    return g_str_has_suffix(acl, " *") ? g_strdup("*") : g_strndup(acl, strcspn(acl, " "));
}

static bool read_list(const Conf *conf, bool blocked, List *list, GError **error)
{
    g_autofree char *users_key = choose_key(conf, blocked ? "acl.blocked" : "acl");
    g_autofree char *hosts_key = choose_key(conf, blocked ? "hosts.blocked" : "hosts");
    g_auto(GStrv) hosts = conf_get_list(conf, hosts_key, blocked ? "" : "*");

    list->users = without_groups(conf_get_raw(conf, users_key, blocked ? "" : "*"));
    list->networks = g_array_new(false, false, sizeof(Network));
    for (char **host = hosts; *host != NULL; host++) {
        if (!add_hosts(list->networks, *host))
            return conf_reject(conf, hosts_key, error, "%s is not a network such as 10.1.0.0/16", *host);
    }
    return true;
}

NmServiceAcl *nm_service_acl_new(const Conf *conf, GError **error)
{
    g_autoptr(NmServiceAcl) acl = g_new0(NmServiceAcl, 1);

    acl->conf = conf;
    acl->enabled = conf_get_bool(conf, "hadoop.security.authorization", false);
    if (acl->enabled &&
        (!read_list(conf, false, &acl->admitted, error) || !read_list(conf, true, &acl->blocked, error)))
        return NULL;
    return g_steal_pointer(&acl);
}

static void clear_list(List *list)
{
    g_free(list->users);
    g_clear_pointer(&list->networks, g_array_unref);
}

void nm_service_acl_free(NmServiceAcl *acl)
{
    clear_list(&acl->admitted);
    clear_list(&acl->blocked);
    g_free(acl);
}

static bool is_in_network(const Network *network, const struct in6_addr *address)
{
    for (unsigned bit = 0; bit < network->prefix_bits; bit++) {
        if (((network->address.s6_addr[bit / 8] ^ address->s6_addr[bit / 8]) & (0x80 >> bit % 8)) != 0)
            return false;
    }
    return true;
}

static bool has_host(const List *list, const struct in6_addr *address)
{
    for (unsigned i = 0; i < list->networks->len; i++) {
        if (is_in_network(&g_array_index(list->networks, Network, i), address))
            return true;
    }
    return false;
}

bool nm_service_acl_check(const NmServiceAcl *acl, const char *user, const char *address, GError **error)
{
    struct in6_addr host;

    if (!acl->enabled)
        return true;
    if (!nm_acl_allows(acl->conf, acl->admitted.users, user) ||
        nm_acl_allows(acl->conf, acl->blocked.users, user))
        return error_set(
            error, NODE_ERROR_DENIED,
            "User %s is not authorized for protocol ContainerManagementProtocolPB: denied by configured ACL",
            user);
    if (!parse_address(address, &host) || !has_host(&acl->admitted, &host) || has_host(&acl->blocked, &host))
        return error_set(error, NODE_ERROR_DENIED,
                         "Host %s is not authorized for protocol ContainerManagementProtocolPB", address);
    return true;
}
