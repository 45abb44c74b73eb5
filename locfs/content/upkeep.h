/* The periodic care of the contents in memory: recording what has arrived, settling it, and unloading what is
 * idle. A read itself causes no write. */
#pragma once
#include "locfs/content/content.h"

typedef struct Upkeep Upkeep;

/* on_wait is told for how much longer reads of a content were blocked. */
Upkeep *upkeep_new(Worker *worker, void (*on_wait)(Content *content, int64_t blocked_us));

/* Starts the rounds, which end when no content is loaded. For any thread. */
void upkeep_wake(Upkeep *upkeep);
/* Records a content ahead of the next round. For any thread. */
void upkeep_save_soon(Content *content);

/* Reports the content's blocked time, and records what has arrived. */
void upkeep_catch_up(Content *content);
void upkeep_save_all(Upkeep *upkeep);
