/* Where a node keeps things. Every path follows from the configuration. */
#pragma once
#include "common/conf/conf.h"

/* The absolute, distinct paths in a key such as yarn.nodemanager.local-dirs, without any "file:". */
GStrv layout_get_dirs(const Conf *conf, const char *key, GError **error);

/* <yarn.nodemanager.recovery.dir>/<program>, where program is "locfs" or "nmd". */
char *layout_get_state_dir(const Conf *conf, const char *program);
/* <state dir>/socket */
char *layout_get_socket(const Conf *conf, const char *program);

/* Creates the state dir (0755), makes sure that it is ours and nobody else can write to it, and takes its
 * lock, failing with NODE_ERROR_IN_USE if another daemon has it. The lock goes with the returned descriptor
 * of the directory. */
int layout_claim_state_dir(const Conf *conf, const char *program, GError **error);
