/* What is left to a process that parses an archive. */
#pragma once
#include <glib.h>

/* Closes every descriptor but the given one, which becomes SANDBOX_FD. The standard three then name
 * /dev/null. For a process with one thread. */
enum {
    SANDBOX_FD = 3
};
bool sandbox_keep_only(int fd);

/* From here on the process can compute, start threads and use the descriptors it has, within limits on memory
 * and time. It can open, signal and run nothing. It is killed when the pipe `lifeline` loses its writer. */
bool sandbox_enter(int lifeline, GError **error);
