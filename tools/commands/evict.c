#include "tools/choice.h"
#include "tools/commands/commands.h"
#include "tools/text.h"

static void print_tally(const Tally *tally, bool dry_run)
{
    g_autoptr(GString) size = g_string_new(NULL);

    text_append_size(size, tally->stored_bytes);
    text_say("%s %u resource%s, %s", dry_run ? "Would evict" : "Evicted", tally->count,
             tally->count == 1 ? "" : "s", size->str);
}

bool command_evict(Session *session, GError **error)
{
    g_auto(Choice) choice = {};
    g_autofree char *to_size = NULL;
    gboolean all = false;
    int64_t target_bytes = 0;
    Tally tally = {};
    Locfs__Evict evict = LOCFS__EVICT__INIT;
    const GOptionEntry options[] = {
        CHOICE_OPTIONS(&choice),
        OPTION_TEXT("to-size", &to_size, "Stop once the cache is this small, such as 5g", "SIZE"),
        OPTION_FLAG("all", 0, &all, "Everything that is neither held nor pinned"),
        OPTION_FLAG("dry-run", 'n', &evict.dry_run, "Only show what would go"),
        OPTION_JSON(session),
        {NULL},
    };

    if (!session_parse(session, options, error))
        return false;
    if (to_size != NULL && (!conf_parse_bytes(to_size, &target_bytes) || target_bytes < 0))
        return session_misuse(error, "--to-size: \"%s\" is not a size such as 0, 500m or 5g", to_size);
    if (!choice_resolve(&choice, session, error))
        return false;
    if (!all && to_size == NULL && choice_is_everything(&choice))
        return session_misuse(error, "say what to evict: ids, --user, --older-than, --to-size or --all");

    evict.filter = &choice.filter;
    evict.has_target_bytes = to_size != NULL;
    evict.target_bytes = (uint64_t)target_bytes;
    evict.has_dry_run = evict.dry_run;
    g_autoptr(Answer) answer = choice_act(session, LOCFS_REQUEST(EVICT, evict, &evict), true, &tally, error);
    if (answer == NULL)
        return false;
    if (!session->json)
        print_tally(&tally, evict.dry_run);
    choice_report_refusals(session, answer, "cannot evict");
    return true;
}
