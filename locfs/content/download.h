/* From a source to a content that containers can use. Every call blocks, and belongs on a pool thread. */
#pragma once
#include "locfs/content/content.h"

/* The caller owns the fields, and fills in the first group. */
typedef struct {
    uint64_t id;
    Disk *disk;
    Tracker__Key *key;
    char *name;
    Account *owner;
    Caller *caller;
    Locfs__Policy policy;
    Cancel *cancel;
    GPtrArray *files; /* from source_check, or NULL to have that called */

    /* Progress, which any thread may read. Once `filling` is set, that content counts the bytes. */
    _Atomic uint64_t source_bytes, fetched_bytes;
    Content *_Atomic filling;

    Content *content;
    bool is_shared; /* the content is an earlier resource's */
    uint8_t version[DB_DIGEST_SIZE];
    /* Identifies the source's bytes to later downloads by the same user. */
    bool has_fingerprint;
    uint8_t fingerprint[DB_DIGEST_SIZE];
} Download;

/* Checks the source, and fetches what the format and the policy need before a launch. A failure leaves
 * nothing on the disk, but may leave `content` set. */
bool download_run(Download *download, GError **error);
/* Deletes a new content that will not be used. */
void download_discard(Download *download);

/* For a content from an earlier download: checks its source if anything is missing and, under the eager
 * policy, fetches that. NODE_ERROR_CHANGED with *is_stale if the source has another version with that time.
 */
bool download_resume(Download *download, bool *is_stale, GError **error);

/* Whether files from source_check are those that a record's version stands for. */
bool download_is_version(const GPtrArray *files, ProtobufCBinaryData version);
