#include "locfs/content/fetch.h"
#include "common/error.h"
#include "common/fd.h"
#include "locfs/content/checksum.h"
#include "locfs/content/contents.h"
#include "locfs/content/member.h"
#include "locfs/content/run.h"
#include "locfs/content/upkeep.h"
#include <fcntl.h>

enum {
    /* Bytes count as present only when their whole run is, so this bounds the wait behind a fill. */
    MAX_RUN_CHUNKS = (8 << 20) / CHUNK_SIZE,
    /* A reader whose window has grown to this takes the fill along. */
    STREAMING_CHUNKS = (1 << 20) / CHUNK_SIZE,
    DEMAND_LANE_WIDTH = 16,
    CANCEL_POLL_MS = 100,
};

static size_t find_part(const Tracker__Layout *layout, uint64_t chunk)
{
    size_t low = 0, high = layout->n_parts;

    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;

        if (chunk_of(layout->parts[middle]->offset) <= chunk)
            low = middle;
        else
            high = middle;
    }
    return low;
}

bool fetch_claim(Content *content, uint64_t first, uint64_t end, Run *run)
{
    end = MIN(end, content->n_chunks);
    first = bits_find(content->claimed, first, end, false);
    if (first == end || content->layout->n_parts == 0)
        return false;
    size_t number = find_part(content->layout, first);
    const Tracker__Part *part = content->layout->parts[number];

    end = MIN(end, MIN(first + MAX_RUN_CHUNKS, chunk_after(part->offset + part->size)));
    end = bits_find(content->claimed, first, end, true);
    bits_fill(content->claimed, first, end, true);
    *run = (Run){content, number, first, end};
    return true;
}

static ByteRange get_run_range(const Run *run)
{
    const Tracker__Part *part = run->content->layout->parts[run->part];
    uint64_t start = run->first * CHUNK_SIZE;

    return (ByteRange){start, MIN(run->end * CHUNK_SIZE, part->offset + part->size) - start};
}

typedef struct {
    const Content *content;
    int fd;
    uint64_t offset;
    ChunkSummer summer;
} Writer;

static bool write_bytes(void *data, const void *bytes, size_t size, GError **error)
{
    Writer *writer = data;

    if (!fd_write_at(writer->fd, bytes, size, writer->offset))
        return blob_fail(writer->content->disk, "write", error);
    writer->offset += size;
    checksum_add(&writer->summer, bytes, size);
    writer->content->worker->counters.fetched_bytes += size;
    return true;
}

static bool transfer(const Run *run, Caller *caller, Cancel *cancel, GError **error)
{
    Content *content = run->content;
    ByteRange range = get_run_range(run);
    auto_fd int fd = blob_open(content->disk, content->id, BLOB_MAIN, O_WRONLY, error);
    Writer writer = {content, fd, range.offset, {.next = content->checksums + run->first}};

    if (fd < 0 || !source_read(content->worker->sources, content->layout->url, content->files[run->part],
                               range.offset - content->layout->parts[run->part]->offset, range.size, caller,
                               write_bytes, &writer, cancel, error))
        return false;
    checksum_finish(&writer.summer);
    return true;
}

static Caller *get_caller(Content *content)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);

    return caller_ref(content->caller);
}

/* The holder whose token was used may have ended meanwhile, and left the fetch to another. */
static bool transfer_as_live_holder(const Run *run, Cancel *cancel, GError **error)
{
    for (;;) {
        g_autoptr(Caller) caller = get_caller(run->content);
        g_autoptr(GError) failure = NULL;

        if (transfer(run, caller, cancel, &failure))
            return true;
        g_autoptr(Caller) successor = get_caller(run->content);

        if (successor == caller || !error_is(failure, NODE_ERROR_DENIED)) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return false;
        }
    }
}

typedef bool (*WantFilter)(const Content *content, Want *want, const void *argument);

static void wake_where(Content *content, WantFilter filter, const void *argument, WantResult result)
{
    GQueue woken = G_QUEUE_INIT;

    g_mutex_lock(&content->lock);
    for (GList *link = content->wants.head, *next; link != NULL; link = next) {
        next = link->next;
        if (filter(content, link->data, argument)) {
            g_queue_unlink(&content->wants, link);
            g_queue_push_tail_link(&woken, link);
        }
    }
    g_mutex_unlock(&content->lock);
    for (GList *link; (link = g_queue_pop_head_link(&woken)) != NULL;)
        ((Want *)link->data)->wake(link->data, result);
}

static bool is_satisfied(const Content *content, Want *want, const void *)
{
    return want->event == NULL && content_has(content, want->range);
}

static bool overlaps_run(const Content *, Want *want, const void *argument)
{
    const Run *run = argument;

    return want->event == NULL && chunk_of(want->range.offset) < run->end &&
           chunk_after(want->range.offset + want->range.size) > run->first;
}

static bool awaits_event(const Content *, Want *want, const void *event)
{
    return event == NULL || want->event == event;
}

static bool is_abandoned(const Content *, Want *want, const void *)
{
    return want->is_abandoned != NULL && want->is_abandoned(want);
}

static bool is_awaited(const Run *run)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&run->content->lock);

    for (GList *link = run->content->wants.head; link != NULL; link = link->next) {
        if (overlaps_run(run->content, link->data, run))
            return true;
    }
    return false;
}

