/* What the web server remembers of work that the node has forgotten. Dispatcher thread only. */
#pragma once
#include "nmd/node.h"
#include <jansson.h>

typedef struct NmHistory NmHistory;

typedef struct {
    char *id, *user, *view_acl;
    int64_t expires_us;
} NmPastApplication;

/* Applications stay for keep_s, as long as their local logs do. */
NmHistory *nm_history_new(int64_t keep_s);
void nm_history_free(NmHistory *history);

void nm_history_add_application(NmHistory *history, const NmApplication *application);
/* Of NmPastApplication, oldest first. Borrowed until the next call. */
const GQueue *nm_history_get_applications(NmHistory *history);
const NmPastApplication *nm_history_find_application(NmHistory *history, const char *id);

void nm_history_add_container(NmHistory *history, const NmContainer *container);
/* The page's rows for the node's containers and the last few that were added, in no order. */
json_t *nm_history_list_containers(const NmHistory *history, const NmNode *node);

/* A URL without its password and query, which may be a signature. */
json_t *nm_json_url(const char *url);
