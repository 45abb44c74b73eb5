/* The operator's scripts, for health and for labels. */
#pragma once
#include "common/cancel.h"
#include "common/conf/accounts.h"

/* The program in the key <prefix>path and the comma-separated arguments in <prefix>opts. Fails, naming the
 * key, if there is no such program. */
GStrv nm_script_read(const Conf *conf, const char *prefix, GError **error);

/* Runs it as `account` and returns the first megabyte of its output. Blocks. Fails with NODE_ERROR_INVALID if
 * it exits with a code other than 0. Cancelling kills its process group. */
char *nm_script_run(char **argv, const Account *account, Cancel *cancel, GError **error);
