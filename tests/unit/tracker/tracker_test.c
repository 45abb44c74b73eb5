#include "tests/unit/unit.h"
#include "tracker/tracker.h"

enum {
    CONTENT_BYTES = 1000
};

typedef struct {
    Scratch scratch;
    Db *db;
    Tracker *tracker;
    GString *events;
} Rig;

static void on_prepare(TrackerResource *resource, void *rig)
{
    g_string_append_printf(((Rig *)rig)->events, "%s %d;", resource->record == NULL ? "fetch" : "check",
                           (int)resource->id);
}

static void on_localized(TrackerHold *hold, void *rig)
{
    g_string_append_printf(((Rig *)rig)->events, "localized %d;", (int)hold->resource->id);
}

static void on_failed(TrackerHold *, const char *cause, void *rig)
{
    g_string_append_printf(((Rig *)rig)->events, "failed %s;", cause);
}

static void on_unheld(TrackerResource *resource, void *rig)
{
    g_string_append_printf(((Rig *)rig)->events, "unheld %d;", (int)resource->id);
}

static void on_fatal(const char *cause)
{
    g_error("%s", cause);
}

static void open_rig(Rig *rig)
{
    static const TrackerHooks hooks = {on_prepare, on_localized, on_failed, on_unheld};
    g_autofree char *damage = NULL;

    rig->db = db_open(rig->scratch.fd, on_fatal, &damage, NULL);
    rig->tracker = tracker_new(rig->db, &hooks, rig);
}

static void close_rig(Rig *rig)
{
    tracker_free(rig->tracker);
    db_close(rig->db);
}

static int set_up(void **state)
{
    Rig *rig = *state = g_new(Rig, 1);

    *rig = (Rig){.scratch = scratch_new(), .events = g_string_new(NULL)};
    open_rig(rig);
    return 0;
}

static int tear_down(void **state)
{
    g_autofree Rig *rig = *state;

    close_rig(rig);
    scratch_clear(&rig->scratch);
    g_string_free(rig->events, true);
    return 0;
}

static void expect_events(Rig *rig, const char *events)
{
    assert_string_equal(rig->events->str, events);
    g_string_truncate(rig->events, 0);
}

static void request(Rig *rig, uint64_t scope_id, int64_t timestamp_ms, TrackerHold *hold)
{
    Tracker__Key key = TRACKER__KEY__INIT;

    key.scope_id = scope_id;
    key.url = "hdfs://nn/a";
    key.timestamp_ms = timestamp_ms;
    key.type = LOCFS__TYPE__FILE;
    *hold = (TrackerHold){.resource = NULL};
    tracker_request(rig->tracker, &key, hold);
}

static void put_content(Rig *rig, uint64_t id, uint64_t lender_id)
{
    Tracker__Content content = TRACKER__CONTENT__INIT;

    content.id = id;
    content.disk = content.boot_id = "";
    content.stored_bytes = CONTENT_BYTES;
    content.lender_ids = &lender_id;
    content.n_lender_ids = lender_id != 0;
    records_put_content(rig->db, &content);
}

static void finish_download(Rig *rig, TrackerResource *resource, uint64_t content_id)
{
    Tracker__Resource record = TRACKER__RESOURCE__INIT;

    if (content_id == resource->id)
        put_content(rig, content_id, 0);
    record.id = resource->id;
    record.key = resource->key;
    record.visibility = LOCFS__VISIBILITY__PUBLIC;
    record.name = record.disk = "";
    record.content_id = content_id;
    tracker_store(resource, &record);
    tracker_localized(resource);
}

/* Leaves an unheld resource, with a content of its own if content_id is 0. */
static void cache(Rig *rig, int64_t timestamp_ms, uint64_t content_id)
{
    TrackerHold hold;

    request(rig, PUBLIC_SCOPE_ID, timestamp_ms, &hold);
    finish_download(rig, hold.resource, content_id == 0 ? hold.resource->id : content_id);
    tracker_release(&hold);
    g_string_truncate(rig->events, 0);
}

