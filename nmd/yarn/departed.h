/* The ids of containers that the node has lately forgotten, kept across restarts. While an id is here its
 * token cannot start it again, and a stop request for it succeeds. Dispatcher thread only. */
#pragma once
#include "nmd/store.h"
#include <stdint.h>

typedef struct NmDeparted NmDeparted;

NmDeparted *nm_departed_new(NmStore *store);
void nm_departed_free(NmDeparted *departed);

/* `until_ms` counts from 1970. The id goes within a minute after that. */
void nm_departed_add(NmDeparted *departed, const char *id, int64_t until_ms);
bool nm_departed_contains(const NmDeparted *departed, const char *id);
