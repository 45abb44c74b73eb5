/* Map outputs on the local dirs. Thread-safe; the calls block on the disk. */
#pragma once
#include "nmd/shuffle/jobs.h"

typedef struct NmShuffleOutputs NmShuffleOutputs;

/* One reducer's share of one map's output. */
typedef struct {
    int64_t offset, raw_size, stored_size;
    const char *local_dir; /* borrowed from the NmShuffleOutputs */
} NmShuffleSegment;

NmShuffleOutputs *nm_shuffle_outputs_new(const char *const *local_dirs);
void nm_shuffle_outputs_free(NmShuffleOutputs *outputs);

/* Reads the map's index, and makes sure that its data file can be opened and holds the segment. */
bool nm_shuffle_outputs_find(NmShuffleOutputs *outputs, const NmShuffleGrant *grant, const char *map,
                             int32_t reduce, NmShuffleSegment *segment, GError **error);

/* The data file of a segment that was found, or -1. */
int nm_shuffle_segment_open(const NmShuffleSegment *segment, const NmShuffleGrant *grant, const char *map,
                            GError **error);
