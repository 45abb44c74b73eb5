#include "locfs/control/report.h"
#include "locfs/cache/prepare.h"
#include "locfs/content/contents.h"
#include <unistd.h>

enum {
    ROWS_A_PART = 1024,
    /* A listing pauses while its reader is this far behind. */
    MAX_UNSENT_BYTES = 8 << 20,
    PAUSE_MS = 5,
};

bool subject_find(Subject *subject, const Peer *peer, uint64_t id, Arena *arena)
{
    Worker *worker = peer->worker;

    *subject = (Subject){.id = id,
                         .held = tracker_find(worker->tracker, id),
                         .record = db_get_into(arena, db_get_batch(worker->db), DB_RESOURCES, db_key(id))};
    if (subject->held == NULL && subject->record == NULL)
        return false;
    subject->key = subject->record != NULL ? subject->record->key : subject->held->key;
    subject->scope = scopes_find(worker->scopes, subject->key->scope_id);
    return (subject->scope != NULL || subject->key->scope_id == PUBLIC_SCOPE_ID) &&
           peer_may_see(peer, subject->scope);
}

static Locfs__Visibility get_visibility(const Subject *subject)
{
    if (subject->scope == NULL)
        return LOCFS__VISIBILITY__PUBLIC;
    return subject->scope->application == NULL ? LOCFS__VISIBILITY__PRIVATE : LOCFS__VISIBILITY__APPLICATION;
}

static int64_t get_last_use_ms(const Subject *subject)
{
    return subject->held != NULL ? g_get_real_time() / 1000 : subject->record->last_use_ms;
}

static const GList *get_holds(const Subject *subject)
{
    return subject->held == NULL ? NULL : subject->held->holds.head;
}

static bool is_held_by(const Subject *subject, const char *holder)
{
    const GList *link = get_holds(subject);

    while (link != NULL && !g_str_equal(holder_get_id(claim_of_link(link)->holder), holder))
        link = link->next;
    return link != NULL;
}

bool subject_matches(const Subject *subject, const Locfs__Filter *filter)
{
    const Scope *scope = subject->scope;

    return filter == NULL ||
           ((filter->user == NULL || (scope != NULL && g_str_equal(scope->user, filter->user))) &&
            (filter->application == NULL ||
             (scope != NULL && g_strcmp0(scope->application, filter->application) == 0)) &&
            (!filter->has_visibility || filter->visibility == get_visibility(subject)) &&
            (filter->url_contains == NULL || strstr(subject->key->url, filter->url_contains) != NULL) &&
            (!filter->has_unused_since_ms || get_last_use_ms(subject) <= filter->unused_since_ms) &&
            (filter->holder == NULL || is_held_by(subject, filter->holder)));
}

/* Takes two rising lists. */
static GArray *merge_ids(GArray *left, GArray *right)
{
    GArray *ids = g_array_sized_new(false, false, sizeof(uint64_t), left->len + right->len);

    for (unsigned l = 0, r = 0; l < left->len || r < right->len;) {
        bool takes_left = r == right->len || (l < left->len && g_array_index(left, uint64_t, l) <
                                                                   g_array_index(right, uint64_t, r));
        uint64_t id = takes_left ? g_array_index(left, uint64_t, l++) : g_array_index(right, uint64_t, r++);

        if (ids->len == 0 || id != g_array_index(ids, uint64_t, ids->len - 1))
            g_array_append_val(ids, id);
    }
    g_array_unref(left);
    g_array_unref(right);
    return ids;
}

GArray *subject_list_ids(Worker *worker, const Locfs__Filter *filter)
{
    GArray *ids = g_array_new(false, false, sizeof(uint64_t));

    if (filter != NULL && filter->n_ids > 0) {
        g_array_sort(g_array_append_vals(ids, filter->ids, (unsigned)filter->n_ids), tracker_compare_ids);
        return merge_ids(ids, g_array_new(false, false, sizeof(uint64_t)));
    }
    if (filter == NULL || filter->holder == NULL)
        db_list_ids(db_get_batch(worker->db), DB_RESOURCES, ids);
    return merge_ids(ids, tracker_list_held(worker->tracker));
}

struct Report {
    Call *call;
    Arena *arena; /* of this part */
    GStringChunk *strings;
    GString *path;
    GPtrArray *refusals;
    size_t n_rows;
    Locfs__Resource rows[ROWS_A_PART];
};

Report *report_new(Call *call)
{
    Report *report = g_new(Report, 1);

    report->call = call;
    report->arena = arena_new();
    report->path = g_string_new(NULL);
    report->strings = g_string_chunk_new(32 << 10);
    report->refusals = g_ptr_array_new_with_free_func(g_free);
    report->n_rows = 0;
    return report;
}

