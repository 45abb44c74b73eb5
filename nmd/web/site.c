#include "nmd/web/site.h"
#include "nmd/web/acl.h"
#include <string.h>

typedef struct {
    NmSite *site;
    NmQuestion question;
    void *data;
    json_t *answer;
    bool done;
} Call;

static gboolean answer(void *data)
{
    Call *call = data;
    NmSite *site = call->site;

    call->answer = call->question(site, call->data);
    g_mutex_lock(&site->lock);
    call->done = true;
    g_cond_broadcast(&site->answered);
    g_mutex_unlock(&site->lock);
    return G_SOURCE_REMOVE;
}

json_t *nm_site_ask(NmSite *site, NmQuestion question, void *data)
{
    Call call = {.site = site, .question = question, .data = data};
    guint source = g_idle_add_full(G_PRIORITY_DEFAULT, answer, &call, NULL);

    g_mutex_lock(&site->lock);
    while (!call.done && !site->stopping)
        g_cond_wait(&site->answered, &site->lock);
    g_mutex_unlock(&site->lock);
    if (!call.done)
        g_source_remove(source);
    return call.answer;
}

void nm_site_stop_answering(NmSite *site)
{
    g_mutex_lock(&site->lock);
    site->stopping = true;
    g_cond_broadcast(&site->answered);
    g_mutex_unlock(&site->lock);
}

bool nm_visit_is_admin(const NmVisit *visit)
{
    const NmSite *site = visit->site;

    return strcmp(visit->user, site->node_user) == 0 ||
           nm_acl_allows(site->conf, conf_get_raw(site->conf, "yarn.admin.acl", "*"), visit->user);
}

static bool may_view_all(const NmVisit *visit)
{
    return !conf_get_bool(visit->site->conf, "yarn.acl.enable", false) || nm_visit_is_admin(visit);
}

static bool is_granted(const NmVisit *visit, const char *owner, const char *acl)
{
    return g_strcmp0(visit->user, owner) == 0 ||
           (acl != NULL && nm_acl_allows(visit->site->conf, acl, visit->user));
}

bool nm_visit_may_view(const NmVisit *visit, const char *owner, const char *acl)
{
    return may_view_all(visit) || is_granted(visit, owner, acl);
}

json_t *nm_visit_keep_viewable(const NmVisit *visit, json_t *rows, bool filter)
{
    json_t *kept = rows != NULL ? json_array() : NULL, *row = NULL;
    bool all = may_view_all(visit);
    size_t i = 0;

    json_array_foreach(rows, i, row)
    {
        bool may_view = all || is_granted(visit, nm_json_get_text(row, "user"), nm_json_get_text(row, "acl"));

        if (may_view || !filter)
            json_array_append(kept, row);
        /* A failed container's diagnostics quote its logs. */
        if (!may_view && json_object_get(row, "diagnostics") != NULL)
            json_object_set_new(row, "diagnostics", json_string(""));
        json_object_del(row, "acl");
    }
    json_decref(rows);
    return kept;
}

void nm_visit_reply_stopping(const NmVisit *visit)
{
    nm_http_reply(visit->http, 503, HTTP_TEXT, "The node is stopping.\n");
}

void nm_visit_reply_json(const NmVisit *visit, unsigned status, json_t *value)
{
    g_autofree char *text = value != NULL ? json_dumps(value, JSON_COMPACT | JSON_REAL_PRECISION(9)) : NULL;

    json_decref(value);
    if (text != NULL)
        nm_http_reply(visit->http, status, HTTP_JSON, text);
    else
        nm_visit_reply_stopping(visit);
}

json_t *nm_json_text(const char *text)
{
    g_autofree char *valid = text != NULL ? g_utf8_make_valid(text, -1) : NULL;

    return valid != NULL ? json_string(valid) : json_null();
}

const char *nm_json_get_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

json_int_t nm_json_get_integer(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}
