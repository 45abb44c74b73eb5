/* Letting a caller mount filesystems that nobody else sees, root or not. */
#pragma once
#include <glib.h>

/* Moves this process, which must have one thread, to a new mount namespace. If it is not root, also to a new
 * user namespace, where it keeps its ids and *in_user_namespace is set. */
bool namespace_enter(bool *in_user_namespace, GError **error);

/* In a user namespace, lets the next program keep the capabilities that locfs needs. Async-signal-safe. */
void namespace_keep_capabilities(void);
