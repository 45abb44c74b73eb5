/* The files in a disk's store, named by content id. For any thread but the main one. */
#pragma once
#include "locfs/content/disks.h"

typedef enum {
    BLOB_MAIN,
    BLOB_EXPANDED, /* a zip's large members, inflated */
} BlobKind;

int blob_open(const Disk *disk, uint64_t content_id, BlobKind kind, int flags, GError **error);
/* Takes the space now, so that no later write can fail for lack of it. */
bool blob_reserve(const Disk *disk, int fd, uint64_t offset, uint64_t size, GError **error);
bool blob_remove(const Disk *disk, uint64_t content_id, GError **error);
/* The content ids that have a blob. */
GArray *blob_list(const Disk *disk);

/* Sets the error from errno: NODE_ERROR_NO_SPACE, or else NODE_ERROR_DISK. Returns false. */
bool blob_fail(const Disk *disk, const char *action, GError **error);
