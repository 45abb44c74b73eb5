/* Finds a request that crashes every worker, which would otherwise stop the mount for everyone. */
#pragma once
#include "locfs/keeper/estate.h"

typedef struct {
    unsigned volume, n_crashes;
    uint64_t unique;
} Suspect;

/* Call after each crash, with no worker running and the same array of Suspects. A request that was being
 * handled at several crashes in a row is failed, once the process that made it has been killed. Returns
 * whether there was one. */
bool poison_search(const Estate *estate, GArray *suspects);
