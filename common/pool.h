/* Threads for blocking work beside a main loop. They start on demand and end when idle.
 *
 * Work waits in named lanes, each of which runs `width` jobs at once, lowest priority number first.
 * A job that has run for POOL_STALL_MS stops counting against its lane, so one that hangs delays nobody
 * for longer, until the lane runs POOL_STALL_FACTOR times its width or the pool has max_threads. */
#pragma once
#include <glib.h>

enum {
    POOL_STALL_MS = 1000,
    POOL_STALL_FACTOR = 8,
};

typedef struct Pool Pool;
typedef void (*PoolFunc)(void *data);

Pool *pool_new(unsigned max_threads);
/* Waits for all submitted work. */
void pool_free(Pool *pool);

/* From any thread. `work` runs on a pool thread, then `done`, if given, on the default main context. */
void pool_submit(Pool *pool, const char *lane, unsigned width, int priority, PoolFunc work, PoolFunc done,
                 void *data);
