#include "tools/choice.h"
#include "tools/commands/commands.h"

static bool set_pinned(Session *session, bool pinned, GError **error)
{
    g_auto(Choice) choice = {};

    return session_parse(session, NULL, error) && choice_resolve(&choice, session, error) &&
           choice_pin(session, choice.ids, pinned, error);
}

bool command_pin(Session *session, GError **error)
{
    return set_pinned(session, true, error);
}

bool command_unpin(Session *session, GError **error)
{
    return set_pinned(session, false, error);
}
