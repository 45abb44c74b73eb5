#include "common/cancel.h"
#include "common/error.h"
#include "common/fd.h"
#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

struct Cancel {
    GMutex lock;
    int triggered;
    int fd; /* made by the first waiter, since most calls never wait */
};

Cancel *cancel_new(void)
{
    Cancel *cancel = g_atomic_rc_box_new0(Cancel);

    g_mutex_init(&cancel->lock);
    cancel->fd = -1;
    return cancel;
}

Cancel *cancel_ref(Cancel *cancel)
{
    return cancel == NULL ? NULL : g_atomic_rc_box_acquire(cancel);
}

static void cancel_clear(void *data)
{
    Cancel *cancel = data;

    fd_clear(&cancel->fd);
    g_mutex_clear(&cancel->lock);
}

void cancel_unref(Cancel *cancel)
{
    if (cancel != NULL)
        g_atomic_rc_box_release_full(cancel, cancel_clear);
}

void cancel_trigger(Cancel *cancel)
{
    if (cancel == NULL)
        return;
    g_mutex_lock(&cancel->lock);
    g_atomic_int_set(&cancel->triggered, 1);
    if (cancel->fd >= 0)
        eventfd_write(cancel->fd, 1);
    g_mutex_unlock(&cancel->lock);
}

bool cancel_check(Cancel *cancel, GError **error)
{
    return cancel == NULL || !g_atomic_int_get(&cancel->triggered) ||
           error_set(error, NODE_ERROR_CANCELLED, "cancelled");
}

int cancel_get_fd(Cancel *cancel)
{
    if (cancel == NULL)
        return -1;
    g_mutex_lock(&cancel->lock);
    if (cancel->fd < 0)
        cancel->fd = eventfd((unsigned)cancel->triggered, EFD_CLOEXEC | EFD_NONBLOCK);
    int fd = cancel->fd;
    g_mutex_unlock(&cancel->lock);
    return fd;
}

bool cancel_wait(Cancel *cancel, int fd, short events, int timeout_ms, GError **error)
{
    struct pollfd watched[] = {{.fd = fd, .events = events}, {.fd = cancel_get_fd(cancel), .events = POLLIN}};
    int64_t deadline_ms = g_get_monotonic_time() / 1000 + timeout_ms;
    int left_ms = timeout_ms;

    while (poll(watched, G_N_ELEMENTS(watched), left_ms) < 0) {
        if (errno != EINTR)
            return error_set_errno(error, "cannot poll");
        if (timeout_ms >= 0)
            left_ms = (int)MAX(0, deadline_ms - g_get_monotonic_time() / 1000);
    }
    if (!cancel_check(cancel, error))
        return false;
    return fd < 0 || watched[0].revents != 0 ||
           error_set(error, NODE_ERROR_TIMED_OUT, "timed out after %d ms", timeout_ms);
}
