#include "tracker/tracker.h"
#include "common/machine.h"

struct Tracker {
    Db *db;
    const TrackerHooks *hooks;
    void *data;
    GHashTable *by_id;  /* &id -> TrackerResource */
    GHashTable *by_key; /* packed key -> TrackerResource, unless it has failed */
};

typedef enum {
    EVENT_REQUEST,
    EVENT_RECOVERED,
    EVENT_LOCALIZED,
    EVENT_FAILED,
    EVENT_LOST,
    EVENT_RELEASE,
    N_EVENTS,
} Event;

static TrackerResource *resource_new(Tracker *tracker, uint64_t id, const Tracker__Key *key)
{
    TrackerResource *resource = g_new0(TrackerResource, 1);

    resource->tracker = tracker;
    resource->id = id;
    resource->key = proto_copy(&key->base);
    resource->packed_key = proto_pack(&key->base);
    g_hash_table_insert(tracker->by_id, &resource->id, resource);
    return resource;
}

static void forget_key(TrackerResource *resource)
{
    if (g_hash_table_lookup(resource->tracker->by_key, resource->packed_key) == resource)
        g_hash_table_remove(resource->tracker->by_key, resource->packed_key);
}

static void free_if_unheld(TrackerResource *resource)
{
    Tracker *tracker = resource->tracker;

    if (resource->holds.length > 0)
        return;
    forget_key(resource);
    g_hash_table_remove(tracker->by_id, &resource->id);
    if (resource->record != NULL) {
        resource->record->last_use_ms = g_get_real_time() / 1000;
        records_put_resource(tracker->db, resource->record);
    }
    tracker->hooks->unheld(resource, tracker->data);
    g_clear_pointer(&resource->record, proto_free_Tracker__Resource);
    protobuf_c_message_free_unpacked(&resource->key->base, NULL);
    g_bytes_unref(resource->packed_key);
    g_free(resource);
}

static void attach(TrackerResource *resource, TrackerHold *hold)
{
    *hold = (TrackerHold){.resource = resource, .waiting = true, .link.data = hold};
    g_queue_push_tail_link(&resource->holds, &hold->link);
}

static void detach(TrackerHold *hold)
{
    g_queue_unlink(&hold->resource->holds, &hold->link);
    hold->resource = NULL;
    hold->waiting = false;
}

static void add_waiter(void *object, void *hold)
{
    attach(object, hold);
}

static void add_waiter_and_prepare(void *object, void *hold)
{
    TrackerResource *resource = object;

    attach(resource, hold);
    resource->tracker->hooks->prepare(resource, resource->tracker->data);
}

static void take_record(void *object, void *record)
{
    TrackerResource *resource = object;

    resource->record = record;
    if (!resource->record->retired)
        g_hash_table_insert(resource->tracker->by_key, resource->packed_key, resource);
}

/* Waiters join at the tail and all stop waiting together, so they are the last holds. */
static GList *get_first_waiter(const TrackerResource *resource)
{
    GList *first = NULL;

    for (GList *link = resource->holds.tail; link != NULL && ((TrackerHold *)link->data)->waiting;
         link = link->prev)
        first = link;
    return first;
}

static void wake_waiters(void *object, void *)
{
    TrackerResource *resource = object;

    for (GList *link = get_first_waiter(resource); link != NULL; link = link->next) {
        TrackerHold *hold = link->data;

        hold->waiting = false;
        resource->tracker->hooks->localized(hold, resource->tracker->data);
    }
}

/* Fails the waiters with the cause or, without one, has them ask again. */
static void retire(void *object, void *cause)
{
    TrackerResource *resource = object;
    Tracker *tracker = resource->tracker;

    forget_key(resource);
    if (resource->record != NULL) {
        resource->record->retired = true;
        records_put_resource(tracker->db, resource->record);
    }
    for (GList *link = get_first_waiter(resource), *next; link != NULL; link = next) {
        TrackerHold *hold = link->data;

        next = link->next;
        detach(hold);
        if (cause == NULL)
            tracker_request(tracker, resource->key, hold);
        else
            tracker->hooks->failed(hold, cause, tracker->data);
    }
    free_if_unheld(resource);
}

