/* Turns a claim into a request to the tracker. A claim without a timestamp first asks the source for one. */
#pragma once
#include "locfs/cache/claim.h"

void inquiry_start(Worker *worker, Claim *claim);
/* For a claim that is about to be freed. */
void inquiry_abandon(Claim *claim);

/* Queues a job that talks to the source of a URL, and may wait for it as long as a download takes. */
void inquiry_submit(Worker *worker, const char *url, PoolFunc work, PoolFunc done, void *data);
