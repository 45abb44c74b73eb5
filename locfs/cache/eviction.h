/* Which resources leave the cache. Nothing does while the holders are unknown. */
#pragma once
#include "locfs/content/disks.h"

/* Starts the periodic clean-up. */
void eviction_start(Worker *worker);

/* Removes retired resources, and the least recently used ones while the cache is over its target size. */
void eviction_clean(Worker *worker);
/* The same, now or after a pause. Each clean-up passes over all that cannot be evicted, so one for each new
 * resource would take quadratic time. */
void eviction_clean_soon(Worker *worker);

/* Removes the least recently used resources on a disk until that many bytes are freed. With all_or_nothing,
 * removes none unless that suffices. Returns whether it removed any. */
bool eviction_make_room(Worker *worker, const Disk *disk, uint64_t bytes, bool all_or_nothing);

/* Removes all of a scope's resources that are not held. Returns whether there were any. */
bool eviction_clear_scope(Worker *worker, uint64_t scope_id);

typedef bool (*EvictionFilter)(const Tracker__Resource *resource, const void *data);

/* The records of unheld, unpinned resources that pass the filter, least recently used first, up to the one
 * whose removal would have freed `bytes`. Sets *freed_bytes, if given. */
GPtrArray *eviction_choose(Worker *worker, EvictionFilter filter, const void *data, uint64_t bytes,
                           uint64_t *freed_bytes);
/* Removes those, and starts the janitor. */
void eviction_remove_all(Worker *worker, const GPtrArray *resources);
void eviction_remove(Worker *worker, const Tracker__Resource *resource);

/* By how much the cache is larger than that. */
uint64_t eviction_get_excess(Worker *worker, uint64_t target_bytes);