static void one_fetch_serves_all_waiters(void **state)
{
    TrackerHold first, second;

    request(*state, PUBLIC_SCOPE_ID, 1, &first);
    request(*state, PUBLIC_SCOPE_ID, 1, &second);
    finish_download(*state, first.resource, 10);
    tracker_release(&first);
    expect_events(*state, "fetch 10;localized 10;localized 10;");

    tracker_release(&second);
    expect_events(*state, "unheld 10;");
}

static void scope_and_timestamp_are_part_of_the_key(void **state)
{
    TrackerHold holds[3];

    request(*state, PUBLIC_SCOPE_ID, 1, &holds[0]);
    request(*state, 1, 1, &holds[1]);
    request(*state, PUBLIC_SCOPE_ID, 2, &holds[2]);

    expect_events(*state, "fetch 10;fetch 11;fetch 12;");
    for (size_t i = 0; i < G_N_ELEMENTS(holds); i++)
        tracker_release(&holds[i]);
}

static void failure_fails_every_waiter_and_is_forgotten(void **state)
{
    TrackerHold first, second;

    request(*state, PUBLIC_SCOPE_ID, 1, &first);
    request(*state, PUBLIC_SCOPE_ID, 1, &second);
    tracker_fail(first.resource, "404");
    request(*state, PUBLIC_SCOPE_ID, 1, &first);

    expect_events(*state, "fetch 10;failed 404;failed 404;unheld 10;fetch 11;");
    assert_null(second.resource);
    tracker_release(&first);
}

static void cached_resource_is_checked_and_not_fetched_after_a_restart(void **state)
{
    TrackerHold hold;

    cache(*state, 1, 0);
    close_rig(*state);
    open_rig(*state);

    request(*state, PUBLIC_SCOPE_ID, 1, &hold);

    expect_events(*state, "check 10;");
    tracker_release(&hold);
}

static void lost_bytes_are_fetched_again_while_a_holder_keeps_the_old(void **state)
{
    Rig *rig = *state;
    TrackerHold holder, waiter;

    cache(rig, 1, 0);
    assert_true(tracker_resume(rig->tracker, 10, &holder));
    request(rig, PUBLIC_SCOPE_ID, 1, &waiter);

    tracker_lose(waiter.resource);

    expect_events(rig, "check 10;fetch 11;");
    assert_true(holder.resource->record->retired);
    tracker_release(&holder);
    tracker_release(&waiter);
}

static void content_lasts_as_long_as_a_resource_or_borrower_needs_it(void **state)
{
    Rig *rig = *state;

    cache(rig, 1, 0);
    cache(rig, 2, 10);
    cache(rig, 3, 0);
    put_content(rig, 12, 10);

    records_remove_resource(rig->db, 10, "");
    records_remove_resource(rig->db, 11, "");
    assert_int_equal(db_get_meta(rig->db)->stored_bytes, 2 * CONTENT_BYTES);

    records_remove_resource(rig->db, 12, "");
    assert_int_equal(db_get_meta(rig->db)->stored_bytes, 0);
    for (DbTable table = DB_SCOPES; table < DB_TRASH; table++)
        assert_int_equal(db_count(db_get_batch(rig->db), table), 0);
    assert_int_equal(db_count(db_get_batch(rig->db), DB_TRASH), 3 + 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(one_fetch_serves_all_waiters, set_up, tear_down),
        cmocka_unit_test_setup_teardown(scope_and_timestamp_are_part_of_the_key, set_up, tear_down),
        cmocka_unit_test_setup_teardown(failure_fails_every_waiter_and_is_forgotten, set_up, tear_down),
        cmocka_unit_test_setup_teardown(cached_resource_is_checked_and_not_fetched_after_a_restart, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(lost_bytes_are_fetched_again_while_a_holder_keeps_the_old, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(content_lasts_as_long_as_a_resource_or_borrower_needs_it, set_up,
                                        tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
