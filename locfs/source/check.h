/* Stock's checks of a source, for any backend. */
#pragma once
#include "locfs/source/backend.h"

/* One attempt at source_check. */
GPtrArray *check_source(Visit *visit, const Backend *backend, int64_t timestamp_ms, GError **error);
