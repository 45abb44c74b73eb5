/* Deletes from the disks, and from the kernel's caches, what the tracker has forgotten. The list of that is
 * in the tracker, so a crash only delays it. */
#pragma once
#include "locfs/worker.h"

typedef struct Janitor Janitor;

Janitor *janitor_new(Worker *worker);

/* Once the mounts are served: takes up what an earlier worker left, blobs without a record included. */
void janitor_start(Janitor *janitor);

/* Commits, and deletes all that it can. Calls `done`, if given, afterwards. */
void janitor_await(Janitor *janitor, void (*done)(void *data), void *data);
