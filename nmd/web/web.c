#include "nmd/web/web.h"
#include "nmd/web/audit.h"
#include "nmd/web/login.h"
#include "nmd/web/routes.h"
#include <string.h>

#define NM "yarn.nodemanager."

typedef struct {
    NmSite site;
    NmTlsIdentity *identity;
    NmLogin *login;
    NmHttpServer *server;
} Web;

static bool origin_is_allowed(const Conf *conf, const char *origin)
{
    g_auto(GStrv) allowed = conf_get_list(conf, "hadoop.http.cross-origin.allowed-origins", "*");

    for (char **entry = allowed; *entry != NULL; entry++) {
        g_autofree char *regex = g_str_has_prefix(*entry, "regex:")
                                     ? g_strdup_printf("\\A(?:%s)\\z", *entry + strlen("regex:"))
                                     : NULL;
        if (regex != NULL ? g_regex_match_simple(regex, origin, G_REGEX_RAW, 0)
                          : g_pattern_match_simple(*entry, origin))
            return true;
    }
    return false;
}

/* The ResourceManager's second UI reads nodes from the browser. */
static void add_cross_origin_headers(const Conf *conf, NmHttpRequest *request)
{
    const char *origin = nm_http_get_header(request, "Origin");

    if (origin == NULL || !g_str_is_ascii(origin) ||
        !conf_get_bool(conf, NM "webapp.cross-origin.enabled", false) || !origin_is_allowed(conf, origin))
        return;
    nm_http_add_header(request, "Access-Control-Allow-Origin", origin);
    nm_http_add_header(request, "Access-Control-Allow-Credentials", "true");
    nm_http_add_header(request, "Access-Control-Allow-Headers",
                       conf_get(conf, "hadoop.http.cross-origin.allowed-headers",
                                "X-Requested-With,Content-Type,Accept,Origin"));
}

static void handle(NmHttpRequest *request, const char *method, const char *path, void *data)
{
    Web *web = data;
    const Conf *conf = web->site.conf;

    nm_http_add_header(request, "Content-Security-Policy", "default-src 'self'");
    if (conf_get_bool(conf, "yarn.webapp.xfs-filter.enabled", true))
        nm_http_add_header(request, "X-Frame-Options",
                           conf_get(conf, NM "webapp.xfs-filter.xframe-options", "SAMEORIGIN"));
    add_cross_origin_headers(conf, request);

    g_autofree char *user = nm_login_identify(web->login, request);
    if (user == NULL)
        return;
    if (strcmp(method, "OPTIONS") == 0) {
        nm_http_add_header(request, "Allow", "GET,HEAD,OPTIONS");
        nm_http_reply(request, 200, HTTP_TEXT, "");
        return;
    }
    nm_routes_dispatch(&(NmVisit){.site = &web->site, .http = request, .user = user}, path);
}

static bool listen_at(Web *web, const char *key, const char *default_port, GError **error)
{
    const Conf *conf = web->site.conf;
    const char *address = conf_get(conf, key, NULL), *colon = address != NULL ? strrchr(address, ':') : NULL;
    g_autofree char *host =
        address == NULL ? g_strdup(conf_get(conf, NM "hostname", "0.0.0.0"))
                        : g_strndup(address, colon != NULL ? (size_t)(colon - address) : strlen(address));
    g_autoptr(GError) cause = NULL;
    guint64 number = 0;

    if (!g_ascii_string_to_unsigned(colon != NULL ? colon + 1 : default_port, 10, 0, UINT16_MAX, &number,
                                    NULL))
        return conf_reject(conf, key, error, "\"%s\" is not host:port", address);
    uint16_t port = (uint16_t)number;
    g_strstrip(g_strdelimit(host, "[]", ' '));
    web->server =
        nm_http_server_new(conf_get(conf, NM "bind-host", host), &port, web->identity, handle, web, &cause);
    nm_node_get_identity(web->site.node)->http_port = port;
    return web->server != NULL || conf_reject(conf, key, error, "%s", cause->message);
}

static void stop(void *state)
{
    Web *web = state;
    NmSite *site = &web->site;

    nm_site_stop_answering(site);
    g_clear_pointer(&web->server, nm_http_server_free);
    nm_login_free(web->login);
    nm_tls_identity_free(web->identity);
    nm_history_free(site->history);
    nm_counters_free(site->counters);
    g_free(site->node_id);
    g_free(site->node_user);
    g_mutex_clear(&site->lock);
    g_cond_clear(&site->answered);
    g_free(web);
}

static bool start(NmNode *node, void **state, GError **error)
{
    const Conf *conf = nm_node_get_conf(node);
    NmIdentity *identity = nm_node_get_identity(node);
    bool is_https = g_ascii_strcasecmp(conf_get(conf, "yarn.http.policy", "HTTP_ONLY"), "HTTPS_ONLY") == 0;
    const char *key = is_https ? NM "webapp.https.address" : NM "webapp.address";
    int64_t retain_s = 10800;

    if (identity->port == 0 && conf_get_origin(conf, key) == NULL)
        return true;
    if (!conf_get_int(conf, NM "log.retain-seconds", INT64_MIN, INT64_MAX, &retain_s, error))
        return false;

    Web *web = g_new0(Web, 1);
    web->site = (NmSite){
        .conf = conf,
        .scheme = is_https ? "https" : "http",
        .node_id = g_strdup_printf("%s:%d", identity->host, identity->port),
        .node_user = g_strdup(nm_node_get_account(node)->name),
        .node = node,
        .counters = nm_counters_new(),
        .history = nm_history_new(
            conf_get_bool(conf, "yarn.log-aggregation-enable", false) ? 0 : CLAMP(retain_s, 0, INT32_MAX)),
    };
    g_mutex_init(&web->site.lock);
    g_cond_init(&web->site.answered);
    if ((is_https && (web->identity = nm_tls_identity_load(conf, error)) == NULL) ||
        (web->login = nm_login_new(conf, identity->host, is_https, error)) == NULL ||
        !listen_at(web, key, is_https ? "8044" : "8042", error)) {
        stop(web);
        return false;
    }
    g_message("serving %s://%s:%d/node", web->site.scheme, identity->host, identity->http_port);
    *state = web;
    return true;
}

static void on_application(void *state, NmApplication *application, NmApplicationEvent event)
{
    Web *web = state;

    if (event == NM_APPLICATION_FINISHED)
        nm_history_add_application(web->site.history, application);
}

static void on_container(void *state, NmContainer *container, NmContainerEvent event)
{
    NmSite *site = &((Web *)state)->site;
    int64_t ended_ms = container->timeline.ended_ms;

    if (event == NM_CONTAINER_DONE)
        nm_history_add_container(site->history, container);
    /* The nmd before this one has counted it. */
    if (container->state == NM_STATE_DONE && ended_ms != 0 &&
        ended_ms < nm_node_get_identity(site->node)->started_ms)
        return;
    nm_counters_observe(site->counters, container, event);
    if (event == NM_CONTAINER_DONE)
        nm_audit_end(container);
}

const NmModule nm_web_module = {
    .name = "web",
    .start = start,
    .stop = stop,
    .on_application = on_application,
    .on_container = on_container,
};
