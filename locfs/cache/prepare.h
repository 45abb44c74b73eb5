/* Takes a requested resource to the point where a container may start: downloads and records a new one, or
 * checks a cached one, and mounts what it needs. These are the tracker's hooks; their data is the Worker. */
#pragma once
#include "locfs/cache/claim.h"
#include "locfs/cache/overlays.h"
#include "locfs/content/download.h"

/* What a held resource has besides its record: the `data` of a TrackerResource. */
typedef struct {
    Content *content;
    Overlay *overlay;
    struct Preparation *preparation;
    bool is_new;        /* its waiters have waited for its download */
    bool ready;         /* its bytes were found on disk and it was mounted, during this spell of use */
    bool checked_whole; /* under the eager policy */
    bool awaits_kill;
} Usage;

extern const TrackerHooks prepare_hooks;

/* After tracker_resume: goes on with the fetch that the holder's policy asks for. */
void prepare_resume(Worker *worker, Claim *claim);

/* Has fetches use the credentials of the resource's latest holder. */
void prepare_update_caller(TrackerResource *resource);

/* NULL unless the resource is being downloaded. Only its progress may be read. */
const Download *prepare_get_download(const TrackerResource *resource);

void prepare_on_disk_change(Disk *disk);
