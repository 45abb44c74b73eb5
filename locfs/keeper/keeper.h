/* locfs's first process. It holds the mounts, and sees to it that a worker serves them. */
#pragma once
#include "common/conf/conf.h"

/* Runs until SIGTERM, SIGINT or a request to shut down, and removes the mounts. `program` is the absolute
 * path at which an upgrade finds the new binary. */
bool keeper_run(const Conf *conf, const char *program, GError **error);
