#include "locfs/keeper/turns.h"
#include "locfs/keeper/load.h"
#include <poll.h>

enum {
    POLL_US = 1000,
    /* A request this close behind the last is worth the poll even on a busy machine. */
    BUSY_POLL_US = 100,
    /* The longest that a request waits behind one that has met a slow disk. */
    TAKEOVER_US = 1000,
    /* After this long in one turn the mount is idle, and the deputy stops watching. */
    WATCH_US = 20000,
    /* Polling that keeps finding nothing is tried only seldom. */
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
        int64_t now_us = g_get_monotonic_time();

        turns->deputy_sleeps = now_us - turns->ended_us > WATCH_US;
        if (turns->deputy_sleeps)
            g_cond_wait(&turns->ended, &turns->lock);
        else
            g_cond_wait_until(&turns->ended, &turns->lock, now_us + TAKEOVER_US);
    }
}

static void poll_briefly(Turns *turns, int device)
{
    bool is_worthwhile = turns->n_misses < MAX_MISSES || turns->n_misses % TURNS_A_RETRY == 0;
    int64_t start_us = g_get_monotonic_time(), spent_us = 0;

    do {
        if (has_request(device)) {
            turns->n_misses = 0;
            return;
        }
        spent_us = g_get_monotonic_time() - start_us;
    } while (is_worthwhile && spent_us < POLL_US && (spent_us < BUSY_POLL_US || !load_is_over_capacity()));
    turns->n_misses++;
}

void turns_begin(Turns *turns, int device)
{
    if (atomic_exchange(&turns->is_taken, true)) {
        turns->n_waiting++;
        await_turn(turns);
        turns->n_waiting--;
    }
    poll_briefly(turns, device);
}

void turns_end(Turns *turns, int device)
{
    bool has_backlog = has_request(device);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&turns->lock);

    turns->is_taken = false;
    turns->ended_us = g_get_monotonic_time();
    if (has_backlog || turns->deputy_sleeps)
        g_cond_signal(&turns->ended);
    turns->deputy_sleeps = false;
}
