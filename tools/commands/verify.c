#include "tools/choice.h"
#include "tools/commands/commands.h"
#include "tools/text.h"

bool command_verify(Session *session, GError **error)
{
    g_auto(Choice) choice = {};
    Tally tally = {};
    Locfs__Verify verify = LOCFS__VERIFY__INIT;
    const GOptionEntry options[] = {CHOICE_OPTIONS(&choice), OPTION_JSON(session), {NULL}};

    if (!session_parse(session, options, error) || !choice_resolve(&choice, session, error))
        return false;
    verify.filter = &choice.filter;
    g_autoptr(Answer) answer =
        choice_act(session, LOCFS_REQUEST(VERIFY, verify, &verify), false, &tally, error);
    if (answer == NULL)
        return false;
    if (choice.ids->len > 0 && tally.count + answer->refusals->len == 0)
        return error_set(error, NODE_ERROR_NOT_FOUND, "no such resource (see nmctl ls)");
    if (!session->json)
        text_say("Checked %u resource%s: %u damaged", tally.count, tally.count == 1 ? "" : "s",
                 answer->refusals->len);
    choice_report_refusals(session, answer, "damaged");
    return true;
}
