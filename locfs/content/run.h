/* What fetch.c shares with fill.c. */
#pragma once
#include "common/pool.h"
#include "locfs/content/content.h"

/* Claimed chunks, all of one part. */
typedef struct {
    Content *content;
    size_t part;
    uint64_t first, end;
} Run;

/* Claims the first unclaimed chunks from `first`, up to `end`. The caller holds the lock. */
bool fetch_claim(Content *content, uint64_t first, uint64_t end, Run *run);
/* If the run fails, those who wait for it break the content or, for a run that was not theirs, try alone. */
bool fetch_perform(const Run *run, bool on_demand, Cancel *cancel, GError **error);
void fetch_submit(Content *content, const char *kind, unsigned width, int priority, PoolFunc work,
                  void *data);
