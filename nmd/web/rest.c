/* Stock's /ws/v1/node, apart from logs. */
#include "nmd/web/document.h"
#include "nmd/web/log_folder.h"
#include "nmd/web/routes.h"
#include "nmd/yarn/settings.h"
#include <string.h>

#define NM "yarn.nodemanager."

static json_t *describe_node(NmSite *site, void *)
{
    const NmIdentity *identity = nm_node_get_identity(site->node);
    g_autofree char *problem = nm_node_get_health_problem(site->node);
    NmLoad load = nm_node_get_load(site->node);
    double ratio = 2.1;
    json_t *info = json_object();

    conf_get_double(site->conf, NM "vmem-pmem-ratio", 0, 1e6, &ratio, NULL);
    json_object_set_new(info, "healthReport", nm_json_text(problem != NULL ? problem : ""));
    json_object_set_new(info, "totalVmemAllocatedContainersMB",
                        json_integer((json_int_t)((float)ratio * (float)load.memory_mb)));
    json_object_set_new(info, "totalPmemAllocatedContainersMB", json_integer(load.memory_mb));
    json_object_set_new(info, "totalVCoresAllocatedContainers", json_integer(load.vcores));
    json_object_set_new(info, "vmemCheckEnabled",
                        json_boolean(conf_get_bool(site->conf, NM "vmem-check-enabled", true)));
    json_object_set_new(info, "pmemCheckEnabled",
                        json_boolean(conf_get_bool(site->conf, NM "pmem-check-enabled", true)));
    json_object_set_new(info, "lastNodeUpdateTime", json_integer(g_get_real_time() / 1000));
    json_object_set_new(info, "resourceTypes", json_string("memory-mb (unit=Mi), vcores"));
    json_object_set_new(info, "nodeHealthy", json_boolean(problem == NULL));
    json_object_update_new(info,
                           json_pack("{ss ss ss ss ss ss}", "nodeManagerVersion", NM_HADOOP_VERSION,
                                     "nodeManagerBuildVersion", "nmd " VERSION, "nodeManagerVersionBuiltOn",
                                     "Unknown", "hadoopVersion", NM_HADOOP_VERSION, "hadoopBuildVersion",
                                     "nmd " VERSION, "hadoopVersionBuiltOn", "Unknown"));
    json_object_set_new(info, "id", nm_json_text(site->node_id));
    json_object_set_new(info, "nodeHostName", nm_json_text(identity->host));
    json_object_set_new(info, "nmStartupTime", json_integer(identity->started_ms));
    return info;
}

void nm_rest_get_info(const NmVisit *visit)
{
    nm_document_reply(visit, 200, "nodeInfo", nm_site_ask(visit->site, describe_node, NULL));
}

static json_t *describe_application(const char *id, const char *state, const char *user, const char *acl)
{
    return json_pack("{ss ss so so}", "id", id, "state", state, "user", nm_json_text(user), "acl",
                     nm_json_text(acl));
}

static json_t *describe_live_application(const NmApplication *application)
{
    const char *state = nm_application_get_state_name(application);
    json_t *row =
        describe_application(application->id, state, application->user, application->record->view_acl);
    g_autoptr(json_t) ids = json_array();

    for (const GList *link = application->containers.head; link != NULL; link = link->next) {
        const NmContainer *container = link->data;
        if (container->state != NM_STATE_DONE)
            json_array_append_new(ids, json_string(container->id));
    }
    if (json_array_size(ids) > 0)
        json_object_set(row, "containerids", ids);
    return row;
}

/* All, or only the one with that id. */
static json_t *describe_applications(NmSite *site, void *id)
{
    g_autoptr(GPtrArray) live = nm_node_list_applications(site->node);
    json_t *rows = json_array();

    for (const GList *link = nm_history_get_applications(site->history)->head; link != NULL;
         link = link->next) {
        const NmPastApplication *past = link->data;
        if ((id == NULL || strcmp(id, past->id) == 0) &&
            nm_node_find_application(site->node, past->id) == NULL)
            json_array_append_new(rows,
                                  describe_application(past->id, "FINISHED", past->user, past->view_acl));
    }
    for (unsigned i = 0; i < live->len; i++) {
        const NmApplication *application = live->pdata[i];
        if (id == NULL || strcmp(id, application->id) == 0)
            json_array_append_new(rows, describe_live_application(application));
    }
    return rows;
}

static json_t *ask_for_rows(const NmVisit *visit, NmQuestion question)
{
    const char *id = visit->arguments[0];
    bool filter =
        id == NULL && conf_get_bool(visit->site->conf, "yarn.webapp.filter-entity-list-by-user", false);

    return nm_visit_keep_viewable(visit, nm_site_ask(visit->site, question, (void *)id), filter);
}

static void keep_rows_with(json_t *rows, const char *key, const char *value)
{
    for (size_t i = json_array_size(rows); value != NULL && *value != '\0' && i > 0; i--)
        if (g_strcmp0(nm_json_get_text(json_array_get(rows, i - 1), key), value) != 0)
            json_array_remove(rows, i - 1);
}

