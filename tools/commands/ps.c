#include "tools/commands/commands.h"
#include "tools/record.h"
#include "tools/views.h"

bool command_ps(Session *session, GError **error)
{
    Nmd__List list = NMD__LIST__INIT;
    const GOptionEntry options[] = {
        OPTION_FLAG("all", 'a', &list.all, "Also list those that ended recently"),
        OPTION_JSON(session),
        {NULL},
    };

    if (!session_parse(session, options, error))
        return false;
    list.has_all = list.all;
    g_autoptr(Answer) answer = session_ask_nmd(session, NMD_REQUEST(LIST, list, &list), error);
    if (answer == NULL)
        return false;
    if (session->json) {
        record_print_json_list(answer->containers);
    } else {
        g_autoptr(Table) table = view_containers(answer->containers);
        table_print(table);
    }
    return true;
}
