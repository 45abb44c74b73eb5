/* Blocking work that repeats beside the dispatcher, with a time limit. Dispatcher thread only. */
#pragma once
#include "common/cancel.h"
#include "nmd/node.h"

typedef struct {
    /* On a thread of its own. Returns text or NULL, and may set the error. */
    char *(*work)(void *data, Cancel *cancel, GError **error);
    /* On the dispatcher. Work that outlasts timeout_ms is cancelled and reported as NODE_ERROR_TIMED_OUT. */
    void (*on_result)(void *data, const char *text, const GError *error);
    void *data;
    int64_t interval_ms; /* from one run's end to the next one's start; with 0 or less it runs once */
    int64_t timeout_ms;
    bool delays_ready; /* the node is held until the first result */
} NmPeriodicTask;

typedef struct NmPeriodic NmPeriodic;

/* Copies the task, and runs it for the first time once the loop runs. */
NmPeriodic *nm_periodic_new(NmNode *node, const NmPeriodicTask *task);
/* For a module's stop: cancels the work and waits for it. */
void nm_periodic_free(NmPeriodic *periodic);
