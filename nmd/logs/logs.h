/* What becomes of containers' logs: aggregation to HDFS, or deletion after a time. */
#pragma once
#include "nmd/node.h"
#include "proto/yarn.pb-c.h"

extern const NmModule nm_logs_module;

typedef struct {
    char *application;
    Yarn__LogAggregationStatus status;
    char *diagnostics; /* never NULL */
} NmLogReport;

void nm_log_report_free(void *data);

/* The NmLogReports for the ResourceManager since the last call, oldest first. The caller frees the array,
 * which frees them. */
GPtrArray *nm_logs_take_reports(NmNode *node);
