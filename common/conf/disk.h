/* The health of the disk under a local or log dir, by yarn.nodemanager.disk-health-checker.*. */
#pragma once
#include "common/conf/conf.h"

typedef struct {
    bool enabled;
    int64_t interval_ms;
    double full_percent, recovered_percent;
    int64_t min_free_mb, recovered_free_mb;
    double min_healthy_fraction;
} DiskLimits;

bool disk_limits_read(const Conf *conf, DiskLimits *limits, GError **error);

/* Measures the disk and writes and deletes a file in dir_fd, so it blocks if the disk hangs. Fails with
 * NODE_ERROR_NO_SPACE if the disk is too full, and with any other code if it is unusable. */
bool disk_probe(int dir_fd, const DiskLimits *limits, bool was_full, GError **error);
