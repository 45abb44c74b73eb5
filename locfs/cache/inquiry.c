#include "locfs/cache/inquiry.h"
#include "common/error.h"
#include "locfs/content/download.h"

enum {
    SOURCE_LANE_WIDTH = 16
};

typedef struct Inquiry {
    Worker *worker;
    Claim *claim; /* NULL once abandoned */
    char *url;
    Caller *caller;
    Cancel *cancel;
    GPtrArray *files;
    GError *error;
} Inquiry;

void inquiry_submit(Worker *worker, const char *url, PoolFunc work, PoolFunc done, void *data)
{
    g_autofree char *lane = url_get_authority(url);

    pool_submit(worker->source_pool, lane, SOURCE_LANE_WIDTH, PRIORITY_BLOCKED, work, done, data);
}

static Tracker__Key get_key(const Claim *claim)
{
    Tracker__Key key = TRACKER__KEY__INIT;

    key.scope_id = claim->scope == NULL ? PUBLIC_SCOPE_ID : claim->scope->id;
    key.url = claim->spec->url;
    key.timestamp_ms = claim->spec->timestamp_ms;
    key.type = claim->spec->type;
    key.pattern = claim->spec->pattern;
    return key;
}

static void request(Worker *worker, Claim *claim)
{
    Tracker__Key key = get_key(claim);

    tracker_request(worker->tracker, &key, &claim->hold);
}

static Tracker__Resource *find_cached(Worker *worker, const Claim *claim)
{
    Tracker__Key key = get_key(claim);

    return records_find_resource(db_get_batch(worker->db), &key);
}

/* A time does not tell all versions apart: every http: source has time 0. */
static void request_version(Worker *worker, Claim *claim, GPtrArray *files)
{
    claim->spec->timestamp_ms = ((SourceFile *)files->pdata[0])->mtime_ms;
    claim->files = files;

    g_autoptr(Tracker__Resource) cached = find_cached(worker, claim);

    if (cached != NULL && !download_is_version(files, cached->version))
        tracker_retire(worker->tracker, cached->key);
    request(worker, claim);
}

/* Only an http: source has a key that is known without asking it. */
static void use_cached_or_fail(Worker *worker, Claim *claim, const GError *error)
{
    bool unreachable = error_is(error, NODE_ERROR_UNAVAILABLE) || error_is(error, NODE_ERROR_TIMED_OUT);
    g_autoptr(Tracker__Resource) cached = unreachable && g_ascii_strncasecmp(claim->spec->url, "http", 4) == 0
                                              ? find_cached(worker, claim)
                                              : NULL;

    if (cached == NULL) {
        claim_report_failure(claim, error->message);
        return;
    }
    g_autofree char *url = url_without_secrets(claim->spec->url);

    claim->warning = g_strdup_printf("using the cached copy of %s: %s", url, error->message);
    request(worker, claim);
}

static void ask(void *data)
{
    Inquiry *inquiry = data;

    inquiry->files =
        source_check(inquiry->worker->sources, inquiry->url, SOURCE_ANY_TIMESTAMP, inquiry->caller->is_node,
                     inquiry->caller, inquiry->cancel, &inquiry->error);
}

static void on_answered(void *data)
{
    g_autofree Inquiry *inquiry = data;
    Claim *claim = inquiry->claim;

    if (claim != NULL) {
        claim->inquiry = NULL;
        if (inquiry->files != NULL)
            request_version(inquiry->worker, claim, g_steal_pointer(&inquiry->files));
        else
            use_cached_or_fail(inquiry->worker, claim, inquiry->error);
    }
    g_free(inquiry->url);
    caller_unref(inquiry->caller);
    cancel_unref(inquiry->cancel);
    g_clear_pointer(&inquiry->files, g_ptr_array_unref);
    g_clear_error(&inquiry->error);
}

void inquiry_start(Worker *worker, Claim *claim)
{
    if (claim->spec->has_timestamp_ms) {
        request(worker, claim);
        return;
    }
    claim->inquiry = g_new(Inquiry, 1);
    *claim->inquiry = (Inquiry){worker, claim, g_strdup(claim->spec->url),
                                caller_ref(claim_get_caller(claim)), cancel_new()};
    inquiry_submit(worker, claim->spec->url, ask, on_answered, claim->inquiry);
}

void inquiry_abandon(Claim *claim)
{
    if (claim->inquiry != NULL) {
        claim->inquiry->claim = NULL;
        cancel_trigger(claim->inquiry->cancel);
    }
}
