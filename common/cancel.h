/* Lets one thread end another's blocking call. All functions are thread-safe and accept NULL. */
#pragma once
#include <glib.h>

typedef struct Cancel Cancel;

Cancel *cancel_new(void);
Cancel *cancel_ref(Cancel *cancel);
void cancel_unref(Cancel *cancel);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Cancel, cancel_unref)

void cancel_trigger(Cancel *cancel);

/* False, with NODE_ERROR_CANCELLED, once triggered. */
bool cancel_check(Cancel *cancel, GError **error);

/* Waits for poll events on fd, or with fd -1 only for the time to pass. Fails with NODE_ERROR_CANCELLED,
 * or with NODE_ERROR_TIMED_OUT if fd stays quiet. */
bool cancel_wait(Cancel *cancel, int fd, short events, int timeout_ms, GError **error);

/* For callers with a poll of their own: readable once triggered, or -1 for NULL. Borrowed. */
int cancel_get_fd(Cancel *cancel);
