/* The process that becomes the container. It prepares the directories as the container's user, so neither
 * nmd nor the parent ever writes there with other rights. */
#pragma once
#include "proto/nmd_store.pb-c.h"
#include <glib.h>

#define NM_STDOUT_NAME "stdout"
#define NM_STDERR_NAME "stderr"

/* Call in a new process of a single-threaded one. Returns only if the script could not be started. */
void nm_child_exec(const Nmd__Launch *launch, GError **error);
