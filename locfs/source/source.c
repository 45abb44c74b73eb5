/* Picks the backend for a URL, and decides when to try again. */
#include "common/error.h"
#include "locfs/source/ancestors.h"
#include "locfs/source/aws_keys.h"
#include "locfs/source/check.h"
#include "proto/hdfs/mount_table.h"
#include <string.h>

enum {
    DEFAULT_TIMEOUT_MS = 30000,
    MIN_ATTEMPTS = 3,
    FIRST_PAUSE_MS = 100,
    MAX_PAUSE_MS = 3000,
};

Sources *sources_new(const Conf *conf, SourceOpenFunc open, void *open_data, GError **error)
{
    int64_t timeout_ms = DEFAULT_TIMEOUT_MS;

    if (!conf_get_int(conf, "locfs.source.timeout-ms", 1, INT_MAX, &timeout_ms, error))
        return NULL;
    g_autoptr(Security) security = security_new(conf, error);
    Hdfs *hdfs = security == NULL ? NULL : hdfs_new(conf, security, error);
    if (hdfs == NULL)
        return NULL;

    Sources *sources = g_new(Sources, 1);
    *sources =
        (Sources){.conf = conf,
                  .open = open,
                  .open_data = open_data,
                  .timeout_ms = (int)timeout_ms,
                  .security = g_steal_pointer(&security),
                  .hdfs = hdfs,
                  .http = http_client_new((int)timeout_ms, conf_get(conf, "locfs.source.ca-file", NULL)),
                  .ancestors = ancestors_new(),
                  .aws_keys = aws_key_cache_new(),
                  .regions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    g_mutex_init(&sources->regions_lock);
    return sources;
}

void sources_free(Sources *sources)
{
    if (sources == NULL)
        return;
    g_hash_table_unref(sources->regions);
    g_mutex_clear(&sources->regions_lock);
    aws_key_cache_free(sources->aws_keys);
    ancestors_free(sources->ancestors);
    http_client_free(sources->http);
    hdfs_free(sources->hdfs);
    security_free(sources->security);
    g_free(sources);
}

static void visit_clear(Visit *visit)
{
    url_clear(&visit->url);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Visit, visit_clear)

static const Backend *begin_visit(Visit *visit, Sources *sources, const char *url, const SourceCaller *caller,
                                  Cancel *cancel, GError **error)
{
    static const struct {
        const char *scheme;
        const Backend *backend;
    } backends[] = {
        {"file", &file_backend},       {"hdfs", &hdfs_backend},
        {"http", &web_backend},        {"https", &web_backend},
        {"s3", &s3_backend},           {"s3a", &s3_backend},
        {"webhdfs", &webhdfs_backend}, {"swebhdfs", &webhdfs_backend},
    };

    *visit = (Visit){.sources = sources,
                     .text = url,
                     .caller = {caller->user, caller->is_node, caller->credentials},
                     .account = caller->account,
                     .cancel = cancel};
    if (!mount_table_resolve(sources->conf, url, &visit->url, error))
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(backends); i++)
        if (g_str_equal(backends[i].scheme, visit->url.scheme))
            return backends[i].backend;
    error_format(
        error, NODE_ERROR_UNSUPPORTED,
        "No FileSystem for scheme \"%s\" (supported: file, hdfs, viewfs, webhdfs, swebhdfs, http, https, "
        "s3a, s3)",
        visit->url.scheme);
    return NULL;
}

/* Waits before attempt number `attempt`, counted from 0. */
static bool pause_before(int attempt, Cancel *cancel, GError **error)
{
    int pause_ms = MIN(FIRST_PAUSE_MS << MIN(attempt, 10), MAX_PAUSE_MS);

    return attempt == 0 || cancel_wait(cancel, -1, 0, g_random_int_range(pause_ms / 2, pause_ms), error);
}