bool fetch_perform(const Run *run, bool on_demand, Cancel *cancel, GError **error)
{
    Content *content = run->content;
    g_autoptr(GError) failure = NULL;
    bool fetched = transfer_as_live_holder(run, cancel, &failure);

    if (!fetched && on_demand && is_awaited(run))
        contents_report_breakage(content, failure);
    g_mutex_lock(&content->lock);
    if (fetched) {
        content_mark(content, run->first, run->end);
        content->fetched_bytes += get_run_range(run).size;
        if (content->fetched_bytes == content->source_bytes)
            upkeep_save_soon(content);
    } else {
        bits_fill(content->claimed, run->first, run->end, false);
    }
    g_cond_broadcast(&content->progress);
    g_mutex_unlock(&content->lock);
    wake_where(content, fetched ? is_satisfied : overlaps_run, run, WANT_READY);
    if (fetched)
        member_check_completed(content);
    else
        g_propagate_error(error, g_steal_pointer(&failure));
    return fetched;
}

void fetch_submit(Content *content, const char *kind, unsigned width, int priority, PoolFunc work, void *data)
{
    g_autofree char *lane = g_strconcat(kind, content->authority, NULL);

    pool_submit(content->worker->source_pool, lane, width, priority, work, NULL, data);
}

static void run_demand(void *data)
{
    g_autofree Run *run = data;
    g_autoptr(Content) content = run->content;

    fetch_perform(run, true, content->cancel, NULL);
}

static void demand(Content *content, ByteRange range, uint64_t limit)
{
    uint64_t end = chunk_after(range.offset + range.size);
    uint64_t first = bits_find(content->claimed, chunk_of(range.offset), MIN(end, content->n_chunks), false);

    if (first >= end)
        return;
    /* Only a stream's second miss in a row earns a window, which then doubles. */
    uint64_t window =
        first == content->last_demand.end ? MIN(2 * content->last_demand.n_chunks, MAX_RUN_CHUNKS) : 0;
    uint64_t ahead = MAX(end, MIN(first + window, chunk_after(limit)));

    content->last_demand.end = ahead;
    content->last_demand.n_chunks = ahead - first;
    if (window >= STREAMING_CHUNKS)
        content->fill.cursor = ahead;
    for (Run run; fetch_claim(content, first, ahead, &run); first = run.end) {
        Run *job = g_new(Run, 1);

        *job = run;
        content_ref(content);
        fetch_submit(content, "read ", DEMAND_LANE_WIDTH, PRIORITY_BLOCKED, run_demand, job);
    }
}

static void park(Content *content, Want *want, ByteRange range, const void *event)
{
    want->range = range;
    want->event = event;
    want->link = (GList){.data = want};
    g_queue_push_tail_link(&content->wants, &want->link);
}

void fetch_await_range(Content *content, Want *want, ByteRange range, uint64_t limit)
{
    g_autoptr(GError) lost = NULL;

    g_mutex_lock(&content->lock);
    bool present = content_has(content, range), broken = content->health == CONTENT_BROKEN;

    if (!present && content->layout->n_parts == 0) {
        error_format(&lost, NODE_ERROR_CORRUPT, "the cached copy was lost before it had reached the disk");
    } else if (!present && !broken) {
        park(content, want, range, NULL);
        if (content->health == CONTENT_GOOD)
            demand(content, range, limit);
    }
    g_mutex_unlock(&content->lock);
    if (lost != NULL)
        fetch_await_verdict(content, want, lost);
    else if (present || broken)
        want->wake(want, present ? WANT_READY : WANT_FAILED);
}

void fetch_await_event(Content *content, Want *want, const void *event)
{
    park(content, want, (ByteRange){0, 0}, event);
}

void fetch_signal(Content *content, const void *event)
{
    wake_where(content, awaits_event, event, WANT_READY);
}

void fetch_await_verdict(Content *content, Want *want, const GError *cause)
{
    contents_report_breakage(content, cause);
    g_mutex_lock(&content->lock);
    ContentHealth health = content->health;

    if (health == CONTENT_BREAKING)
        fetch_await_event(content, want, &content->health);
    g_mutex_unlock(&content->lock);
    if (health != CONTENT_BREAKING)
        want->wake(want, health == CONTENT_GOOD ? WANT_READY : WANT_FAILED);
}

static void wake_all(void *data)
{
    g_autoptr(Content) content = data;

    fetch_signal(content, NULL);
}

void fetch_retry(Content *content)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);

    if (content->health != CONTENT_BREAKING)
        return;
    content->health = CONTENT_GOOD;
    g_clear_pointer(&content->failure, g_free);
    /* A woken read goes to the disk, which the main thread must not. */
    disk_submit(content->disk, PRIORITY_BLOCKED, wake_all, NULL, content_ref(content));
}

void fetch_give_up(Content *content)
{
    g_mutex_lock(&content->lock);
    content->health = CONTENT_BROKEN;
    g_mutex_unlock(&content->lock);
    wake_where(content, awaits_event, NULL, WANT_FAILED);
}

void fetch_reap(Content *content)
{
    wake_where(content, is_abandoned, NULL, WANT_ABANDONED);
}

bool fetch_now(Content *content, ByteRange range, Cancel *cancel, GError **error)
{
    for (bool present = false; !present;) {
        Run run;

        if (!cancel_check(cancel, error))
            return false;
        g_mutex_lock(&content->lock);
        bool claimed =
            fetch_claim(content, chunk_of(range.offset), chunk_after(range.offset + range.size), &run);

        present = !claimed && content_has(content, range);
        if (!claimed && !present)
            g_cond_wait_until(&content->progress, &content->lock,
                              g_get_monotonic_time() + CANCEL_POLL_MS * G_TIME_SPAN_MILLISECOND);
        g_mutex_unlock(&content->lock);
        if (claimed && !fetch_perform(&run, false, cancel, error))
            return false;
    }
    return true;
}