static void drop_hold(void *object, void *hold)
{
    detach(hold);
    free_if_unheld(object);
}

#define S(name) TRACKER_STATE_##name

/* clang-format off */
static const Transition transitions[TRACKER_N_STATES][N_EVENTS] = {
    [S(INIT)][EVENT_REQUEST]          = {S(DOWNLOADING), add_waiter_and_prepare},
    [S(INIT)][EVENT_RECOVERED]        = {S(LOCALIZED), take_record},

    [S(DOWNLOADING)][EVENT_REQUEST]   = {S(DOWNLOADING), add_waiter},
    [S(DOWNLOADING)][EVENT_LOCALIZED] = {S(LOCALIZED), wake_waiters},
    [S(DOWNLOADING)][EVENT_FAILED]    = {S(FAILED), retire},
    [S(DOWNLOADING)][EVENT_LOST]      = {S(FAILED), retire},
    [S(DOWNLOADING)][EVENT_RELEASE]   = {S(DOWNLOADING), drop_hold},

    [S(LOCALIZED)][EVENT_REQUEST]     = {S(CHECKING), add_waiter_and_prepare},
    [S(LOCALIZED)][EVENT_FAILED]      = {S(FAILED), retire},
    [S(LOCALIZED)][EVENT_LOST]        = {S(FAILED), retire},
    [S(LOCALIZED)][EVENT_RELEASE]     = {S(LOCALIZED), drop_hold},

    [S(CHECKING)][EVENT_REQUEST]      = {S(CHECKING), add_waiter},
    [S(CHECKING)][EVENT_LOCALIZED]    = {S(LOCALIZED), wake_waiters},
    [S(CHECKING)][EVENT_FAILED]       = {S(FAILED), retire},
    [S(CHECKING)][EVENT_LOST]         = {S(FAILED), retire},
    [S(CHECKING)][EVENT_RELEASE]      = {S(CHECKING), drop_hold},

    /* A read can fail the resource while it is being checked. */
    [S(FAILED)][EVENT_LOCALIZED]      = {S(FAILED), machine_do_nothing},
    [S(FAILED)][EVENT_FAILED]         = {S(FAILED), machine_do_nothing},
    [S(FAILED)][EVENT_LOST]           = {S(FAILED), machine_do_nothing},
    [S(FAILED)][EVENT_RELEASE]        = {S(FAILED), drop_hold},
};
/* clang-format on */

static const char *const state_names[] = {"INIT", "DOWNLOADING", "CHECKING", "LOCALIZED", "FAILED"};
static const char *const event_names[] = {"REQUEST", "RECOVERED", "LOCALIZED", "FAILED", "LOST", "RELEASE"};
static const Machine machine = {"Resource",  TRACKER_N_STATES, N_EVENTS,
                                state_names, event_names,      &transitions[0][0]};

static void handle(TrackerResource *resource, Event event, void *argument)
{
    g_autoptr(GError) error = NULL;
    char id[32];

    g_snprintf(id, sizeof id, "resource %" G_GUINT64_FORMAT, resource->id);
    if (!machine_handle(&machine, id, &resource->state, event, resource, argument, &error))
        g_critical("%s", error->message);
}

/* Takes the record, which may be NULL. */
static TrackerResource *recover(Tracker *tracker, Tracker__Resource *record)
{
    if (record == NULL)
        return NULL;
    TrackerResource *resource = resource_new(tracker, record->id, record->key);

    handle(resource, EVENT_RECOVERED, record);
    return resource;
}

