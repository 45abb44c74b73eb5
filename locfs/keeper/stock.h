/* Taking a local dir over from Hadoop's own NodeManager. Each call blocks if the disk hangs. */
#pragma once
#include <glib.h>

/* Fails with NODE_ERROR_IN_USE, naming the process, while that daemon or one of its containers uses `dir`. */
bool stock_check_gone(int dir, GError **error);

/* Whether a name in a local dir is one of its caches, or one that it had set aside to delete. */
bool stock_owns_name(const char *name);
