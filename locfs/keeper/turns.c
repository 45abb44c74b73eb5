#include "locfs/keeper/turns.h"
#include <poll.h>

enum {
    POLL_US = 150,
    /* The longest that a request waits behind one that has met a slow disk. */
    TAKEOVER_US = 1000,
    /* Polling that keeps finding nothing, as when the client needs this processor, is tried only seldom. */
    MAX_MISSES = 4,
    TURNS_A_RETRY = 32,
};

static bool has_request(int device)
{
    return poll(&(struct pollfd){.fd = device, .events = POLLIN}, 1, 0) > 0;
}

static void await_turn(Turns *turns)
{
    g_autoptr(GMutexLocker) deputy = g_mutex_locker_new(&turns->deputy_lock);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&turns->lock);

    while (atomic_exchange(&turns->is_taken, true)) {
        if (turns->reader_sleeps)
            g_cond_wait(&turns->ended, &turns->lock);
        else
            g_cond_wait_until(&turns->ended, &turns->lock, g_get_monotonic_time() + TAKEOVER_US);
    }
}

static bool poll_briefly(Turns *turns, int device)
{
    bool is_worthwhile = turns->n_misses < MAX_MISSES || turns->n_misses % TURNS_A_RETRY == 0;
    int64_t end_us = g_get_monotonic_time() + (is_worthwhile ? POLL_US : 0);

    do {
        if (has_request(device)) {
            turns->n_misses = 0;
            return true;
        }
    } while (g_get_monotonic_time() < end_us);
    turns->n_misses++;
    return false;
}

void turns_begin(Turns *turns, int device)
{
    if (atomic_exchange(&turns->is_taken, true)) {
        turns->n_waiting++;
        await_turn(turns);
        turns->n_waiting--;
    }
    if (poll_briefly(turns, device))
        return;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&turns->lock);

    turns->reader_sleeps = true;
}

void turns_end(Turns *turns, int device)
{
    bool has_backlog = has_request(device);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&turns->lock);

    turns->is_taken = false;
    if (has_backlog || turns->reader_sleeps)
        g_cond_signal(&turns->ended);
    turns->reader_sleeps = false;
}
