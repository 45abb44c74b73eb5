/* An application's log files on the local disks, as the user may read them. The calls block. */
#pragma once
#include "common/conf/accounts.h"
#include "nmd/logs/format.h"
#include "proto/yarn.pb-c.h"

/* Which of the job's two pairs of patterns choose a container's files. */
typedef enum {
    NM_LOG_PATTERNS_FINAL = 1,
    NM_LOG_PATTERNS_ROLLED = 2,
} NmLogPatterns;

typedef struct {
    const char *application;
    const Account *account;
    char *const *log_dirs;
    const Yarn__LogAggregationContext *context; /* NULL takes every file */
} NmLocalLogs;

/* Where a file is, and which version of it was seen. */
typedef struct {
    const char *log_dir;
    char *path; /* relative to it */
    char *version;
} NmLogOrigin;

/* Both arguments are borrowed. */
typedef bool (*NmLogVisit)(const NmLogFile *file, const NmLogOrigin *origin, void *data, GError **error);

/* Visits the chosen files of a container. What is not a regular file of the user's is passed over. */
bool nm_local_logs_visit(const NmLocalLogs *logs, const char *container, NmLogPatterns patterns,
                         NmLogVisit visit, void *data, GError **error);

/* The containers that have a directory in a log dir, as far as those can be read. An id may repeat. */
GPtrArray *nm_local_logs_list_containers(const NmLocalLogs *logs);

/* Leaves a file that is no longer that version. */
void nm_local_logs_delete(const NmLocalLogs *logs, const NmLogOrigin *origin);
