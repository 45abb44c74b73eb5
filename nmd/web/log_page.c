/* /node/containerlogs, where the ResourceManager's, MapReduce's and Spark's pages link to. It is complete
 * without its script, which only follows the file as it grows. */
#include "common/error.h"
#include "common/fd.h"
#include "nmd/web/log_folder.h"
#include "nmd/web/routes.h"

#define PAGE_END "</main></body></html>\n"

enum {
    DEFAULT_START = -4096
};

static void append_markup(GString *page, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Escapes the arguments, which must be UTF-8. */
static void append_markup(GString *page, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_markup_vprintf_escaped(format, arguments);
    va_end(arguments);
    g_string_append(page, text);
}

static GString *start_page(const NmVisit *visit)
{
    GString *page = g_string_new(NULL);
    g_autofree char *container = g_utf8_make_valid(visit->arguments[0], -1);

    append_markup(
        page,
        "<!doctype html>\n<html lang=en><head><meta charset=utf-8><title>Logs of %s</title>\n"
        "<meta name=viewport content='width=device-width'><link rel=stylesheet href=/node/assets/page.css>\n"
        "<script defer src=/node/assets/log.js></script></head>\n"
        "<body><header><a href=/node>%s</a><h1>%s</h1></header><main>\n",
        container, visit->site->node_id, container);
    return page;
}

static void reply_error(const NmVisit *visit, unsigned status, const char *message)
{
    g_autoptr(GString) page = start_page(visit);
    g_autofree char *text = g_utf8_make_valid(message, -1);

    append_markup(page, "<p class=problem>%s</p>" PAGE_END, text);
    nm_http_reply(visit->http, status, HTTP_HTML, page->str);
}

static void append_files(GString *page, const NmVisit *visit, const NmLogFolder *folder)
{
    g_autoptr(json_t) files = nm_log_folder_list(folder);
    g_autofree char *user = g_uri_escape_string(visit->arguments[1], NULL, false);

    g_string_append(page, "<nav class=files>");
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *file = json_array_get(files, i);
        const char *name = nm_json_get_text(file, "fileName");
        g_autofree char *encoded = g_uri_escape_string(name, NULL, false);
        append_markup(page,
                      "<a href='/node/containerlogs/%s/%s/%s?start=%d' aria-current=%s>%s <small>%s "
                      "bytes</small></a>\n",
                      folder->container, user, encoded, DEFAULT_START,
                      g_strcmp0(name, visit->arguments[2]) == 0 ? "page" : "false", name,
                      nm_json_get_text(file, "fileSize"));
    }
    g_string_append(page, json_array_size(files) > 0 ? "</nav>\n"
                                                     : "This node has no logs of the container.</nav>\n");
}

/* `start` and `end` count from the end of the file if they are negative. */
static bool choose_range(const NmVisit *visit, int64_t file_size, NmHttpFile *file, GError **error)
{
    int64_t start = DEFAULT_START, end = INT64_MAX;

    if (!nm_http_get_integer(visit->http, "start", &start) || !nm_http_get_integer(visit->http, "end", &end))
        return error_set(error, NODE_ERROR_INVALID, "start and end must be integers");
    start = CLAMP(start < 0 ? file_size + start : start, 0, file_size);
    end = CLAMP(end < 0 ? file_size + end : end, start, file_size);
    file->offset = (uint64_t)start;
    file->size = (uint64_t)(end - start);
    return true;
}

static bool open_range(const NmVisit *visit, const NmLogFolder *folder, const char *name, NmHttpFile *file,
                       int64_t *file_size, GError **error)
{
    struct stat status;
    auto_fd int fd = nm_log_folder_open(folder, name, &status, error);

    if (fd < 0 || !choose_range(visit, status.st_size, file, error))
        return false;
    *file =
        (NmHttpFile){.head = "", .tail = "", .fd = fd_steal(&fd), .offset = file->offset, .size = file->size};
    *file_size = status.st_size;
    return true;
}