void nm_rest_list_applications(const NmVisit *visit)
{
    static const char *const states[] = {"",
                                         "NEW",
                                         "INITING",
                                         "RUNNING",
                                         "FINISHING_CONTAINERS_WAIT",
                                         "APPLICATION_RESOURCES_CLEANINGUP",
                                         "FINISHED",
                                         NULL};
    const char *state = nm_http_get_parameter(visit->http, "state"),
               *user = nm_http_get_parameter(visit->http, "user");

    if (state != NULL && !g_strv_contains(states, state)) {
        nm_document_reply_exception(
            visit, 400, "java.lang.IllegalArgumentException",
            "No enum constant "
            "org.apache.hadoop.yarn.server.nodemanager.containermanager.application.ApplicationState.%s",
            state);
    } else if (user != NULL && *user == '\0') {
        nm_document_reply_exception(
            visit, BAD_REQUEST,
            "java.lang.Exception: Error: You must specify a non-empty string for the user");
    } else {
        json_t *rows = ask_for_rows(visit, describe_applications);
        keep_rows_with(rows, "state", state);
        keep_rows_with(rows, "user", user);
        nm_document_reply_list(visit, "apps", "app", rows);
    }
}

void nm_rest_get_application(const NmVisit *visit)
{
    const char *id = visit->arguments[0];
    g_autoptr(json_t) rows = ask_for_rows(visit, describe_applications);

    if (!g_str_has_prefix(id, "application_"))
        nm_document_reply_exception(
            visit, BAD_REQUEST,
            "java.lang.IllegalArgumentException: Invalid ApplicationId prefix: %s. The valid "
            "ApplicationId should start with prefix application",
            id);
    else if (!g_regex_match_simple("\\Aapplication_\\d+_\\d+\\z", id, G_REGEX_RAW, 0))
        nm_document_reply_exception(visit, BAD_REQUEST,
                                    "java.lang.IllegalArgumentException: Invalid ApplicationId: %s", id);
    else if (rows != NULL && json_array_size(rows) == 0)
        nm_document_reply_exception(visit, NOT_FOUND, "java.lang.Exception: app with id %s not found", id);
    else
        nm_document_reply(visit, 200, "app", json_incref(json_array_get(rows, 0)));
}

static json_t *describe_container(const NmContainer *container)
{
    const Nmd__Allocation *allocation = container->start->allocation;

    return json_pack(
        "{ss ss si so so so sI si ss}", "id", container->id, "state", nm_container_get_state_name(container),
        "exitCode", container->exit_status, "diagnostics", nm_json_text(container->diagnostics->str), "user",
        nm_json_text(container->user), "acl", nm_json_text(container->application->record->view_acl),
        "totalMemoryNeededMB", (json_int_t)allocation->memory_mb, "totalVCoresNeeded", allocation->vcores,
        "executionType", allocation->opportunistic ? "OPPORTUNISTIC" : "GUARANTEED");
}

/* All, or only the one with that id. */
static json_t *describe_containers(NmSite *site, void *id)
{
    g_autoptr(GPtrArray) containers = nm_node_list_containers(site->node);
    json_t *rows = json_array();

    for (unsigned i = 0; i < containers->len; i++) {
        const NmContainer *container = containers->pdata[i];
        if (id == NULL || strcmp(id, container->id) == 0)
            json_array_append_new(rows, describe_container(container));
    }
    return rows;
}

static void add_logs(const NmVisit *visit, json_t *row)
{
    const char *id = nm_json_get_text(row, "id"), *host = nm_http_get_header(visit->http, "Host");
    g_autofree char *user = g_uri_escape_string(nm_json_get_text(row, "user"), NULL, false);
    g_autofree char *link = g_strdup_printf("%s://%s/node/containerlogs/%s/%s", visit->site->scheme,
                                            host != NULL ? host : "localhost", id, user);
    g_auto(NmLogFolder) folder = {};
    g_autoptr(json_t) files =
        nm_log_folder_find(visit, id, &folder, NULL) ? nm_log_folder_list(&folder) : NULL;
    g_autoptr(json_t) names = json_array();

    json_object_set_new(row, "containerLogsLink", nm_json_text(link));
    json_object_set_new(row, "nodeId", nm_json_text(visit->site->node_id));
    for (size_t i = 0; i < json_array_size(files); i++)
        json_array_append(names, json_object_get(json_array_get(files, i), "fileName"));
    if (json_array_size(names) > 0)
        json_object_set(row, "containerLogFiles", names);
}

static json_t *get_containers(const NmVisit *visit)
{
    json_t *rows = ask_for_rows(visit, describe_containers);

    for (size_t i = 0; i < json_array_size(rows); i++)
        add_logs(visit, json_array_get(rows, i));
    return rows;
}

void nm_rest_list_containers(const NmVisit *visit)
{
    nm_document_reply_list(visit, "containers", "container", get_containers(visit));
}

void nm_rest_get_container(const NmVisit *visit)
{
    const char *id = visit->arguments[0];
    g_autofree char *application = nm_log_folder_get_application_id(id);
    g_autoptr(json_t) rows = get_containers(visit);

    if (application == NULL)
        nm_document_reply_exception(visit, BAD_REQUEST, "java.lang.Exception: invalid container id, %s", id);
    else if (rows != NULL && json_array_size(rows) == 0)
        nm_document_reply_exception(visit, NOT_FOUND, "java.lang.Exception: container with id, %s, not found",
                                    id);
    else
        nm_document_reply(visit, 200, "container", json_incref(json_array_get(rows, 0)));
}

/* Stock lists services only if a manifest defines them, and nmd refuses a manifest. */
void nm_rest_list_services(const NmVisit *visit)
{
    nm_document_reply_exception(visit, BAD_REQUEST,
                                "java.lang.Exception: Auxiliary services manifest is not enabled");
}

/* Stock's reply for a resource without a plug-in, and nmd refuses plug-ins. */
void nm_rest_get_resource(const NmVisit *visit)
{
    if (nm_document_wants_xml(visit))
        nm_document_reply_xml(visit, 200, "nmResourceInfo", json_object());
    else
        nm_visit_reply_json(visit, 200, json_object());
}
