/* The requests by which people manage the cache. Each ends its call. */
#pragma once
#include "locfs/control/peer.h"

/* An Acquire without an application. */
void manage_fetch(Call *call, const Locfs__Request *request);
void manage_evict(Call *call, const Locfs__Request *request);
void manage_pin(Call *call, const Locfs__Request *request);
void manage_verify(Call *call, const Locfs__Request *request);
