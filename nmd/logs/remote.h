/* The layout of aggregated logs in HDFS, where `yarn logs` looks for them. */
#pragma once
#include "common/conf/accounts.h"
#include "nmd/logs/settings.h"
#include "proto/hdfs_writer/session.h"

enum {
    NM_REMOTE_LOG_MODE = 0640
};

typedef struct {
    const NmLogSettings *settings;
    const Account *node;
    NameNode *namenode;
    char *root;
} NmRemoteLogs;

/* <root>/<user>/bucket-<suffix>/<the application's number, modulo 10,000>/<application> */
char *nm_remote_logs_get_dir(const NmRemoteLogs *remote, const char *user, const char *application);

/* Makes the root as the node, if it is missing, and the rest as the session's user. Blocks. */
bool nm_remote_logs_make_dir(const NmRemoteLogs *remote, const HdfsSession *session, const char *dir,
                             GError **error);

/* Deletes all but the newest `keep` files that are named <node_name>_<time>. Blocks. */
bool nm_remote_logs_prune(const HdfsSession *session, const char *dir, const char *node_name, int64_t keep,
                          GError **error);
