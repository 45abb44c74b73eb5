#include "locfs/content/caller.h"

Caller *caller_new(const char *user, bool is_node, const Account *account, GBytes *credentials)
{
    Caller *caller = g_atomic_rc_box_new(Caller);

    *caller = (Caller){.user = g_strdup(user),
                       .is_node = is_node,
                       .account = account_ref(account),
                       .credentials = credentials == NULL ? NULL : g_bytes_ref(credentials)};
    return caller;
}

Caller *caller_ref(Caller *caller)
{
    return g_atomic_rc_box_acquire(caller);
}

static void caller_clear(void *data)
{
    Caller *caller = data;

    g_free((char *)caller->user);
    account_unref((Account *)caller->account);
    g_bytes_unref(caller->credentials);
}

void caller_unref(Caller *caller)
{
    g_atomic_rc_box_release_full(caller, caller_clear);
}
