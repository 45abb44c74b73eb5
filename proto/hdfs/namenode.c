#include "common/error.h"
#include "proto/hdfs/mount_table.h"
#include "proto/hdfs/state.h"
#include "proto/ipc/address.h"
#include "proto/ipc/stream.h"
#include <string.h>

enum {
    DEFAULT_PORT = 8020,
    MAX_NAMENODES = 256,
    /* A DataNode closes an idle connection after 4 s. */
    DATANODE_IDLE_MS = 3000,
};

#define DEFAULTS_LIFETIME_US G_TIME_SPAN_HOUR

PROTO_AUTOPTR(Hdfs__GetFileInfoResponse)
PROTO_AUTOPTR(Hdfs__GetServerDefaultsResponse)

/* We retry more often than Hadoop's client does, and for as long as it would. */
static bool read_patience(Hdfs *hdfs, GError **error)
{
    const Conf *conf = hdfs->conf;
    const int64_t most = 1000000;
    int64_t retries = 10;
    int64_t interval_ms = 1000;
    int64_t failovers = 15;
    int64_t pause_ms = 500;
    int64_t max_pause_ms = 15000;
    int64_t failover_ms = 0;

    if (!conf_get_int(conf, "ipc.client.connect.max.retries", 0, most, &retries, error) ||
        !conf_get_int(conf, "ipc.client.connect.retry.interval", 0, INT_MAX, &interval_ms, error) ||
        !conf_get_int(conf, "dfs.client.failover.max.attempts", 0, most, &failovers, error) ||
        !conf_get_int(conf, "dfs.client.failover.sleep.base.millis", 0, INT_MAX, &pause_ms, error) ||
        !conf_get_int(conf, "dfs.client.failover.sleep.max.millis", 0, INT_MAX, &max_pause_ms, error))
        return false;
    for (int64_t i = 1; i < failovers; i++) {
        pause_ms = MIN(2 * pause_ms, max_pause_ms);
        failover_ms += pause_ms;
    }
    hdfs->retry_ms = (int)MIN(retries * interval_ms, INT_MAX);
    hdfs->failover_ms = (int)MIN(failover_ms, INT_MAX);
    return true;
}

Hdfs *hdfs_new(const Conf *conf, Security *security, GError **error)
{
    g_autoptr(Hdfs) hdfs = g_new0(Hdfs, 1);
    const int64_t default_timeout_ms = 60000;
    int64_t timeout_ms = default_timeout_ms;

    g_mutex_init(&hdfs->lock);
    hdfs->conf = conf;
    hdfs->security = security;
    hdfs->namenodes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)namenode_unref);
    hdfs->suspects = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    hdfs->idle_datanodes = idle_set_new(DATANODE_IDLE_MS, (GDestroyNotify)stream_free);
    hdfs->use_host_names = conf_get_bool(conf, "dfs.client.use.datanode.hostname", false);
    if (!conf_get_int(conf, "dfs.client.socket-timeout", 0, INT_MAX, &timeout_ms, error) ||
        !security_read_protection(conf, "dfs.data.transfer.protection", &hdfs->transfer_protection, error) ||
        !read_patience(hdfs, error))
        return NULL;
    hdfs->socket_timeout_ms = (int)(timeout_ms > 0 ? timeout_ms : default_timeout_ms);
    return g_steal_pointer(&hdfs);
}

void hdfs_free(Hdfs *hdfs)
{
    if (hdfs == NULL)
        return;
    idle_set_free(hdfs->idle_datanodes);
    g_hash_table_unref(hdfs->namenodes);
    g_hash_table_unref(hdfs->suspects);
    g_mutex_clear(&hdfs->lock);
    g_free(hdfs);
}

GStrv hdfs_get_ha_addresses(const Conf *conf, const char *key, const char *authority)
{
    /* Hadoop ignores a port after a name service. */
    g_autofree char *service = g_strndup(authority, strcspn(authority, ":"));
    g_autofree char *ids_key = g_strconcat("dfs.ha.namenodes.", service, NULL);
    g_auto(GStrv) ids = conf_get_list(conf, ids_key, "");
    GStrv addresses = g_new0(char *, g_strv_length(ids) + 1);
    size_t count = 0;

    for (char **id = ids; *id != NULL; id++) {
        g_autofree char *address_key = g_strjoin(".", key, service, *id, NULL);
        const char *address = conf_get(conf, address_key, NULL);

        if (address != NULL)
            addresses[count++] = g_strdup(address);
    }
    return addresses;
}

static bool add_default_port(char **address, GError **error)
{
    uint16_t port = DEFAULT_PORT;
    g_autofree char *host = address_split(*address, &port, error);

    if (host == NULL)
        return false;
    g_free(*address);
    *address = g_strdup_printf(strchr(host, ':') != NULL ? "[%s]:%u" : "%s:%u", host, port);
    return true;
}

static RpcClient *new_client(Hdfs *hdfs, const char *authority, GError **error)
{
    g_auto(GStrv) addresses = hdfs_get_ha_addresses(hdfs->conf, "dfs.namenode.rpc-address", authority);
    bool is_ha = addresses[0] != NULL;
    g_autofree char *ha_service = g_strdup_printf("ha-hdfs:%.*s", (int)strcspn(authority, ":"), authority);

    if (!is_ha) {
        addresses = g_renew(char *, addresses, 2);
        addresses[0] = g_strdup(authority);
        addresses[1] = NULL;
    }
    for (char **address = addresses; *address != NULL; address++)
        if (!add_default_port(address, error))
            return NULL;

    const RpcService service = {.protocol = "org.apache.hadoop.hdfs.protocol.ClientProtocol",
                                .addresses = (const char *const *)addresses,
                                .principal_key = "dfs.namenode.kerberos.principal",
                                .principal_pattern = "*",
                                .token_kind = "HDFS_DELEGATION_TOKEN",
                                .token_service = is_ha ? ha_service : NULL,
                                .retry_ms = is_ha ? hdfs->failover_ms : hdfs->retry_ms};
    return rpc_client_new(hdfs->conf, hdfs->security, &service, error);
}

