#include "locfs/source/web.h"
#include "common/error.h"
#include <string.h>

/* A version is "<size> <header that holds a request to it>", or else UNVERSIONED and a random word. */
#define IF_MATCH "If-Match: "
#define IF_UNMODIFIED "If-Unmodified-Since: "
#define UNVERSIONED "none "
#define UNKNOWN UINT64_MAX

enum {
    /* A file that changed more recently than this could change again and keep its Last-Modified. */
    SETTLED_S = 2
};

static uint64_t parse_number(const char *text)
{
    return text != NULL && g_ascii_isdigit(*text) ? g_ascii_strtoull(text, NULL, 10) : UNKNOWN;
}

static uint64_t get_file_size(const HttpReply *reply)
{
    if (http_reply_get_status(reply) == HTTP_OK)
        return parse_number(http_reply_get_header(reply, "content-length"));

    const char *range = http_reply_get_header(reply, "content-range");
    const char *slash = range != NULL ? strchr(range, '/') : NULL;
    return slash != NULL ? parse_number(slash + 1) : UNKNOWN;
}

static uint64_t get_first_byte(const HttpReply *reply)
{
    const char *range = http_reply_get_header(reply, "content-range");

    if (http_reply_get_status(reply) == HTTP_OK)
        return 0;
    return range != NULL ? parse_number(range + strcspn(range, "0123456789*")) : UNKNOWN;
}

static char *make_condition(const HttpReply *reply)
{
    const char *etag = http_reply_get_header(reply, "etag");
    int64_t modified_s = http_reply_get_time(reply, "last-modified");
    int64_t now_s = http_reply_get_time(reply, "date");

    if (etag != NULL && *etag != '\0' && !g_str_has_prefix(etag, "W/"))
        return g_strconcat(IF_MATCH, etag, NULL);
    if (modified_s >= 0 &&
        (now_s >= 0 ? now_s : g_get_real_time() / G_USEC_PER_SEC) - modified_s >= SETTLED_S)
        return g_strconcat(IF_UNMODIFIED, http_reply_get_header(reply, "last-modified"), NULL);
    return NULL;
}

/* Asking for one byte shows whether ranges work, and needs no HEAD, which signed URLs do not allow. */
static HttpReply *probe(Visit *visit, const WebObject *object, GError **error)
{
    HttpRequest request = object->request;

    http_request_add_header(&request, "Range: bytes=0-0");
    g_autoptr(HttpReply) reply = http_open(visit->sources->http, &request, visit->cancel, error);
    if (reply != NULL && http_reply_get_status(reply) == HTTP_RANGE_NOT_SATISFIABLE) {
        http_reply_free(reply);
        reply = http_open(visit->sources->http, &object->request, visit->cancel, error);
    }
    if (reply == NULL || !object->check(visit, reply, error))
        return NULL;
    /* Taking the byte keeps the connection. */
    if (http_reply_get_status(reply) == HTTP_PARTIAL_CONTENT && get_file_size(reply) > 0) {
        g_autoptr(GByteArray) byte = g_byte_array_new();

        http_reply_read(reply, 0, 1, &(Sink){sink_append_to_array, byte}, NULL);
    }
    return g_steal_pointer(&reply);
}

SourceFile *web_describe(Visit *visit, const WebObject *object, GError **error)
{
    g_autoptr(HttpReply) reply = probe(visit, object, error);
    if (reply == NULL)
        return NULL;

    uint64_t size = get_file_size(reply);
    int64_t mtime_ms = object->has_time ? MAX(0, http_reply_get_time(reply, "last-modified")) * 1000 : 0;
    g_autofree char *condition = make_condition(reply);
    g_autofree char *word = condition == NULL ? g_uuid_string_random() : NULL;
    g_autofree char *version = condition == NULL
                                   ? g_strconcat(UNVERSIONED, word, NULL)
                                   : g_strdup_printf("%" G_GUINT64_FORMAT " %s", size, condition);
    SourceFile *file =
        backend_new_file(false, MODE_OPEN_TO_ALL, size == UNKNOWN ? 0 : size, mtime_ms, "%s", version);

    file->seekable = condition != NULL && size != UNKNOWN &&
                     (size == 0 || http_reply_get_status(reply) == HTTP_PARTIAL_CONTENT);
    return file;
}

/* Servers may ignore a condition, so the reply is held against it as well. */
static bool is_same_version(const HttpReply *reply, uint64_t size, const char *condition)
{
    const char *value =
        http_reply_get_header(reply, g_str_has_prefix(condition, IF_MATCH) ? "etag" : "last-modified");
    const char *expected = strchr(condition, ' ');
    uint64_t size_now = get_file_size(reply);

    return expected != NULL && g_strcmp0(value, expected + 1) == 0 &&
           (size == UNKNOWN || size_now == UNKNOWN || size_now == size);
}

