/* The part of /ws/v1/node that `yarn logs` reads. */
#include "common/error.h"
#include "nmd/web/document.h"
#include "nmd/web/log_folder.h"
#include "nmd/web/routes.h"
#include <string.h>

/* False if the log may be here after all, or no log server is configured. `file` may be NULL. */
static bool redirect(const NmVisit *visit, const GError *error, const char *file)
{
    const char *server = conf_get(visit->site->conf, "yarn.log.server.web-service.url", NULL);

    if (server == NULL || !error_is(error, NODE_ERROR_NOT_FOUND))
        return false;
    g_autofree char *name = file != NULL ? g_uri_escape_string(file, NULL, false) : NULL;
    g_autofree char *url = g_build_path("/", server, "containers", visit->arguments[0], "logs", name, NULL);
    g_autofree char *query = nm_http_get_query(visit->http, "nm.id");
    g_autofree char *location =
        g_strdup_printf("%s?%s%sredirected_from_node=true", url, query, *query != '\0' ? "&" : "");
    nm_http_redirect(visit->http, 307, location);
    return true;
}

static void refuse_listing(const NmVisit *visit, const GError *error)
{
    if (redirect(visit, error, NULL))
        return;
    if (error_is(error, NODE_ERROR_INVALID))
        nm_document_reply_exception(visit, BAD_REQUEST, "java.lang.Exception: %s", error->message);
    else if (error_is(error, NODE_ERROR_DENIED))
        nm_document_reply_exception(visit, 403, "org.apache.hadoop.yarn.webapp.ForbiddenException",
                                    "java.lang.Exception: %s", error->message);
    else
        nm_document_reply_exception(
            visit, 503, "javax.ws.rs.WebApplicationException",
            "org.apache.hadoop.yarn.webapp.NotFoundException: java.lang.Exception: %s", error->message);
}

void nm_rest_list_logs(const NmVisit *visit)
{
    g_auto(NmLogFolder) folder = {};
    g_autoptr(GError) error = NULL;

    if (!nm_log_folder_find(visit, visit->arguments[0], &folder, &error)) {
        refuse_listing(visit, error);
        return;
    }
    json_t *info =
        json_pack("{so ss ss so}", "containerLogInfo", nm_log_folder_list(&folder), "logAggregationType",
                  "LOCAL", "containerId", folder.container, "nodeId", nm_json_text(visit->site->node_id));
    if (json_array_size(json_object_get(info, "containerLogInfo")) == 0)
        json_object_del(info, "containerLogInfo");
    json_t *document = json_pack("{so}", "containerLogsInfo", info);
    if (nm_document_wants_xml(visit))
        nm_document_reply_xml(visit, 200, "containerLogsInfoes", document);
    else
        nm_visit_reply_json(visit, 200, document);
}

static char *format_head(const NmVisit *visit, const struct stat *status)
{
    g_autofree char *title =
        g_strdup_printf("Container: %s on %s", visit->arguments[0], visit->site->node_id);
    g_autofree char *rule = g_strnfill(strlen(title), '='), *time = nm_log_format_time(status->st_mtime);

    return g_strdup_printf("%s\nLogAggregationType: "
                           "LOCAL\n%s\nLogType:%s\nLogLastModifiedTime:%s\nLogLength:%jd\nLogContents:\n",
                           title, rule, visit->arguments[1], time, (intmax_t)status->st_size);
}

static char *format_tail(const NmLogFolder *folder, const char *name)
{
    GString *tail = g_string_new("End of LogType:");
    g_autofree char *rule = g_strnfill(tail->len + strlen(name) + 50, '*');

    g_string_append_printf(tail, "%s.", name);
    if (folder->container_is_running)
        g_string_append_printf(
            tail, "This log file belongs to a running container (%s) and so may not be complete.",
            folder->container);
    g_string_append_printf(tail, "\n%s\n\n", rule);
    return g_string_free(tail, false);
}

void nm_rest_get_log(const NmVisit *visit)
{
    const char *name = visit->arguments[1], *format = nm_http_get_parameter(visit->http, "format");
    bool is_download = format != NULL && g_ascii_strcasecmp(format, "octet-stream") == 0;
    g_auto(NmLogFolder) folder = {};
    g_autoptr(GError) error = NULL;
    int64_t wanted = INT64_MAX;
    struct stat status;

    if (!nm_http_get_integer(visit->http, "size", &wanted) ||
        (format != NULL && *format != '\0' && !is_download && g_ascii_strcasecmp(format, "text") != 0)) {
        nm_http_reply(visit->http, 400, HTTP_TEXT,
                      "size must be an integer, and format text or octet-stream");
        return;
    }
    int fd = nm_log_folder_find(visit, visit->arguments[0], &folder, &error)
                 ? nm_log_folder_open(&folder, name, &status, &error)
                 : -1;
    if (fd < 0) {
        g_autofree char *message = g_strconcat("java.lang.Exception: ", error->message, NULL);
        if (!redirect(visit, error, name))
            nm_http_reply(visit->http, nm_log_folder_get_status(error), HTTP_TEXT, message);
        return;
    }

    /* A negative size asks for the end of the file. */
    int64_t start = wanted < 0 ? MAX(status.st_size + wanted, 0) : 0;
    int64_t size = wanted < 0 ? status.st_size - start : MIN(wanted, status.st_size);
    g_autofree char *head = format_head(visit, &status), *tail = format_tail(&folder, name);
    nm_http_reply_file(
        visit->http, is_download ? "application/octet-stream; charset=utf-8" : HTTP_TEXT,
        &(NmHttpFile){
            .head = head, .tail = tail, .fd = fd, .offset = (uint64_t)start, .size = (uint64_t)size});
}