static void send_part(Report *report, void (*send)(Call *call, Locfs__Message *message))
{
    Locfs__Message message = LOCFS__MESSAGE__INIT;
    Locfs__Resource *rows[ROWS_A_PART];

    for (size_t i = 0; i < report->n_rows; i++)
        rows[i] = &report->rows[i];
    message.resources = rows;
    message.n_resources = report->n_rows;
    message.refusals = (Locfs__Refusal **)report->refusals->pdata;
    message.n_refusals = report->refusals->len;
    send(report->call, &message);
    for (size_t i = 0; i < report->n_rows; i++)
        g_free(report->rows[i].holders);
    report->n_rows = 0;
    g_ptr_array_set_size(report->refusals, 0);
    g_string_chunk_clear(report->strings);
    arena_free(report->arena);
    report->arena = arena_new();
}

void report_finish(void *data)
{
    Report *report = data;

    send_part(report, call_reply);
    arena_free(report->arena);
    g_string_free(report->path, true);
    g_string_chunk_free(report->strings);
    g_ptr_array_unref(report->refusals);
    g_free(report);
}

static char *keep(Report *report, const char *text)
{
    return text == NULL ? NULL : g_string_chunk_insert(report->strings, text);
}

void report_refuse(Report *report, uint64_t id, const char *format, ...)
{
    Locfs__Refusal *refusal = g_new(Locfs__Refusal, 1);
    va_list arguments;

    va_start(arguments, format);
    char *cause = g_strdup_vprintf(format, arguments);

    va_end(arguments);
    locfs__refusal__init(refusal);
    refusal->id = id;
    refusal->cause = keep(report, cause);
    g_free(cause);
    g_ptr_array_add(report->refusals, refusal);
}

static void describe_progress(Report *report, Locfs__Resource *row, Content *content)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);

    row->fetched_bytes = content->fetched_bytes;
    if (row->error == NULL &&
        (content->fetched_bytes < content->source_bytes || content->health != CONTENT_GOOD))
        row->error = keep(report, content->failure);
}

static void describe_download(Report *report, Locfs__Resource *row, const Download *download)
{
    row->fetched_bytes = download->fetched_bytes;
    row->source_bytes = MAX(download->source_bytes, row->fetched_bytes);
    if (download->filling != NULL)
        describe_progress(report, row, download->filling);
}

static void describe_record(Report *report, Locfs__Resource *row, const Tracker__Resource *record)
{
    Worker *worker = report->call->peer->worker;
    const Tracker__Content *stored =
        db_get_into(report->arena, db_get_batch(worker->db), DB_CONTENTS, db_key(record->content_id));
    g_autoptr(Content) content = contents_peek(worker->contents, record->content_id);
    /* Shared bytes count for the resource that fetched them, or for the last that has them. */
    uint64_t own_bytes =
        record->content_id == record->id || stored->references == 1 ? stored->stored_bytes : 0;

    scopes_append_path(worker->scopes, record,
                       g_string_append_c(g_string_assign(report->path, record->disk), '/'));
    row->path = keep(report, report->path->str);
    row->has_content_id = row->has_stored_bytes = row->has_saved_bytes = row->has_entries = true;
    row->content_id = record->content_id;
    row->source_bytes = stored->source_bytes;
    row->fetched_bytes = content_record_get_fetched(worker, stored);
    row->stored_bytes = own_bytes + record->written_bytes;
    row->saved_bytes = record->unshared_bytes - MIN(own_bytes, record->unshared_bytes);
    row->entries = stored->entries;
    row->pinned = record->pinned;
    row->error = keep(report, record->breakage);
    if (content != NULL)
        describe_progress(report, row, content);
}

static void describe_holders(Report *report, Locfs__Resource *row, const Subject *subject)
{
    const Holder *previous = NULL;

    row->holders = subject->held == NULL ? NULL : g_new(char *, subject->held->holds.length);
    for (const GList *link = get_holds(subject); link != NULL; link = link->next) {
        const Holder *holder = claim_of_link(link)->holder;

        if (holder != previous)
            row->holders[row->n_holders++] = keep(report, holder_get_id(holder));
        previous = holder;
    }
}