static bool reply_page(const NmVisit *visit, const NmLogFolder *folder, GError **error)
{
    g_autoptr(GString) page = start_page(visit);
    const char *name = visit->arguments[2];
    int64_t file_size = 0;
    NmHttpFile file;

    append_files(page, visit, folder);
    if (name == NULL) {
        nm_http_reply(visit->http, 200, HTTP_HTML, g_string_append(page, PAGE_END)->str);
        return true;
    }
    if (!open_range(visit, folder, name, &file, &file_size, error))
        return false;

    g_autofree char *encoded = g_uri_escape_string(name, NULL, false);
    g_string_append_printf(
        page, "<p class=note>From byte %" G_GUINT64_FORMAT ". %s<span id=following></span></p>\n",
        file.offset, file.size < (uint64_t)file_size ? "<a href='?start=0'>Show the whole log.</a> " : "");
    g_string_append(page, "<pre id=log");
    if (nm_http_get_parameter(visit->http, "end") == NULL)
        g_string_append_printf(page, " data-source='/node/data/log/%s/%s' data-end=%" G_GINT64_FORMAT,
                               folder->container, encoded, file_size);
    /* A browser drops the first line break after the tag. */
    file.head = g_string_append(page, ">\n")->str;
    file.tail = "</pre>" PAGE_END;
    file.escape = true;
    nm_http_reply_file(visit->http, HTTP_HTML, &file);
    return true;
}

static bool redirect_to_log_server(const NmVisit *visit, const NmLogFolder *folder)
{
    const Conf *conf = visit->site->conf;
    const char *server = conf_get(conf, "yarn.log.server.url", NULL), *name = visit->arguments[2];
    bool wants_remote = g_strcmp0(nm_http_get_parameter(visit->http, "log.aggregation.type"), "remote") == 0;

    if (server == NULL || !conf_get_bool(conf, "yarn.log-aggregation-enable", false) ||
        folder->application == NULL || (folder->application_is_live && !wants_remote))
        return false;
    g_autofree char *user = g_uri_escape_string(visit->arguments[1], NULL, false);
    g_autofree char *encoded = name != NULL ? g_uri_escape_string(name, NULL, false) : NULL;
    g_autofree char *url = g_build_path("/", server, visit->site->node_id, folder->container,
                                        folder->container, user, encoded, NULL);
    g_autofree char *query = nm_http_get_query(visit->http, NULL);
    g_autofree char *location = g_strconcat(url, *query != '\0' ? "?" : "", query, NULL);
    nm_http_redirect(visit->http, 307, location);
    return true;
}

void nm_log_page_get(const NmVisit *visit)
{
    g_auto(NmLogFolder) folder = {};
    g_autoptr(GError) error = NULL;
    bool found = nm_log_folder_find(visit, visit->arguments[0], &folder, &error);

    if (!redirect_to_log_server(visit, &folder) && (!found || !reply_page(visit, &folder, &error)))
        reply_error(visit, nm_log_folder_get_status(error), error->message);
}

void nm_log_page_get_bytes(const NmVisit *visit)
{
    g_auto(NmLogFolder) folder = {};
    g_autoptr(GError) error = NULL;
    int64_t file_size = 0;
    NmHttpFile file;

    if (!nm_log_folder_find(visit, visit->arguments[0], &folder, &error) ||
        !open_range(visit, &folder, visit->arguments[1], &file, &file_size, &error)) {
        nm_http_reply(visit->http, nm_log_folder_get_status(error), HTTP_TEXT, error->message);
        return;
    }
    g_autofree char *size = g_strdup_printf("%" G_GINT64_FORMAT, file_size);
    nm_http_add_header(visit->http, "X-Log-Size", size);
    nm_http_add_header(visit->http, "X-Container-Running", folder.container_is_running ? "true" : "false");
    nm_http_reply_file(visit->http, HTTP_TEXT, &file);
}
