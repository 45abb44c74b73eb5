/* The ends of a failed container's error logs, in the words of stock's diagnostics. */
#pragma once
#include "common/conf/accounts.h"
#include "proto/nmd_store.pb-c.h"

/* Reads as the account, and blocks. The result is valid UTF-8. */
char *nm_log_tails_read(const Nmd__Launch *launch, const Account *account);
