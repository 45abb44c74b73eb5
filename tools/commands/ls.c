#include "tools/choice.h"
#include "tools/commands/commands.h"
#include "tools/record.h"
#include "tools/views.h"
#include <string.h>

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

typedef enum {
    BY_ID,
    BY_SIZE,
    BY_DISK,
    BY_FETCHED,
    BY_HOLDERS,
    BY_LAST_USE,
    BY_OWNER,
    BY_URL
} Order;

static const char *const order_names[] = {"id",      "size",     "disk",  "fetched",
                                          "holders", "last-use", "owner", "url"};

/* The largest and the latest come first. */
static int compare_resources(const void *left, const void *right, void *order)
{
    const Locfs__Resource *a = *(void *const *)left, *b = *(void *const *)right;

    switch (*(Order *)order) {
    case BY_SIZE:
        return COMPARE(b->source_bytes, a->source_bytes);
    case BY_DISK:
        return COMPARE(b->stored_bytes, a->stored_bytes);
    case BY_FETCHED:
        return COMPARE(view_get_percent_fetched(b), view_get_percent_fetched(a));
    case BY_HOLDERS:
        return COMPARE(b->n_holders, a->n_holders);
    case BY_LAST_USE:
        return COMPARE(b->n_holders ? INT64_MAX : b->last_use_ms, a->n_holders ? INT64_MAX : a->last_use_ms);
    case BY_OWNER:
        return g_strcmp0(a->user, b->user);
    case BY_URL:
        return strcmp(a->url, b->url);
    default:
        return COMPARE(a->id, b->id);
    }
}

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

static void reverse_array(GPtrArray *array)
{
    for (unsigned i = 0; i < array->len / 2; i++) {
        void *first = array->pdata[i];

        array->pdata[i] = array->pdata[array->len - 1 - i];
        array->pdata[array->len - 1 - i] = first;
    }
}

bool command_ls(Session *session, GError **error)
{
    g_auto(Choice) choice = {0};
    g_autofree char *sort = NULL;
    gboolean reverse = false;
    Order order = BY_ID;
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
    g_autoptr(Answer) answer = choice_list(session, &choice.filter, error);
    if (answer == NULL)
        return false;
    if (order != BY_ID)
        g_ptr_array_sort_with_data(answer->resources, compare_resources, &order);
    if (reverse)
        reverse_array(answer->resources);
    if (session->json) {
        record_print_json_list(answer->resources);
    } else {
        g_autoptr(Table) table = view_resources(answer->resources);
        table_print(table);
    }
    return true;
}
