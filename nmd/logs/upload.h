/* One upload of an application's logs: one file in HDFS, which appears whole or not at all. */
#pragma once
#include "nmd/logs/local.h"
#include "nmd/logs/remote.h"

/* The dispatcher fills this in and lends it to a pool thread. The first group is borrowed. */
typedef struct {
    const NmRemoteLogs *remote;
    Cancel *cancel;
    const Yarn__LogAggregationContext *context;
    GHashTable *sent; /* versions of the files that earlier uploads sent and left on the disk */

    char *application, *user, *view_acl, *node_id;
    Account *account;
    GBytes *credentials;
    GStrv log_dirs;
    GTree *containers; /* id -> NmLogPatterns. With none, the upload only makes the directory */
    bool is_rolling;   /* the application has rolled logs, so that this file is one of many */
    bool deletes_files;
    bool adds_unlisted; /* also sends the containers on the disks that `containers` lacks */

    unsigned n_files;
    GError *error;
} NmLogUpload;

NmLogUpload *nm_log_upload_new(void);
void nm_log_upload_free(NmLogUpload *upload);

/* A PoolFunc for an NmLogUpload. After a failure, which it leaves in `error`, every local file is still
 * there. */
void nm_log_upload_run(void *data);
