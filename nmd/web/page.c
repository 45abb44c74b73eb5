/* The node's page: its files, and the data that its script polls. */
#include "nmd/web/cache_client.h"
#include "nmd/web/routes.h"
#include <string.h>

enum {
    MAX_RESOURCES = 200
};

static const unsigned char page_html[] = {
#embed "assets/page.html" suffix(, 0)
};
static const unsigned char page_css[] = {
#embed "assets/page.css" suffix(, 0)
};
static const unsigned char page_js[] = {
#embed "assets/page.js" suffix(, 0)
};
static const unsigned char log_js[] = {
#embed "assets/log.js" suffix(, 0)
};

void nm_page_get(const NmVisit *visit)
{
    nm_http_reply(visit->http, 200, HTTP_HTML, (const char *)page_html);
}

void nm_page_get_asset(const NmVisit *visit)
{
    static const struct {
        const char *name, *type;
        const unsigned char *text;
    } assets[] = {
        {"page.css", "text/css; charset=utf-8", page_css},
        {"page.js", "text/javascript; charset=utf-8", page_js},
        {"log.js", "text/javascript; charset=utf-8", log_js},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(assets); i++) {
        if (strcmp(assets[i].name, visit->arguments[0]) == 0) {
            nm_http_reply(visit->http, 200, assets[i].type, (const char *)assets[i].text);
            return;
        }
    }
    nm_http_reply(visit->http, 404, HTTP_TEXT, "There is no such file.\n");
}

static void add_disks(json_t *rows, const char *kind, const NmDirs *dirs)
{
    for (const NmDir *dir = dirs->dirs; dir < dirs->dirs + dirs->count; dir++)
        json_array_append_new(rows, json_pack("{ss so so sI sI}", "kind", kind, "path",
                                              nm_json_text(dir->path), "problem", nm_json_text(dir->problem),
                                              "total_bytes", (json_int_t)dir->total_bytes, "free_bytes",
                                              (json_int_t)dir->free_bytes));
}

static json_t *describe_state(NmSite *site, void *)
{
    static const char *const phases[] = {[NM_PHASE_STARTING] = "starting",
                                         [NM_PHASE_RUNNING] = "running",
                                         [NM_PHASE_DRAINING] = "draining",
                                         [NM_PHASE_STOPPING] = "stopping"};
    const NmIdentity *identity = nm_node_get_identity(site->node);
    g_autofree char *problem = nm_node_get_health_problem(site->node);
    NmLoad load = nm_node_get_load(site->node);
    json_t *disks = json_array();

    add_disks(disks, "local", nm_node_get_local_dirs(site->node));
    add_disks(disks, "log", nm_node_get_log_dirs(site->node));
    json_t *state = json_pack(
        "{so ss ss so so sI sI}", "node", nm_json_text(identity->port != 0 ? site->node_id : identity->host),
        "version", VERSION, "phase", phases[nm_node_get_phase(site->node)], "problem", nm_json_text(problem),
        "resource_manager", nm_json_text(identity->resource_manager), "started_ms",
        (json_int_t)identity->started_ms, "now_ms", (json_int_t)(g_get_real_time() / 1000));
    json_object_update_new(state,
                           json_pack("{sI sI si si so so}", "memory_mb", (json_int_t)load.memory_mb,
                                     "allocated_memory_mb", (json_int_t)load.allocated_memory_mb, "vcores",
                                     load.vcores, "allocated_vcores", load.allocated_vcores, "disks", disks,
                                     "containers", nm_history_list_containers(site->history, site->node)));
    return state;
}

void nm_page_get_state(const NmVisit *visit)
{
    json_t *state = nm_site_ask(visit->site, describe_state, NULL);

    if (state != NULL)
        json_object_set_new(
            state, "containers",
            nm_visit_keep_viewable(visit, json_incref(json_object_get(state, "containers")), true));
    nm_visit_reply_json(visit, 200, state);
}

/* The resources that matter most: those in use, and then the most recently used. */
typedef struct {
    const char *user; /* NULL if the visitor may see everyone's */
    json_t *rows;
    int64_t ranks[MAX_RESOURCES];
    size_t lowest; /* once `rows` is full */
} Selection;

static json_t *describe_resource(const Locfs__Resource *resource, bool with_holders)
{
    const ProtobufCEnumValue *visibility =
        protobuf_c_enum_descriptor_get_value(&locfs__visibility__descriptor, resource->visibility);
    json_t *holders = json_array();

    for (size_t i = 0; with_holders && i < resource->n_holders; i++)
        json_array_append_new(holders, nm_json_text(resource->holders[i]));
    return json_pack("{sI so ss so so sI sI sI sI sb sI so}", "id", (json_int_t)resource->id, "url",
                     nm_json_url(resource->url), "visibility", visibility != NULL ? visibility->name : "",
                     "user", nm_json_text(resource->user), "state", nm_json_text(resource->state),
                     "source_bytes", (json_int_t)resource->source_bytes, "fetched_bytes",
                     (json_int_t)resource->fetched_bytes, "stored_bytes", (json_int_t)resource->stored_bytes,
                     "last_use_ms", (json_int_t)resource->last_use_ms, "pinned", resource->pinned,
                     "n_holders", (json_int_t)resource->n_holders, "holders", holders);
}

static void consider(const Locfs__Resource *resource, void *data)
{
    Selection *selection = data;
    bool is_own = selection->user == NULL || g_strcmp0(selection->user, resource->user) == 0;
    int64_t rank = resource->n_holders > 0 ? INT64_MAX : resource->last_use_ms;
    size_t count = json_array_size(selection->rows);

    if (!is_own && resource->visibility != LOCFS__VISIBILITY__PUBLIC)
        return;
    if (count < MAX_RESOURCES) {
        selection->ranks[count++] = rank;
        json_array_append_new(selection->rows, describe_resource(resource, is_own));
    } else if (rank > selection->ranks[selection->lowest]) {
        selection->ranks[selection->lowest] = rank;
        json_array_set_new(selection->rows, selection->lowest, describe_resource(resource, is_own));
    } else {
        return;
    }
    for (size_t i = 0; i < count; i++)
        if (selection->ranks[i] < selection->ranks[selection->lowest])
            selection->lowest = i;
}

void nm_page_get_cache(const NmVisit *visit)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) rows = json_array();
    g_autoptr(Locfs__Status) status = nm_cache_get_status(visit->site->conf, &error);
    Selection selection = {.user = nm_visit_may_view(visit, NULL, NULL) ? NULL : visit->user, .rows = rows};

    if (status == NULL || !nm_cache_list(visit->site->conf, consider, &selection, &error)) {
        nm_http_reply(visit->http, 503, HTTP_TEXT, error->message);
        return;
    }
    nm_visit_reply_json(visit, 200,
                        json_pack("{sI sI sI sI sI sI sO}", "count", (json_int_t)status->resources,
                                  "stored_bytes", (json_int_t)status->stored_bytes, "target_bytes",
                                  (json_int_t)status->target_bytes, "saved_bytes",
                                  (json_int_t)status->saved_bytes, "hits", (json_int_t)status->hits, "misses",
                                  (json_int_t)status->misses, "resources", rows));
}
