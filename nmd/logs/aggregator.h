/* Decides when each application's logs are uploaded, and what follows. Dispatcher thread only. */
#pragma once
#include "nmd/logs/logs.h"
#include "nmd/logs/retention.h"
#include "nmd/logs/settings.h"

typedef struct NmAggregator NmAggregator;

/* Borrows its arguments. Contacts nobody. */
NmAggregator *nm_aggregator_new(NmNode *node, const NmLogSettings *settings, NmLogRetention *retention,
                                GError **error);
/* Breaks off the uploads. */
void nm_aggregator_free(NmAggregator *aggregator);

void nm_aggregator_on_application(NmAggregator *aggregator, NmApplication *application,
                                  NmApplicationEvent event);
void nm_aggregator_on_container_done(NmAggregator *aggregator, const NmContainer *container);

/* Moves the reports that have gathered to the end of `reports`. */
void nm_aggregator_take_reports(NmAggregator *aggregator, GPtrArray *reports);
