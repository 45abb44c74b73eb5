/* File access with the rights of a container's user. These block, so call them from pool threads. Only the
 * calling thread changes, and nothing does if nmd is not root or is that user already. */
#pragma once
#include "common/conf/accounts.h"

/* Runs func with the account's rights to files, and returns its result. It must not start a thread, which
 * would inherit them, so no pool_submit. */
bool nm_as_user_run(const Account *account, bool (*func)(void *data, GError **error), void *data,
                    GError **error);

/* Opens `relative` under `base`, a configured dir, with open(2)'s flags. Follows no symlink and no ".." in
 * `relative`, never waits on a FIFO, and wants a regular file (with O_DIRECTORY, a directory) that the
 * account owns. Returns a close-on-exec descriptor; or -1 with NODE_ERROR_NOT_FOUND, _DENIED or another. */
int nm_as_user_open(const Account *account, const char *base, const char *relative, int flags,
                    GError **error);

/* Deletes `relative` under `base` with all it holds. A missing name is success. */
bool nm_as_user_remove(const Account *account, const char *base, const char *relative, GError **error);
