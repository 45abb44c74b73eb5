/* What the configuration says about containers' logs. */
#pragma once
#include "common/conf/conf.h"
#include "nmd/logs/format.h"
#include "nmd/logs/policy.h"
#include "proto/hdfs/namenode.h"

typedef struct {
    /* From an application's end to the deletion of its logs, without and with an upload. Negative for never.
     */
    int64_t retain_ms, cleanup_ms;
    bool aggregate;
    /* The rest is set only with `aggregate`. */
    const NmLogFormat *format;
    bool compress;
    char *root_key, *suffix;
    const char *root_url;
    const char *root_group;   /* NULL for the node's own */
    int64_t roll_interval_ms; /* 0 for no rolling */
    int64_t max_rolled_files;
    int64_t retry_ms;
    NmLogPolicy policy;
} NmLogSettings;

/* `settings` starts zeroed and borrows from conf. Clear it after a failure too. */
bool nm_log_settings_read(NmLogSettings *settings, const Conf *conf, GError **error);
void nm_log_settings_clear(NmLogSettings *settings);

/* The NameNode and the path of root_url. */
NameNode *nm_log_settings_find_root(const NmLogSettings *settings, const Conf *conf, Hdfs *hdfs, char **path,
                                    GError **error);
