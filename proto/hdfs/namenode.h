/* HDFS name services: an authority's NameNodes, and the calls to the active one. Thread-safe. */
#pragma once
#include "proto/hdfs.pb-c.h"
#include "proto/ipc/client.h"

typedef struct Hdfs Hdfs;
typedef struct NameNode NameNode;

PROTO_AUTOPTR(Hdfs__HdfsFileStatus)
PROTO_AUTOPTR(Hdfs__FsServerDefaults)

/* `conf` and `security` outlive the result, which outlives its NameNodes. Contacts nobody. */
Hdfs *hdfs_new(const Conf *conf, Security *security, GError **error);
void hdfs_free(Hdfs *hdfs);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Hdfs, hdfs_free)

/* `authority` is "host", "host:port", a name service, or NULL or "" for that of fs.defaultFS.
 * Returns a reference. Contacts nobody. */
NameNode *hdfs_get_namenode(Hdfs *hdfs, const char *authority, GError **error);
void namenode_unref(NameNode *namenode);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(NameNode, namenode_unref)

/* The NameNode (a reference) and decoded path of an hdfs: or viewfs: URL, or of a bare absolute path on
 * fs.defaultFS. Any other file system is NODE_ERROR_UNSUPPORTED. */
NameNode *hdfs_resolve(Hdfs *hdfs, const char *url, char **path, GError **error);

/* The values of <key>.<name service>.<id> for each of dfs.ha.namenodes.<name service>: empty unless
 * `authority` is an HA name service. Never NULL. */
GStrv hdfs_get_ha_addresses(const Conf *conf, const char *key, const char *authority);

/* A method of ClientProtocol, as rpc_client_call. Waits out a failover. */
void *namenode_call(NameNode *namenode, const Caller *caller, const char *method,
                    const ProtobufCMessage *request, const ProtobufCMessageDescriptor *response_type,
                    Cancel *cancel, char **exception, GError **error);

/* A missing path is NODE_ERROR_NOT_FOUND. */
Hdfs__HdfsFileStatus *namenode_get_status(NameNode *namenode, const Caller *caller, const char *path,
                                          Cancel *cancel, GError **error);

/* A copy of the answer, which is cached for an hour. */
Hdfs__FsServerDefaults *namenode_get_defaults(NameNode *namenode, const Caller *caller, Cancel *cancel,
                                              GError **error);
