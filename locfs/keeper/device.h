/* A connection to the kernel's FUSE driver, apart from serving it. */
#pragma once
#include "locfs/keeper/ledger.h"

/* Set in the `unique` of a request that the kernel has sent again. */
#define DEVICE_RESENT_BIT (UINT64_C(1) << 63)

/* Mounts on `dir` and answers the kernel's INIT, which is kept in the ledger. Returns the device, and in
 * *root the mount's root as a place. */
int device_mount(int dir, const char *source, bool use_resend, Ledger *ledger, int *root, GError **error);

/* Has the kernel queue again all that was read and not answered. */
bool device_resend(int device, GError **error);

void device_fail_request(int device, uint64_t unique, int number);

/* Whether the mount is gone, or was aborted. Does not block. */
bool device_is_dead(int device);
