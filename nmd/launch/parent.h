/* A container's parent: a small process that starts it, inherits its orphans, signals it, ends every
 * descendant and records the exit status. It needs no nmd, which finds it again by its socket. */
#pragma once
#include "proto/nmd_store.pb-c.h"

/* Call in a new process of a single-threaded one, with all signals blocked. A connection with a Command waits
 * on `listener`. `set_title` gets the container's id. Returns when the container has ended. */
void nm_parent_run(int listener, void (*set_title)(const char *id));

/* What a parent has recorded: at least `leader`. NULL if it never got as far as starting a process. */
Nmd__Report *nm_parent_read_record(const char *path);
