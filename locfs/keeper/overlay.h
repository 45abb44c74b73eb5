/* The writable layers over private archives. Helper only: every call can block, on the disk or on the
 * worker. The contracts are those of grant.h. */
#pragma once
#include "locfs/keeper/volume.h"

typedef struct {
    uint64_t resource_id, content_id;
    const char *target;
    uid_t uid;
    gid_t gid;
    int64_t mtime_ns;
} Overlay;

bool overlay_mount(const Volume *volume, const Settings *settings, const Overlay *overlay, GError **error);
bool overlay_unmount(const Volume *volume, const Overlay *overlay, GError **error);
bool overlay_discard(const Volume *volume, uint64_t resource_id, GError **error);
bool overlay_discard_all(const Volume *volume, GError **error);
/* Deletes the layers of earlier boots. */
void overlay_reclaim(const Volume *volume);
bool overlay_measure(const Volume *volume, uint64_t resource_id, uint64_t *bytes, GError **error);