GPtrArray *source_check(Sources *sources, const char *url, int64_t timestamp_ms, bool must_be_public,
                        const SourceCaller *caller, Cancel *cancel, GError **error)
{
    g_auto(Visit) visit = {};
    const Backend *backend = begin_visit(&visit, sources, url, caller, cancel, error);
    /* The RPC client has already been as patient as Hadoop's. */
    int attempts = backend == &hdfs_backend ? 1 : MIN_ATTEMPTS;

    visit.must_be_public = must_be_public;
    for (int attempt = 0; backend != NULL && pause_before(attempt, cancel, error); attempt++) {
        g_autoptr(GError) failure = NULL;
        GPtrArray *files = check_source(&visit, backend, timestamp_ms, &failure);

        if (files != NULL)
            return files;
        if (attempt + 1 == attempts || !error_is(failure, NODE_ERROR_UNAVAILABLE)) {
            g_propagate_error(error, g_steal_pointer(&failure));
            break;
        }
    }
    return NULL;
}

/* A failed read can cost a running container, so it waits out an outage that a check would report. */
static bool is_worth_retrying(const GError *failure, int attempts, bool out_of_time)
{
    if (error_is(failure, NODE_ERROR_UNAVAILABLE) || error_is(failure, NODE_ERROR_TIMED_OUT))
        return attempts < MIN_ATTEMPTS || !out_of_time;
    return error_is(failure, NODE_ERROR_CORRUPT) && attempts < MIN_ATTEMPTS;
}

static bool read_with_retries(Visit *visit, const Backend *backend, SourceFile *file, uint64_t offset,
                              uint64_t length, Sink *sink, GError **error)
{
    g_autofree char *path = url_join_path(visit->url.path, file->path);
    int64_t progress_us = g_get_monotonic_time();
    int attempts = 0; /* since the last progress */

    while (pause_before(attempts, visit->cancel, error)) {
        g_autoptr(GError) failure = NULL;
        uint64_t done = sink->count;

        if (backend->read(visit, path, file, offset + done, length == SOURCE_TO_END ? length : length - done,
                          sink, &failure))
            return true;
        attempts = sink->count > done ? 0 : attempts + 1;
        if (attempts == 0)
            progress_us = g_get_monotonic_time();
        if (!sink->failed && error_is(failure, NODE_ERROR_NOT_FOUND))
            return error_set(error, NODE_ERROR_CHANGED,
                             "changed on src filesystem while it was being read: %s", failure->message);

        bool out_of_time = (g_get_monotonic_time() - progress_us) / 1000 >= visit->sources->timeout_ms;
        if (sink->failed || !is_worth_retrying(failure, attempts, out_of_time)) {
            g_propagate_error(error, g_steal_pointer(&failure));
            break;
        }
    }
    return false;
}

bool source_read(Sources *sources, const char *url, SourceFile *file, uint64_t offset, uint64_t length,
                 const SourceCaller *caller, SourceSink sink, void *sink_data, Cancel *cancel, GError **error)
{
    g_auto(Visit) visit = {};
    const Backend *backend = begin_visit(&visit, sources, url, caller, cancel, error);

    if (backend == NULL)
        return false;
    if (file->seekable) {
        if (length == SOURCE_TO_END && offset <= file->size)
            length = file->size - offset;
        if (offset > file->size || length > file->size - offset)
            return error_set(error, NODE_ERROR_INVALID, "the range ends past the end of the file");
    }
    return read_with_retries(&visit, backend, file, offset, length, &(Sink){sink, sink_data}, error);
}

GBytes *source_get_checksum(Sources *sources, const char *url, SourceFile *file, const SourceCaller *caller,
                            Cancel *cancel, GError **error)
{
    g_auto(Visit) visit = {};
    const Backend *backend = begin_visit(&visit, sources, url, caller, cancel, error);

    if (backend == NULL)
        return NULL;
    if (backend->get_checksum == NULL) {
        error_format(error, NODE_ERROR_UNSUPPORTED, "%s: sources have no checksums", visit.url.scheme);
        return NULL;
    }
    g_autofree char *path = url_join_path(visit.url.path, file->path);
    char *text = backend->get_checksum(&visit, path, file, error);
    return text == NULL ? NULL : g_bytes_new_take(text, strlen(text));
}