void report_add(Report *report, const Subject *subject)
{
    Locfs__Resource *row = &report->rows[report->n_rows++];
    const Tracker__Resource *record = subject->record;
    const Download *download = subject->held == NULL ? NULL : prepare_get_download(subject->held);

    g_autofree char *public_url =
        peer_may_change(report->call->peer, subject->scope) ? NULL : url_without_secrets(subject->key->url);

    locfs__resource__init(row);
    row->id = subject->id;
    row->url = keep(report, public_url != NULL ? public_url : subject->key->url);
    row->visibility = get_visibility(subject);
    row->type = subject->key->type;
    row->timestamp_ms = subject->key->timestamp_ms;
    row->pattern = keep(report, subject->key->pattern);
    row->state = (char *)tracker_get_state_name(record == NULL    ? TRACKER_STATE_DOWNLOADING
                                                : record->retired ? TRACKER_STATE_FAILED
                                                                  : TRACKER_STATE_LOCALIZED);
    row->user = subject->scope == NULL ? NULL : keep(report, subject->scope->user);
    row->application = subject->scope == NULL ? NULL : keep(report, subject->scope->application);
    row->has_source_bytes = row->has_fetched_bytes = row->has_last_use_ms = row->has_pinned = true;
    row->last_use_ms = get_last_use_ms(subject);
    describe_holders(report, row, subject);
    if (record != NULL)
        describe_record(report, row, record);
    else if (download != NULL)
        describe_download(report, row, download);
    if (report->n_rows == ROWS_A_PART)
        send_part(report, call_send);
}

typedef struct {
    Report *report;
    Locfs__List *request;
    GArray *ids;
    unsigned next;
} Listing;

/* A slice each turn of the loop, so that a long listing delays no launch. */
static gboolean list_some(void *data)
{
    Listing *listing = data;
    const Peer *peer = listing->report->call->peer;
    g_autoptr(Arena) arena = arena_new();

    if (peer->channel != NULL && channel_get_unsent(peer->channel) > MAX_UNSENT_BYTES) {
        g_timeout_add(PAUSE_MS, list_some, listing);
        return G_SOURCE_REMOVE;
    }
    for (unsigned end = MIN(listing->next + ROWS_A_PART, listing->ids->len); listing->next < end;
         listing->next++) {
        Subject subject;

        if (subject_find(&subject, peer, g_array_index(listing->ids, uint64_t, listing->next), arena) &&
            subject_matches(&subject, listing->request->filter))
            report_add(listing->report, &subject);
    }
    if (listing->next < listing->ids->len && peer->channel != NULL) {
        g_idle_add(list_some, listing);
        return G_SOURCE_REMOVE;
    }
    report_finish(listing->report);
    protobuf_c_message_free_unpacked(&listing->request->base, NULL);
    g_array_unref(listing->ids);
    g_free(listing);
    return G_SOURCE_REMOVE;
}

void report_list(Call *call, const Locfs__Request *request)
{
    Listing *listing = g_new(Listing, 1);

    *listing = (Listing){report_new(call), proto_copy(&request->list->base),
                         subject_list_ids(call->peer->worker, request->list->filter), 0};
    list_some(listing);
}

void report_status(Call *call, const Locfs__Request *)
{
    Worker *worker = call->peer->worker;
    const Tracker__Meta *meta = db_get_meta(worker->db);
    Locfs__Message message = LOCFS__MESSAGE__INIT;
    Locfs__Status status = LOCFS__STATUS__INIT;
    uint64_t blocked_reads[N_BLOCKED_BUCKETS];

    for (int i = 0; i < N_BLOCKED_BUCKETS; i++)
        blocked_reads[i] = worker->counters.blocked_reads[i];
    status.version = VERSION;
    status.worker_pid = (uint32_t)getpid();
    status.nmd_attached = holders_get_nmd(worker->holders) != NULL;
    disks_describe(worker->disks, &status.disks, &status.n_disks);
    status.resources = db_count(db_get_batch(worker->db), DB_RESOURCES);
    status.stored_bytes = meta->stored_bytes;
    status.target_bytes = (uint64_t)worker->settings.target_bytes;
    status.saved_bytes = meta->unshared_bytes - MIN(meta->unshared_bytes, meta->stored_bytes);
    status.holders = holders_get_count(worker->holders);
    status.hits = worker->counters.hits;
    status.misses = worker->counters.misses;
    status.fetched_bytes = worker->counters.fetched_bytes;
    status.read_bytes = worker->counters.read_bytes;
    status.evictions = worker->counters.evictions;
    status.blocked_reads = blocked_reads;
    status.n_blocked_reads = N_BLOCKED_BUCKETS;
    status.blocked_us = worker->counters.blocked_us;
    message.status = &status;
    call_reply(call, &message);
    g_free(status.disks);
}
