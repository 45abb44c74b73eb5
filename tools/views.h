/* The tables and summaries that several commands show. */
#pragma once
#include "tools/session.h"
#include "tools/table.h"

unsigned view_get_percent_fetched(const Locfs__Resource *resource);
/* `resources` may be NULL, for a table to add to. */
Table *view_resources(const GPtrArray *resources);
void view_add_resource(Table *table, const Locfs__Resource *resource, int64_t now_ms);
Table *view_containers(const GPtrArray *containers);

/* A daemon that does not answer has a problem in place of its status. */
typedef struct {
    Answer *answers[2];
    const Locfs__Status *locfs;
    const Nmd__Status *nmd;
    GError *locfs_problem, *nmd_problem;
} NodeStatus;

void node_status_read(NodeStatus *status, Session *session);
void node_status_clear(NodeStatus *status);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(NodeStatus, node_status_clear)

void view_append_status(GString *out, const NodeStatus *status);
