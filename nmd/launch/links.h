/* The symbolic links in a container's working directory. Call as the container's user; it blocks. */
#pragma once
#include <glib.h>

/* Links `name` in work_dir to `target`, making its parents. If its last part is "*", links each child of
 * `target` in work_dir itself. Without `replace` an existing name stays. `listing`, if given, gets a line for
 * each link. */
bool nm_link_make(const char *work_dir, const char *name, const char *target, bool replace, GString *listing,
                  GError **error);
