/* Deletes applications' directories from the log dirs when their time has come. Dispatcher thread only. */
#pragma once
#include "nmd/node.h"

typedef struct NmLogRetention NmLogRetention;

/* Resumes the deletions in the store. Unless orphan_delay_ms is negative, the logs of applications that
 * nobody remembers also go, that long after they were last written. */
NmLogRetention *nm_log_retention_new(NmNode *node, int64_t orphan_delay_ms);
void nm_log_retention_free(NmLogRetention *retention);

/* For NM_NODE_STOPPING: holds the node until the deletions that are due have been made. */
void nm_log_retention_finish(NmLogRetention *retention);

/* The delay counts from the application's end. A negative one is never, and so undoes an earlier call.
 * `spared` lists log dirs to leave as they are, with commas between. */
void nm_log_retention_set(NmLogRetention *retention, const NmApplication *application, int64_t delay_ms,
                          const char *spared);
