/* How one of locfs's processes tells another, on a SOCK_SEQPACKET pair, what became of a request. */
#pragma once
#include <glib.h>
#include <stdint.h>

bool outcome_make_pair(int *one, int *other, GError **error);

/* `failure` is NULL for success. The descriptors stay the caller's. */
void outcome_send(int socket, const GError *failure, uint64_t value, const int *fds, size_t n_fds);

/* Blocks. A success carries exactly n_fds descriptors. `value` may be NULL. If the sender has gone, fails
 * with NODE_ERROR_UNAVAILABLE. */
bool outcome_receive(int socket, uint64_t *value, int *fds, size_t n_fds, GError **error);
