#include "tools/commands/commands.h"
#include "tools/record.h"
#include "tools/text.h"
#include "tools/views.h"

bool command_status(Session *session, GError **error)
{
    const GOptionEntry options[] = {OPTION_JSON(session), {NULL}};
    g_auto(NodeStatus) status = {};
    g_autoptr(GString) out = g_string_new(NULL);

    if (!session_parse(session, options, error) || !session_open(session, error))
        return false;
    node_status_read(&status, session);
    if (session->json) {
        record_append_json(g_string_append(out, "{\"locfs\":"), status.locfs);
        record_append_json(g_string_append(out, ",\"nmd\":"), status.nmd);
        g_string_append(out, "}\n");
    } else {
        view_append_status(out, &status);
    }
    text_flush(out);

    if (status.nmd_problem != NULL)
        text_warn("%s", status.nmd_problem->message);
    if (status.locfs_problem != NULL)
        text_warn("%s", status.locfs_problem->message);
    /* locfs is of use by itself; nmd is not. */
    session->exit_status = status.locfs == NULL;
    return true;
}
