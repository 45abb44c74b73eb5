/* The keeper's child processes. The keeper has one thread, so a child may go on without an exec. */
#pragma once
#include <glib.h>
#include <sys/types.h>

/* As fork(2). The child has that process name, a session of its own and no signal blocked, ends with the
 * keeper, and keeps only the standard descriptors and those in `keep`, where -1 is passed over. */
pid_t child_fork(const char *name, const int *keep, size_t n_keep, GError **error);

/* In a child: changing its user makes the kernel forget that it is to end with the keeper. */
void child_follow_keeper(pid_t keeper);

/* Whether the process's main thread has ended, even if a hung thread keeps it from being reaped. */
bool child_has_ended(pid_t pid);

/* Whether any thread is neither dead nor in an uninterruptible wait. */
bool child_is_active(pid_t pid);

/* Waits until it has ended or the time is up, without reaping it. SIGCHLD must be blocked. */
bool child_await_end(pid_t pid, int64_t timeout_ms);

/* Returns when any child changes state, or after a few milliseconds. */
void child_await_news(void);

int64_t child_clock_ms(void);
