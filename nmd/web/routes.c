#include "nmd/web/routes.h"
#include <string.h>

typedef struct {
    const char *path; /* a "*" stands for one segment */
    NmVisitFunc handle;
    bool is_instrumentation;
} Route;

static void go_to_page(const NmVisit *visit)
{
    nm_http_redirect(visit->http, 302, "/node");
}

static const Route routes[] = {
    {"", go_to_page},
    {"conf", nm_conf_page_get, true},
    {"jmx", nm_jmx_get, true},
    {"metrics", nm_prometheus_get, true},
    {"node", nm_page_get},
    {"node/node", go_to_page},
    {"node/allApplications", go_to_page},
    {"node/allContainers", go_to_page},
    {"node/application/*", nm_page_get},
    {"node/container/*", nm_page_get},
    {"node/containerlogs/*/*", nm_log_page_get},
    {"node/containerlogs/*/*/*", nm_log_page_get},
    {"node/assets/*", nm_page_get_asset},
    {"node/data/state", nm_page_get_state},
    {"node/data/cache", nm_page_get_cache},
    {"node/data/log/*/*", nm_log_page_get_bytes},
    {"ws/v1/node", nm_rest_get_info},
    {"ws/v1/node/info", nm_rest_get_info},
    {"ws/v1/node/apps", nm_rest_list_applications},
    {"ws/v1/node/apps/*", nm_rest_get_application},
    {"ws/v1/node/containers", nm_rest_list_containers},
    {"ws/v1/node/containers/*", nm_rest_get_container},
    {"ws/v1/node/containers/*/logs", nm_rest_list_logs},
    {"ws/v1/node/containers/*/logs/*", nm_rest_get_log},
    {"ws/v1/node/containerlogs/*/*", nm_rest_get_log},
    {"ws/v1/node/auxiliaryservices", nm_rest_list_services},
    {"ws/v1/node/resources/*", nm_rest_get_resource},
};

static bool match(const Route *route, const GPtrArray *segments, NmVisit *visit)
{
    g_auto(GStrv) wanted = g_strsplit(route->path, "/", -1);
    size_t n_arguments = 0;

    memset(visit->arguments, 0, sizeof visit->arguments);
    if (g_strv_length(wanted) != segments->len)
        return false;
    for (unsigned i = 0; i < segments->len; i++) {
        if (strcmp(wanted[i], "*") == 0)
            visit->arguments[n_arguments++] = segments->pdata[i];
        else if (strcmp(wanted[i], segments->pdata[i]) != 0)
            return false;
    }
    return true;
}

static bool may_see_instrumentation(const NmVisit *visit)
{
    const Conf *conf = visit->site->conf;

    return !conf_get_bool(conf, "hadoop.security.instrumentation.requires.admin", false) ||
           !conf_get_bool(conf, "hadoop.security.authorization", false) || nm_visit_is_admin(visit);
}

void nm_routes_dispatch(NmVisit *visit, const char *path)
{
    g_auto(GStrv) parts = g_strsplit(path, "/", -1);
    g_autoptr(GPtrArray) segments = g_ptr_array_new();

    for (char **part = parts; *part != NULL; part++)
        if (**part != '\0')
            g_ptr_array_add(segments, *part);
    for (size_t i = 0; i < G_N_ELEMENTS(routes); i++) {
        if (!match(&routes[i], segments, visit))
            continue;
        if (routes[i].is_instrumentation && !may_see_instrumentation(visit))
            nm_http_reply(visit->http, 403, HTTP_TEXT,
                          "Only the users of yarn.admin.acl may see this page.\n");
        else
            routes[i].handle(visit);
        return;
    }
    nm_http_reply(visit->http, 404, HTTP_TEXT, "There is no such page.\n");
}
