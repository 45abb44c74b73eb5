#include "tools/choice.h"
#include "tools/commands/commands.h"
#include "tools/record.h"
#include "tools/text.h"

static Answer *look_up(Session *session, bool is_container, GError **error)
{
    g_auto(Choice) choice = {};
    Nmd__List list = NMD__LIST__INIT;

    if (!is_container)
        return choice_resolve(&choice, session, error) ? choice_list(session, &choice.filter, error) : NULL;
    list.container = session->operands[0];
    return session_ask_nmd(session, NMD_REQUEST(LIST, list, &list), error);
}

bool command_info(Session *session, GError **error)
{
    const GOptionEntry options[] = {OPTION_JSON(session), {NULL}};
    g_autoptr(GString) out = g_string_new(NULL);

    if (!session_parse(session, options, error))
        return false;
    bool is_container = g_str_has_prefix(session->operands[0], "container_");
    g_autoptr(Answer) answer = look_up(session, is_container, error);
    if (answer == NULL)
        return false;
    const GPtrArray *found = is_container ? answer->containers : answer->resources;
    if (found->len == 0)
        return error_set(error, NODE_ERROR_NOT_FOUND, "there is no %s %s (see nmctl %s)",
                         is_container ? "container" : "resource", session->operands[0],
                         is_container ? "ps -a" : "ls");

    /* Of a URL's versions, the latest. */
    if (session->json) {
        record_append_json(out, found->pdata[found->len - 1]);
        g_string_append_c(out, '\n');
    } else {
        record_append_text(out, found->pdata[found->len - 1], 0);
    }
    text_flush(out);
    return true;
}