static TrackerResource *find_by_key(Tracker *tracker, const Tracker__Key *key)
{
    g_autoptr(GBytes) packed = proto_pack(&key->base);
    TrackerResource *resource = g_hash_table_lookup(tracker->by_key, packed);

    return resource != NULL ? resource
                            : recover(tracker, records_find_resource(db_get_batch(tracker->db), key));
}

void tracker_request(Tracker *tracker, const Tracker__Key *key, TrackerHold *hold)
{
    TrackerResource *resource = find_by_key(tracker, key);

    if (resource == NULL) {
        resource = resource_new(tracker, db_get_meta(tracker->db)->next_id++, key);
        g_hash_table_insert(tracker->by_key, resource->packed_key, resource);
    }
    handle(resource, EVENT_REQUEST, hold);
}

bool tracker_resume(Tracker *tracker, uint64_t id, TrackerHold *hold)
{
    TrackerResource *resource = tracker_find(tracker, id);

    if (resource == NULL)
        resource = recover(tracker, db_get(db_get_batch(tracker->db), DB_RESOURCES, db_key(id)));
    if (resource == NULL || resource->record == NULL)
        return false;
    *hold = (TrackerHold){.resource = resource, .link.data = hold};
    g_queue_push_head_link(&resource->holds, &hold->link);
    return true;
}

void tracker_release(TrackerHold *hold)
{
    if (hold->resource != NULL)
        handle(hold->resource, EVENT_RELEASE, hold);
}

void tracker_store(TrackerResource *resource, const Tracker__Resource *record)
{
    Tracker__Resource *copy = proto_copy(&record->base);

    g_clear_pointer(&resource->record, proto_free_Tracker__Resource);
    resource->record = copy;
    records_put_resource(resource->tracker->db, resource->record);
}

void tracker_localized(TrackerResource *resource)
{
    handle(resource, EVENT_LOCALIZED, NULL);
}

void tracker_fail(TrackerResource *resource, const char *cause)
{
    handle(resource, EVENT_FAILED, (void *)cause);
}

void tracker_lose(TrackerResource *resource)
{
    handle(resource, EVENT_LOST, NULL);
}

bool tracker_retire(Tracker *tracker, const Tracker__Key *key)
{
    TrackerResource *resource = find_by_key(tracker, key);

    if (resource != NULL)
        tracker_lose(resource);
    return resource != NULL;
}

TrackerResource *tracker_find(Tracker *tracker, uint64_t id)
{
    return g_hash_table_lookup(tracker->by_id, &id);
}

int tracker_compare_ids(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

GArray *tracker_list_held(Tracker *tracker)
{
    GArray *ids = g_array_new(false, false, sizeof(uint64_t));
    GHashTableIter resources;
    void *id;

    g_hash_table_iter_init(&resources, tracker->by_id);
    while (g_hash_table_iter_next(&resources, &id, NULL))
        g_array_append_vals(ids, id, 1);
    g_array_sort(ids, tracker_compare_ids);
    return ids;
}

Tracker *tracker_new(Db *db, const TrackerHooks *hooks, void *data)
{
    Tracker *tracker = g_new(Tracker, 1);

    *tracker = (Tracker){db, hooks, data, g_hash_table_new(g_int64_hash, g_int64_equal),
                         g_hash_table_new(g_bytes_hash, g_bytes_equal)};
    return tracker;
}

void tracker_free(Tracker *tracker)
{
    g_hash_table_unref(tracker->by_id);
    g_hash_table_unref(tracker->by_key);
    g_free(tracker);
}

const char *tracker_get_state_name(TrackerState state)
{
    return state_names[state];
}

char *tracker_describe_states(void)
{
    return machine_to_markdown(&machine);
}

void tracker_update(Tracker *tracker, const Tracker__Resource *record)
{
    TrackerResource *resource = tracker_find(tracker, record->id);

    if (resource != NULL)
        tracker_store(resource, record);
    else
        records_put_resource(tracker->db, record);
}
