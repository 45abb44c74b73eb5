/* A worker's threads on one mount. */
#pragma once
#include "locfs/keeper/ledger.h"
#include <fuse_lowlevel.h>

/* See grant_serve. No thread of an earlier worker may still be able to read from the device. */
struct fuse_session *session_start(int device, Ledger *ledger, const struct fuse_lowlevel_ops *ops,
                                   void *userdata, GError **error);
