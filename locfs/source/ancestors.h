/* The check that everyone can reach a PUBLIC resource. Checks that overlap in time share their questions, and
 * none uses an answer that arrived before it began. Thread-safe. */
#pragma once
#include "locfs/source/backend.h"

Ancestors *ancestors_new(void);
void ancestors_free(Ancestors *ancestors);

/* Brackets one check. The result is the time to pass to ancestors_check. */
int64_t ancestors_enter(Ancestors *ancestors);
void ancestors_leave(Ancestors *ancestors);

/* NODE_ERROR_DENIED unless others may search every directory above `path`. */
bool ancestors_check(Visit *visit, const Backend *backend, const char *path, int64_t since_us,
                     GError **error);