static bool read_versioned(Visit *visit, const WebObject *object, const char *version, uint64_t offset,
                           uint64_t length, Sink *sink, GError **error)
{
    uint64_t size = parse_number(version);
    const char *condition = version + strspn(version, "0123456789 ");
    HttpRequest request = object->request;
    g_autofree char *range = NULL;

    if (length == SOURCE_TO_END && size != UNKNOWN)
        length = size - offset;
    /* Every earlier byte came with its own proof. */
    if (length == 0)
        return true;
    if (length != SOURCE_TO_END && length < size)
        range = g_strdup_printf("Range: bytes=%" G_GUINT64_FORMAT "-%" G_GUINT64_FORMAT, offset,
                                offset + length - 1);
    http_request_add_header(&request, condition);
    http_request_add_header(&request, range);

    g_autoptr(HttpReply) reply = http_open(visit->sources->http, &request, visit->cancel, error);
    if (reply == NULL)
        return false;
    int status = http_reply_get_status(reply);
    bool refused = status == HTTP_PRECONDITION_FAILED || status == HTTP_RANGE_NOT_SATISFIABLE;
    if (!refused && !object->check(visit, reply, error))
        return false;
    if (refused || !is_same_version(reply, size, condition))
        return error_set(error, NODE_ERROR_CHANGED,
                         "changed on src filesystem while it was being read: the server has another version");

    uint64_t first = get_first_byte(reply);
    if (first > offset)
        return error_set(error, NODE_ERROR_CORRUPT, "the server sent another range than the one asked for");
    return http_reply_read(reply, offset - first, length, sink, error);
}

/* Nothing would tie a second request to the first, so there is none once a byte has been passed on. */
static bool read_unversioned(Visit *visit, const WebObject *object, Sink *sink, GError **error)
{
    g_autoptr(HttpReply) reply = http_open(visit->sources->http, &object->request, visit->cancel, error);
    g_autoptr(GError) failure = NULL;

    if (reply == NULL || !object->check(visit, reply, error))
        return false;
    if (http_reply_get_status(reply) == HTTP_PARTIAL_CONTENT)
        return error_set(error, NODE_ERROR_CORRUPT, "the server sent a range when asked for the whole file");
    if (http_reply_read(reply, 0, UINT64_MAX, sink, &failure))
        return true;
    if (sink->count > 0 && !sink->failed && !error_is(failure, NODE_ERROR_CANCELLED))
        return error_set(error, NODE_ERROR_FAILED,
                         "%s; it cannot be resumed without an ETag or Last-Modified", failure->message);
    g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}

bool web_read(Visit *visit, const WebObject *object, const SourceFile *file, uint64_t offset, uint64_t length,
              Sink *sink, GError **error)
{
    Slice bytes = slice_of_bytes(file->version);
    g_autofree char *version = g_strdup_printf("%.*s", (int)bytes.size, (const char *)bytes.data);

    if (!g_str_has_prefix(version, UNVERSIONED))
        return read_versioned(visit, object, version, offset, length, sink, error);
    if (offset > 0 || length != SOURCE_TO_END)
        return error_set(error, NODE_ERROR_UNSUPPORTED, "this file can be read only as a whole");
    return read_unversioned(visit, object, sink, error);
}

static bool check_status(Visit *, HttpReply *reply, GError **error)
{
    return http_reply_check(reply, error);
}

/* The URL goes out as it came, with its query, unless it is the target of a viewfs link. */
static char *make_url(const Visit *visit)
{
    if (g_ascii_strncasecmp(visit->text, "http", strlen("http")) == 0)
        return g_strdup(visit->text);

    g_autofree char *path = g_uri_escape_string(visit->url.path, "/", false);
    return g_strconcat(visit->url.scheme, "://", visit->url.authority, path, NULL);
}

static SourceFile *describe(Visit *visit, const char *, GError **error)
{
    g_autofree char *url = make_url(visit);

    return web_describe(visit, &(WebObject){{.url = url, .follow_redirects = true}, check_status}, error);
}

static bool read_range(Visit *visit, const char *, SourceFile *file, uint64_t offset, uint64_t length,
                       Sink *sink, GError **error)
{
    g_autofree char *url = make_url(visit);
    const WebObject object = {{.url = url, .follow_redirects = true}, check_status};

    return web_read(visit, &object, file, offset, length, sink, error);
}

const Backend web_backend = {.describe = describe, .read = read_range};
