/* What the web server's handlers share. They run on connection threads, and see the node only by asking the
 * dispatcher. */
#pragma once
#include "nmd/web/counters.h"
#include "nmd/web/history.h"
#include "nmd/web/http.h"
#include <jansson.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

typedef struct {
    /* For any thread. */
    const Conf *conf;
    const char *scheme;
    char *node_id;
    char *node_user;

    /* For the dispatcher. */
    NmNode *node;
    NmCounters *counters;
    NmHistory *history;

    GMutex lock;
    GCond answered;
    bool stopping;
} NmSite;

typedef struct {
    NmSite *site;
    NmHttpRequest *http;
    const char *user;
    const char *arguments[3]; /* the path's segments that the route leaves open, or NULL */
} NmVisit;

typedef void (*NmVisitFunc)(const NmVisit *visit);
typedef json_t *(*NmQuestion)(NmSite *site, void *data);

/* Runs `question` on the dispatcher, and returns its result; or NULL without running it, once nmd stops. */
json_t *nm_site_ask(NmSite *site, NmQuestion question, void *data);
/* Dispatcher only: ends all waiting in nm_site_ask. */
void nm_site_stop_answering(NmSite *site);

/* These may block on the user's groups. An empty `acl` leaves an application to its owner and the
 * administrators. Without yarn.acl.enable everyone may view everything. */
bool nm_visit_is_admin(const NmVisit *visit);
bool nm_visit_may_view(const NmVisit *visit, const char *owner, const char *acl);

/* Rows have the keys "user" and "acl". Deletes "acl" from all and, with `filter`, returns only those that the
 * visitor may view; without it, the others lose their "diagnostics". Takes `rows`, which may be NULL. */
json_t *nm_visit_keep_viewable(const NmVisit *visit, json_t *rows, bool filter);

/* Takes the value. NULL, as from nm_site_ask, gives 503. */
void nm_visit_reply_json(const NmVisit *visit, unsigned status, json_t *value);
void nm_visit_reply_stopping(const NmVisit *visit);

/* Replaces bytes that are not UTF-8. NULL gives JSON's null. */
json_t *nm_json_text(const char *text);
/* NULL unless the object has a string under that key. */
const char *nm_json_get_text(const json_t *object, const char *key);
json_int_t nm_json_get_integer(const json_t *object, const char *key);
