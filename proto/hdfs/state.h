/* The insides of Hdfs and NameNode, for this folder only. */
#pragma once
#include "proto/hdfs/namenode.h"
#include "proto/ipc/idle.h"

struct Hdfs {
    const Conf *conf;
    Security *security;
    int socket_timeout_ms, retry_ms, failover_ms;
    bool use_host_names;
    Protection transfer_protection; /* 0 if unset */
    IdleSet *idle_datanodes;
    GMutex lock;
    GHashTable *namenodes; /* by authority */
    GHashTable *suspects;  /* a DataNode's address to the monotonic second of its last failure */
};

struct NameNode {
    Hdfs *hdfs;
    char *authority;
    RpcClient *client;
    GMutex lock;
    Hdfs__FsServerDefaults *defaults;
    int64_t defaults_expire_us;
    Hdfs__DataEncryptionKey *transfer_key;
};
