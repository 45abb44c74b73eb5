/* Stock's audit log: one line on stderr for each operation on a container. */
#pragma once
#include "nmd/container.h"

/* `ip` is NULL if no peer asked for it, and `failure` is NULL for a success. Any thread may call it. */
void nm_audit(const char *user, const char *ip, const char *operation, const char *target,
              const char *failure, const char *application, const char *container);

/* How a DONE container ended. */
void nm_audit_end(const NmContainer *container);
