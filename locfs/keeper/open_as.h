/* Opening a file: source with its requester's rights and no others. Helper only. */
#pragma once
#include "locfs/keeper/estate.h"

/* See grant_open_file. Changes the calling thread's identity for the time of the call. */
int open_as(const Estate *estate, const char *path, const Account *account, GError **error);
