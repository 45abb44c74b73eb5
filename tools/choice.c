#include "tools/choice.h"
#include "tools/listing.h"
#include "tools/record.h"
#include "tools/text.h"
#include "tools/url.h"
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

Answer *choice_list(Session *session, Locfs__Filter *filter, GError **error)
{
    Locfs__List list = LOCFS__LIST__INIT;

    list.filter = filter;
    return session_ask_locfs(session, LOCFS_REQUEST(LIST, list, &list), error);
}

/* Hadoop writes file:/a where we write file:///a. */
static const char *skip_file_scheme(const char *url)
{
    if (g_str_has_prefix(url, "file:///"))
        return url + strlen("file://");
    return g_str_has_prefix(url, "file:") ? url + strlen("file:") : url;
}

static bool add_ids_of_source(Choice *choice, Session *session, const char *operand, GError **error)
{
    g_autofree char *url = url_from_argument(operand, NULL);
    Locfs__Filter filter = LOCFS__FILTER__INIT;
    unsigned n_before = choice->ids->len;

    if (url == NULL)
        return session_misuse(error, "\"%s\" is not an id, a URL or a path", operand);
    filter.url_contains = (char *)skip_file_scheme(url);
    g_autoptr(Answer) answer = choice_list(session, &filter, error);
    if (answer == NULL)
        return false;
    for (unsigned i = 0; i < answer->resources->len; i++) {
        const Locfs__Resource *resource = answer->resources->pdata[i];

        if (strcmp(skip_file_scheme(resource->url), filter.url_contains) == 0)
            g_array_append_val(choice->ids, resource->id);
    }
    return choice->ids->len > n_before ||
           error_set(error, NODE_ERROR_NOT_FOUND, "%s is not in the cache (see nmctl ls)", url);
}

bool choice_resolve(Choice *choice, Session *session, GError **error)
{
    Locfs__Filter *filter = &choice->filter;
    int visibility = LOCFS__VISIBILITY__PUBLIC;
    int64_t age_ms = 0;

    if ((choice->visibility != NULL &&
         !session_parse_enum("--visibility", choice->visibility, &locfs__visibility__descriptor, &visibility,
                             error)) ||
        (choice->older_than != NULL &&
         !session_parse_duration("--older-than", choice->older_than, &age_ms, error)))
        return false;
    choice->ids = g_array_new(false, false, sizeof(uint64_t));
    for (char **operand = session->operands; *operand != NULL; operand++) {
        guint64 id = 0;

        if (g_ascii_string_to_unsigned(*operand, 10, 0, G_MAXUINT64, &id, NULL))
            g_array_append_val(choice->ids, id);
        else if (!add_ids_of_source(choice, session, *operand, error))
            return false;
    }

    locfs__filter__init(filter);
    filter->ids = (void *)choice->ids->data;
    filter->n_ids = choice->ids->len;
    filter->user = choice->user;
    filter->application = choice->application;
    filter->url_contains = choice->url;
    filter->holder = choice->holder;
    filter->has_visibility = choice->visibility != NULL;
    filter->visibility = visibility;
    filter->has_unused_since_ms = choice->older_than != NULL;
    filter->unused_since_ms = g_get_real_time() / 1000 - age_ms;
    return true;
}

bool choice_is_everything(const Choice *choice)
{
    return locfs__filter__get_packed_size(&choice->filter) == 0;
}

void choice_clear(Choice *choice)
{
    g_clear_pointer(&choice->ids, g_array_unref);
    g_free(choice->user);
    g_free(choice->visibility);
    g_free(choice->application);
    g_free(choice->url);
    g_free(choice->holder);
    g_free(choice->older_than);
}

void choice_report_refusals(Session *session, const Answer *answer, const char *verb)
{
    for (unsigned i = 0; i < answer->refusals->len; i++) {
        const Locfs__Refusal *refusal = answer->refusals->pdata[i];

        text_warn("%s resource %" PRIu64 ": %s", verb, refusal->id, refusal->cause);
        session->exit_status = 1;
    }
}

typedef struct {
    Tally *tally;
    Listing *listing; /* NULL if nothing is shown */
} Progress;

static void count_resource(const Locfs__Resource *resource, void *data)
{
    const Progress *progress = data;

    progress->tally->count++;
    progress->tally->stored_bytes += resource->stored_bytes;
    if (progress->listing != NULL)
        listing_add(resource, progress->listing);
}

Answer *choice_act(Session *session, Locfs__Request *request, bool with_table, Tally *tally, GError **error)
{
    g_autoptr(Listing) listing = session->json || with_table
                                     ? listing_new(session->json ? "{\"resources\":" : NULL, BY_ID, false)
                                     : NULL;

    session->patient = true;
    Answer *answer =
        session_stream_locfs(session, request, count_resource, &(Progress){tally, listing}, error);
    if (answer != NULL && (session->json || (with_table && tally->count > 0)))
        listing_finish(listing);
    if (answer != NULL && session->json) {
        fputs(",\"refusals\":", stdout);
        record_print_json_list(answer->refusals);
        puts("}");
    }
    return answer;
}

bool choice_pin(Session *session, const GArray *ids, bool pinned, GError **error)
{
    Locfs__Pin pin = LOCFS__PIN__INIT;

    pin.ids = (void *)ids->data;
    pin.n_ids = ids->len;
    pin.pinned = pinned;
    g_autoptr(Answer) answer = session_ask_locfs(session, LOCFS_REQUEST(PIN, pin, &pin), error);
    if (answer != NULL)
        choice_report_refusals(session, answer, pinned ? "cannot pin" : "cannot unpin");
    return answer != NULL;
}
