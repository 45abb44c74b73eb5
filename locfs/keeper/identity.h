/* Giving up privileges. Both calls affect the calling thread alone. */
#pragma once
#include "locfs/keeper/settings.h"

/* Becomes the worker's account for good, with no capability and no way to gain one. */
bool identity_become_worker(const Settings *settings, GError **error);

/* Runs `work` with that account's rights and no others. Aborts if it cannot change back. */
bool identity_run_as(const Settings *settings, const Account *account, void (*work)(void *data), void *data,
                     GError **error);
