/* On whose behalf a source is read. Immutable and reference-counted, so any thread may use it. */
#pragma once
#include "locfs/source/source.h"
#include "proto/control/account.h"

typedef SourceCaller Caller;

Caller *caller_new(const char *user, bool is_node, const Account *account, GBytes *credentials);
Caller *caller_ref(Caller *caller);
void caller_unref(Caller *caller);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Caller, caller_unref)
