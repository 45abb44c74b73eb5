/* The auxiliary service that serves map outputs to reducers, in place of Hadoop's ShuffleHandler. */
#pragma once
#include "nmd/node.h"
#include "nmd/shuffle/server.h"

extern const NmModule nm_shuffle_module;

/* False if the service is off. */
bool nm_shuffle_get_metrics(NmNode *node, NmShuffleMetrics *metrics);
