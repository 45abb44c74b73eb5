/* The core's part of the configuration, checked once at start-up. docs/containers.md lists the keys. */
#pragma once
#include "common/conf/conf.h"
#include "nmd/launch/environment.h"

#define NM_KEY "yarn.nodemanager."

typedef struct {
    GStrv local_dirs, log_dirs;
    double min_healthy_fraction;
    int64_t locfs_timeout_ms;
    int64_t memory_mb, vcores, max_queued;
    bool queues_by_resources; /* and max_queued is then 0 */
    bool recovery, supervised, linux_executor;

    NmEnvironmentRules environment;
    const char *home_dir, *stderr_pattern;
    bool debug_info;
    guint64 log_dir_mode;
    int64_t stderr_bytes, max_diagnostics, niceness;
    int64_t kill_delay_ms, min_retry_interval_ms, deletion_delay_s;

    int64_t monitor_interval_ms; /* 0 if containers are not monitored */
    bool checks_physical, checks_virtual, counts_anonymous_only;
    double virtual_ratio;

    int64_t log_check_interval_ms; /* 0 if the size of logs has no limit */
    int64_t max_log_dir_bytes, max_log_bytes;
} NmSettings;

/* `settings` starts zeroed, borrows from conf, and must be cleared even after a failure. */
bool nm_settings_read(NmSettings *settings, const Conf *conf, GError **error);
void nm_settings_clear(NmSettings *settings);

/* The processors that containers may use together. */
bool nm_settings_count_cpus(const Conf *conf, double *cpus, int64_t *percent, GError **error);
