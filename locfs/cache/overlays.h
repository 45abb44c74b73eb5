/* The overlay mounts that make private archives and directories writable. One stays mounted for a while after
 * its last holder, because the kernel's cache of its names goes with it. */
#pragma once
#include "locfs/content/disks.h"

typedef struct Overlays Overlays;
typedef struct Overlay Overlay;

Overlays *overlays_new(Worker *worker);

/* A reference to a writable resource's overlay, which is not unmounted until overlays_rest. */
Overlay *overlays_use(Overlays *overlays, const Tracker__Resource *resource, Disk *disk);
/* After the last holder: counts what was written, and unmounts the overlays that have rested longest. */
void overlays_rest(Overlays *overlays, Overlay *overlay);
/* Takes a removed resource's overlay, to be discarded. */
Overlay *overlays_take(Overlays *overlays, const Tracker__Trash *trash, Disk *disk);

Overlay *overlay_ref(Overlay *overlay);
void overlay_unref(Overlay *overlay);

/* These two block. */
bool overlay_bring_up(Overlay *overlay, int64_t mtime_ns, GError **error);
bool overlay_tear_down(Overlay *overlay, GError **error);
