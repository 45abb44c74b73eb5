/* An account as the control sockets and the stores carry it. */
#pragma once
#include "common/conf/accounts.h"
#include "proto/locfs.pb-c.h"

Account *account_from_message(const Locfs__Account *message);
/* The result borrows from the account. */
Locfs__Account account_to_message(const Account *account);
