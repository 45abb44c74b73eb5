/* The node that nmctl runs for a caller who has no configuration. It lives in $XDG_CACHE_HOME/nmd, is shared
 * by that user's concurrent commands, and ends soon after the last. Three lock files there arrange that:
 *
 *   users    every command holds it shared; the supervisor takes it exclusively in order to end the node
 *   change   held by whoever checks for the node and starts it, and by the supervisor while it ends it
 *   running  held by the supervisor for as long as it lives */
#pragma once
#include "common/conf/conf.h"

#define PRIVATE_NODE_OPTION "--supervise-private-node"

/* Starts the node unless it is up, and returns its configuration. It stays up while *lease_fd is open. */
Conf *private_node_join(int *lease_fd, GError **error);

/* The main function of the supervisor, which is nmctl with PRIVATE_NODE_OPTION and the node's directory.
 * Its stdin is the `running` lock, and it writes a byte to stdout once both daemons are ready. */
bool private_node_supervise(const char *root, GError **error);

/* Opens and flocks one of the lock files. */
int private_node_lock(const char *root, const char *name, int operation, GError **error);
