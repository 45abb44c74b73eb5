/* Checks resources one after another, and fetches each damaged one again under a new id. */
#include "common/error.h"
#include "locfs/content/checksum.h"
#include "locfs/content/contents.h"
#include "locfs/control/manage.h"
#include "locfs/control/report.h"

#define HOLDER_ID "nmctl verify"

typedef struct {
    Peer *peer;
    Report *report;
    Locfs__Verify *request;
    GArray *ids;
    unsigned next;

    /* The resource in hand. */
    Tracker__Resource *record;
    Content *content;
    GError *damage;
    Holder *repairer;
} Verification;

static gboolean verify_next(void *data);

static void check(void *data)
{
    Verification *verification = data;

    checksum_verify(verification->content, &verification->damage);
}

static void on_repaired(void *data, const Locfs__Message *event)
{
    Verification *verification = data;
    Worker *worker = verification->peer->worker;
    const char *damage = verification->damage->message;

    if (event->event_case == LOCFS__MESSAGE__EVENT_FAILED) {
        report_refuse(verification->report, verification->record->id, "%s; dropped: %s", damage,
                      event->failed->cause);
    } else {
        Tracker__Resource repaired = *tracker_find(worker->tracker, event->localized->id)->record;

        report_refuse(verification->report, verification->record->id,
                      "%s; fetched again as %" G_GUINT64_FORMAT, damage, repaired.id);
        repaired.pinned = verification->record->pinned;
        tracker_update(worker->tracker, &repaired);
    }
    g_idle_add(verify_next, verification);
}

static void repair(Verification *verification)
{
    Worker *worker = verification->peer->worker;
    const Tracker__Key *key = verification->record->key;
    Scope *scope = scopes_find(worker->scopes, key->scope_id);
    g_autoptr(Account) requester = account_from_message(verification->content->layout->requester);
    Locfs__Acquire acquire = LOCFS__ACQUIRE__INIT;
    Locfs__Spec spec = LOCFS__SPEC__INIT, *specs = &spec;

    /* Its holders may have read the damage. */
    holders_on_breakage(verification->content, verification->damage);
    tracker_retire(worker->tracker, key);
    spec.url = key->url;
    spec.has_timestamp_ms = spec.has_policy = true;
    spec.timestamp_ms = key->timestamp_ms;
    spec.type = key->type;
    spec.pattern = key->pattern;
    spec.visibility = verification->record->visibility;
    spec.policy = LOCFS__POLICY__EAGER;
    acquire.specs = &specs;
    acquire.n_specs = 1;
    verification->repairer =
        holder_new(worker->holders, HOLDER_ID, scope, requester, on_repaired, verification);
    holder_acquire(verification->repairer, &acquire);
}

static void on_checked(void *data)
{
    Verification *verification = data;
    g_autoptr(Arena) arena = arena_new();
    Subject subject;

    /* It may have been evicted meanwhile. */
    if (subject_find(&subject, verification->peer, verification->record->id, arena)) {
        report_add(verification->report, &subject);
        if (verification->damage != NULL) {
            holders_condemn(verification->peer->worker->holders, subject.record,
                            verification->damage->message);
            repair(verification);
            return;
        }
    }
    verify_next(verification);
}

static bool start_check(Verification *verification, uint64_t id)
{
    const Locfs__Filter *filter = verification->request->filter;
    g_autoptr(Arena) arena = arena_new();
    Subject subject;

    if (!subject_find(&subject, verification->peer, id, arena) ||
        !peer_may_change(verification->peer, subject.scope)) {
        if (filter != NULL && filter->n_ids > 0)
            report_refuse(verification->report, id, "there is no such resource of yours");
        return false;
    }
    if (subject.record == NULL || subject.record->retired || !subject_matches(&subject, filter))
        return false;
    verification->content = contents_get(verification->peer->worker->contents, subject.record->content_id);
    if (verification->content == NULL || !disk_is_readable(verification->content->disk)) {
        report_refuse(verification->report, id, "cannot be checked, because %s is not usable",
                      subject.record->disk);
        g_clear_pointer(&verification->content, content_unref);
        return false;
    }
    verification->record = proto_copy(&subject.record->base);
    disk_submit(verification->content->disk, PRIORITY_BACKGROUND, check, on_checked, verification);
    return true;
}

static gboolean verify_next(void *data)
{
    Verification *verification = data;

    g_clear_pointer(&verification->record, proto_free_Tracker__Resource);
    g_clear_pointer(&verification->content, content_unref);
    g_clear_pointer(&verification->repairer, holder_release);
    g_clear_error(&verification->damage);
    while (verification->next < verification->ids->len && verification->peer->channel != NULL) {
        if (start_check(verification, g_array_index(verification->ids, uint64_t, verification->next++)))
            return G_SOURCE_REMOVE;
    }
    report_finish(verification->report);
    protobuf_c_message_free_unpacked(&verification->request->base, NULL);
    g_array_unref(verification->ids);
    g_free(verification);
    return G_SOURCE_REMOVE;
}

void manage_verify(Call *call, const Locfs__Request *request)
{
    Verification *verification = g_new(Verification, 1);

    *verification = (Verification){call->peer, report_new(call), proto_copy(&request->verify->base),
                                   subject_list_ids(call->peer->worker, request->verify->filter)};
    verify_next(verification);
}
