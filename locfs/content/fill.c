/* Fetching what nobody waits for yet: the predicted bytes, then the rest. */
#include "common/error.h"
#include "locfs/content/fetch.h"
#include "locfs/content/run.h"
#include "locfs/keeper/load.h"

enum {
    FILL_LANE_WIDTH = 8,
    FILL_JOBS_FOR_A_FILE = 2,
    FILL_MAX_FAILURES = 3,
    FILL_RETRY_MS = 2000,
    /* Once the predicted bytes are here, the rest may wait this long for an idle processor. */
    YIELD_MS = 3000,
    YIELD_POLL_MS = 20,
    /* Each wait of a read shows that the prediction fell short, and ends that sooner by this multiple. */
    YIELD_PENALTY = 2,
};

static bool claim_predicted(Content *content, Run *run)
{
    GArray *ranges = content->fill.predicted;

    for (; ranges != NULL && ranges->len > 0; g_array_set_size(ranges, ranges->len - 1)) {
        ByteRange range = g_array_index(ranges, ByteRange, ranges->len - 1);

        if (fetch_claim(content, chunk_of(range.offset), chunk_after(range.offset + range.size), run))
            return true;
    }
    if (ranges != NULL)
        content->fill.yields_until_us = g_get_monotonic_time() + YIELD_MS * G_TIME_SPAN_MILLISECOND;
    g_clear_pointer(&content->fill.predicted, g_array_unref);
    return false;
}

void fetch_note_wait(Content *content, int64_t waited_us)
{
    content->fill.yields_until_us -= YIELD_PENALTY * waited_us;
}

static bool must_yield(Content *content)
{
    g_mutex_lock(&content->lock);
    bool may_yield = g_get_monotonic_time() < content->fill.yields_until_us;

    g_mutex_unlock(&content->lock);
    return may_yield && load_is_over_capacity();
}

/* A fill claims its chunks only when it starts to run, so that no read waits for a job in a queue. */
static bool claim_fill(Content *content, Run *run)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);
    bool active = content->fill.wanted && content->health == CONTENT_GOOD;

    if (active && claim_predicted(content, run))
        return true;
    if (active && (fetch_claim(content, content->fill.cursor, content->n_chunks, run) ||
                   fetch_claim(content, 0, content->fill.cursor, run))) {
        content->fill.cursor = run->end;
        return true;
    }
    content->fill.n_jobs--;
    return false;
}

static void start_fill(Content *content);

static gboolean retry_fill(void *data)
{
    g_autoptr(Content) content = data;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);

    start_fill(content);
    return G_SOURCE_REMOVE;
}

static void stop_fill(Content *content, const GError *error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);
    bool passing = error_is(error, NODE_ERROR_UNAVAILABLE) || error_is(error, NODE_ERROR_TIMED_OUT);

    if (!content->fill.wanted || content->health != CONTENT_GOOD)
        return;
    content->fill.wanted = false;
    if (passing && ++content->fill.n_failures < FILL_MAX_FAILURES) {
        g_timeout_add(FILL_RETRY_MS, retry_fill, content_ref(content));
        return;
    }
    g_autofree char *url = url_without_secrets(content->layout->url);

    g_message("resource %" G_GUINT64_FORMAT ": stopped prefetching %s: %s", content->id, url, error->message);
    g_free(content->failure);
    content->failure = g_strdup(error->message);
}

static void run_fill(void *data);

static void submit_fill(Content *content)
{
    fetch_submit(content, "fill ", FILL_LANE_WIDTH,
                 content->fill.predicted != NULL ? PRIORITY_PREDICTED : PRIORITY_BACKGROUND, run_fill,
                 content_ref(content));
}

static gboolean resume_fill(void *data)
{
    g_autoptr(Content) content = data;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);

    submit_fill(content);
    return G_SOURCE_REMOVE;
}

/* One run, then back to the end of the queue, so that contents take turns. */
static void run_fill(void *data)
{
    g_autoptr(Content) content = data;
    g_autoptr(GError) error = NULL;
    Run run;

    if (must_yield(content)) {
        g_timeout_add(YIELD_POLL_MS, resume_fill, content_ref(content));
        return;
    }
    if (!claim_fill(content, &run))
        return;
    if (!fetch_perform(&run, false, content->cancel, &error))
        stop_fill(content, error);

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);

    submit_fill(content);
}

static void start_fill(Content *content)
{
    unsigned n_jobs = content->layout->n_parts > 1 ? FILL_LANE_WIDTH : FILL_JOBS_FOR_A_FILE;

    content->fill.wanted = content->fetched_bytes < content->source_bytes;
    for (; content->fill.wanted && content->fill.n_jobs < n_jobs; content->fill.n_jobs++)
        submit_fill(content);
}

void fetch_fill(Content *content)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);

    if (content->health != CONTENT_GOOD)
        return;
    g_clear_pointer(&content->failure, g_free);
    content->fill.n_failures = 0;
    start_fill(content);
}
