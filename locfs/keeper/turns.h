/* Which of a mount's threads reads the next request.
 *
 * A program that walks a cold tree sends one small request after another, and waking a thread for each costs
 * more than answering it. So one thread at a time reads, and it polls for a moment before it sleeps. Another
 * takes over when requests queue up, or when an answer takes long. */
#pragma once
#include <glib.h>
#include <stdatomic.h>

/* Starts zeroed. */
typedef struct {
    atomic_bool is_taken;
    atomic_uint n_waiting;
    GMutex deputy_lock; /* held by the thread that is next */
    GMutex lock;
    GCond ended;
    int64_t ended_us;
    bool deputy_sleeps;
    unsigned n_misses; /* turns since polling last found a request */
} Turns;

/* Returns when this thread is to read from the device, which may block. */
void turns_begin(Turns *turns, int device);
void turns_end(Turns *turns, int device);
