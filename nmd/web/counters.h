/* What has happened to containers since nmd started. Dispatcher thread only. */
#pragma once
#include "nmd/module.h"

enum {
    NM_HISTOGRAM_BUCKETS = 20
};

/* counts[i] is for durations under 2^i ms that no earlier bucket takes. The last one takes all the rest. */
typedef struct {
    uint64_t counts[NM_HISTOGRAM_BUCKETS];
    uint64_t count, sum_ms;
} NmHistogram;

typedef struct {
    uint64_t started, completed, failed, killed;
    uint64_t hit_files, hit_bytes, missed_files, missed_bytes;
    NmHistogram localization; /* from the request until all resources are ready */
    NmHistogram spawn;        /* from then until the first process */
    NmHistogram launch;       /* both together */
    NmHistogram blocked;      /* for each container that has ended, its reads' waiting */
    GHashTable *unlaunched;
} NmCounters;

NmCounters *nm_counters_new(void);
void nm_counters_free(NmCounters *counters);
void nm_counters_observe(NmCounters *counters, const NmContainer *container, NmContainerEvent event);
