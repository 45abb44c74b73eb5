#include "tools/choice.h"
#include "tools/commands/commands.h"
#include "tools/listing.h"

static const char *const order_names[] = {"id",      "size",     "disk",  "fetched",
                                          "holders", "last-use", "owner", "url"};

static bool parse_order(const char *text, Order *order, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(order_names); i++) {
        if (g_ascii_strcasecmp(text, order_names[i]) == 0) {
            *order = (Order)i;
            return true;
        }
    }
    return session_misuse(error, "--sort: \"%s\" is not a key to sort by", text);
}

bool command_ls(Session *session, GError **error)
{
    g_auto(Choice) choice = {};
    g_autofree char *sort = NULL;
    gboolean reverse = false;
    Order order = BY_ID;
    Locfs__List list = LOCFS__LIST__INIT;
    const GOptionEntry options[] = {
        CHOICE_OPTIONS(&choice),
        OPTION_TEXT("sort", &sort, "By id, size, disk, fetched, holders, last-use, owner or url", "KEY"),
        OPTION_FLAG("reverse", 'r', &reverse, "Reverse the order"),
        OPTION_JSON(session),
        {NULL},
    };

    if (!session_parse(session, options, error) || (sort != NULL && !parse_order(sort, &order, error)) ||
        !choice_resolve(&choice, session, error))
        return false;
    g_autoptr(Listing) listing = listing_new(session->json ? "" : NULL, order, reverse);
    list.filter = &choice.filter;
    g_autoptr(Answer) answer =
        session_stream_locfs(session, LOCFS_REQUEST(LIST, list, &list), listing_add, listing, error);
    if (answer != NULL)
        listing_finish(listing);
    return answer != NULL;
}
