/* Talks to whoever started a daemon, systemd or nmctl, by the protocol of sd_notify(3). */
#pragma once
#include <stddef.h>

/* Sends a state such as "READY=1", or "FDSTORE=1\nFDNAME=name" with up to FD_PASS_MAX descriptors, which stay
 * the caller's. Does nothing without $NOTIFY_SOCKET; a failure is logged. */
void service_notify(const char *state, const int *fds, size_t n_fds);

/* The descriptor that an earlier run stored under `name`, made close-on-exec, or -1. The caller owns it,
 * and asks for each name once. */
int service_take_stored_fd(const char *name);