static NameNode *find_namenode(Hdfs *hdfs, const char *authority, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&hdfs->lock);
    const char *at = strrchr(authority, '@');

    authority = at != NULL ? at + 1 : authority;
    NameNode *namenode = g_hash_table_lookup(hdfs->namenodes, authority);
    if (namenode == NULL) {
        RpcClient *client = new_client(hdfs, authority, error);

        if (client == NULL)
            return NULL;
        namenode = g_atomic_rc_box_new0(NameNode);
        namenode->hdfs = hdfs;
        namenode->authority = g_strdup(authority);
        namenode->client = client;
        g_mutex_init(&namenode->lock);
        if (g_hash_table_size(hdfs->namenodes) == MAX_NAMENODES)
            g_hash_table_remove_all(hdfs->namenodes);
        g_hash_table_insert(hdfs->namenodes, g_strdup(authority), namenode);
    }
    return g_atomic_rc_box_acquire(namenode);
}

NameNode *hdfs_resolve(Hdfs *hdfs, const char *url, char **path, GError **error)
{
    g_auto(Url) parts = {};

    if (!mount_table_resolve(hdfs->conf, url, &parts, error))
        return NULL;
    if (!g_str_equal(parts.scheme, "hdfs")) {
        error_format(error, NODE_ERROR_UNSUPPORTED, "%s is on a %s: file system, not on HDFS", url,
                     parts.scheme);
        return NULL;
    }
    if (*parts.authority == '\0') {
        error_format(error, NODE_ERROR_INVALID,
                     "the URL names no NameNode, and fs.defaultFS is not an hdfs: URL");
        return NULL;
    }
    NameNode *namenode = find_namenode(hdfs, parts.authority, error);
    if (namenode != NULL && path != NULL)
        *path = g_steal_pointer(&parts.path);
    return namenode;
}

NameNode *hdfs_get_namenode(Hdfs *hdfs, const char *authority, GError **error)
{
    if (authority == NULL || *authority == '\0')
        return hdfs_resolve(hdfs, "hdfs:///", NULL, error);
    return find_namenode(hdfs, authority, error);
}

static void namenode_clear(void *data)
{
    NameNode *namenode = data;

    rpc_client_free(namenode->client);
    g_free(namenode->authority);
    protobuf_c_message_free_unpacked((ProtobufCMessage *)namenode->defaults, NULL);
    protobuf_c_message_free_unpacked((ProtobufCMessage *)namenode->transfer_key, NULL);
    g_mutex_clear(&namenode->lock);
}

void namenode_unref(NameNode *namenode)
{
    if (namenode != NULL)
        g_atomic_rc_box_release_full(namenode, namenode_clear);
}

void *namenode_call(NameNode *namenode, const Caller *caller, const char *method,
                    const ProtobufCMessage *request, const ProtobufCMessageDescriptor *response_type,
                    Cancel *cancel, char **exception, GError **error)
{
    return rpc_client_call(namenode->client, caller, method, request, response_type, cancel, exception,
                           error);
}

Hdfs__HdfsFileStatus *namenode_get_status(NameNode *namenode, const Caller *caller, const char *path,
                                          Cancel *cancel, GError **error)
{
    Hdfs__GetFileInfoRequest request = HDFS__GET_FILE_INFO_REQUEST__INIT;

    request.src = (char *)path;
    g_autoptr(Hdfs__GetFileInfoResponse) response =
        namenode_call(namenode, caller, "getFileInfo", &request.base,
                      &hdfs__get_file_info_response__descriptor, cancel, NULL, error);
    if (response == NULL)
        return NULL;
    if (response->fs == NULL)
        error_format(error, NODE_ERROR_NOT_FOUND, "File does not exist: %s", path);
    return g_steal_pointer(&response->fs);
}

static Hdfs__FsServerDefaults *copy_fresh_defaults(NameNode *namenode)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&namenode->lock);

    return g_get_monotonic_time() < namenode->defaults_expire_us ? proto_copy(&namenode->defaults->base)
                                                                 : NULL;
}

Hdfs__FsServerDefaults *namenode_get_defaults(NameNode *namenode, const Caller *caller, Cancel *cancel,
                                              GError **error)
{
    Hdfs__GetServerDefaultsRequest request = HDFS__GET_SERVER_DEFAULTS_REQUEST__INIT;
    Hdfs__FsServerDefaults *cached = copy_fresh_defaults(namenode);

    if (cached != NULL)
        return cached;
    g_autoptr(Hdfs__GetServerDefaultsResponse) response =
        namenode_call(namenode, caller, "getServerDefaults", &request.base,
                      &hdfs__get_server_defaults_response__descriptor, cancel, NULL, error);
    if (response == NULL)
        return NULL;

    g_mutex_lock(&namenode->lock);
    g_clear_pointer(&namenode->defaults, proto_free_Hdfs__FsServerDefaults);
    namenode->defaults = proto_copy(&response->server_defaults->base);
    namenode->defaults_expire_us = g_get_monotonic_time() + DEFAULTS_LIFETIME_US;
    g_mutex_unlock(&namenode->lock);
    return g_steal_pointer(&response->server_defaults);
}
