/* webhdfs: and swebhdfs: sources. */
#include "common/error.h"
#include "locfs/source/hadoop_web.h"
#include <string.h>

enum {
    DEFAULT_PORT = 9870,
    DEFAULT_TLS_PORT = 9871,
};

typedef struct {
    HadoopWebService service;
    GStrv addresses;
    char *token_service;
    char *target;
} Operation;

static void operation_clear(Operation *operation)
{
    g_strfreev(operation->addresses);
    g_free(operation->token_service);
    g_free(operation->target);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Operation, operation_clear)

static Operation make_operation(Visit *visit, const char *path, const char *query)
{
    const Url *url = &visit->url;
    bool uses_tls = g_str_equal(url->scheme, "swebhdfs");
    GStrv addresses = hdfs_get_ha_addresses(
        visit->sources->conf, uses_tls ? "dfs.namenode.https-address" : "dfs.namenode.http-address",
        url->authority);
    char *token_service = g_strdup_printf("ha-%s:%s", url->scheme, url->authority);
    g_autofree char *encoded = g_uri_escape_string(path, "/", false);

    if (addresses[0] == NULL) {
        addresses = g_renew(char *, addresses, 2);
        addresses[0] = g_strdup(url->authority);
        addresses[1] = NULL;
    }
    return (Operation){.service = {.uses_tls = uses_tls,
                                   .addresses = (const char *const *)addresses,
                                   .active = &visit->sources->active_webhdfs,
                                   .default_port = uses_tls ? DEFAULT_TLS_PORT : DEFAULT_PORT,
                                   .token_kind = uses_tls ? "SWEBHDFS delegation" : "WEBHDFS delegation",
                                   .token_service = token_service},
                       .addresses = addresses,
                       .token_service = token_service,
                       .target = g_strconcat("/webhdfs/v1", encoded, "?op=", query, NULL)};
}

static json_t *get_json(Visit *visit, const char *path, const char *query, GError **error)
{
    g_auto(Operation) operation = make_operation(visit, path, query);

    return hadoop_web_get_json(visit, &operation.service, operation.target, NULL, error);
}

static HttpReply *open_reply(Visit *visit, const char *path, const char *query, GError **error)
{
    g_auto(Operation) operation = make_operation(visit, path, query);

    return hadoop_web_open(visit, &operation.service, operation.target, NULL, error);
}

static SourceFile *parse_status(json_t *status, GError **error)
{
    const char *type = NULL;
    const char *permission = NULL;
    json_int_t size = 0;
    json_int_t mtime_ms = 0;
    json_int_t id = 0;

    if (json_unpack(status, "{s:s,s:s,s:I,s:I,s?I}", "type", &type, "permission", &permission, "length",
                    &size, "modificationTime", &mtime_ms, "fileId", &id) != 0 ||
        size < 0) {
        error_format(error, NODE_ERROR_CORRUPT, "the answer is not a WebHDFS file status");
        return NULL;
    }
    if (g_str_equal(type, "SYMLINK")) {
        error_format(error, NODE_ERROR_UNSUPPORTED, "HDFS symlinks are not supported");
        return NULL;
    }
    return backend_new_file(g_str_equal(type, "DIRECTORY"), (unsigned)g_ascii_strtoull(permission, NULL, 8),
                            (uint64_t)size, mtime_ms, "%lld %lld %lld", id, size, mtime_ms);
}

static SourceFile *describe(Visit *visit, const char *path, GError **error)
{
    g_autoptr(json_t) answer = get_json(visit, path, "GETFILESTATUS", error);

    return answer == NULL ? NULL : parse_status(json_object_get(answer, "FileStatus"), error);
}

static bool list(Visit *visit, const char *path, GPtrArray *children, GError **error)
{
    g_autoptr(json_t) answer = get_json(visit, path, "LISTSTATUS", error);
    const json_t *statuses = json_object_get(json_object_get(answer, "FileStatuses"), "FileStatus");

    if (answer == NULL)
        return false;
    if (!json_is_array(statuses))
        return error_set(error, NODE_ERROR_CORRUPT, "the answer is not a WebHDFS listing");
    for (size_t i = 0; i < json_array_size(statuses); i++) {
        json_t *status = json_array_get(statuses, i);
        const char *name = json_string_value(json_object_get(status, "pathSuffix"));
        SourceFile *child = parse_status(status, error);

        if (child == NULL || !backend_add_child(children, child, name != NULL ? name : "", error))
            return false;
    }
    return true;
}

/* Reading a byte also tries the DataNode, and its right to an encryption zone's key. */
static bool admit(Visit *visit, const char *path, SourceFile *, GError **error)
{
    g_autoptr(HttpReply) reply = open_reply(visit, path, "OPEN&length=1", error);

    return reply != NULL;
}

static bool get_mode(Visit *visit, const char *path, unsigned *mode, GError **error)
{
    g_autoptr(SourceFile) directory = describe(visit, path, error);

    *mode = directory != NULL ? directory->handle->mode : 0;
    return directory != NULL;
}

static bool transfer(Visit *visit, const char *path, uint64_t offset, uint64_t length, Sink *sink,
                     GError **error)
{
    g_autofree char *query =
        g_strdup_printf("OPEN&offset=%" G_GUINT64_FORMAT "&length=%" G_GUINT64_FORMAT, offset, length);
    g_autoptr(HttpReply) reply = open_reply(visit, path, query, error);

    return reply != NULL && http_reply_read(reply, 0, length, sink, error);
}

/* WebHDFS has no conditional read, so the version is looked at afterwards. A change also explains a failure.
 */
static bool read_range(Visit *visit, const char *path, SourceFile *file, uint64_t offset, uint64_t length,
                       Sink *sink, GError **error)
{
    g_autoptr(GError) failure = NULL;

    if (length == 0 || transfer(visit, path, offset, length, sink, &failure) ||
        !(sink->failed || error_is(failure, NODE_ERROR_TIMED_OUT))) {
        g_autoptr(SourceFile) now = describe(visit, path, error);

        if (now == NULL || !backend_compare(file, now, error))
            return false;
    }
    if (failure == NULL)
        return true;
    g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}

const Backend webhdfs_backend = {
    .describe = describe, .list = list, .admit = admit, .get_mode = get_mode, .read = read_range};
