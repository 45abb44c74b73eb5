#include "locfs/control/manage.h"
#include "common/error.h"
#include "locfs/cache/eviction.h"
#include "locfs/cache/janitor.h"
#include "locfs/control/report.h"

typedef struct {
    Call *call;
    Locfs__Acquire *request;
    Account *requester, *owner;
    GError *error;
} Fetch;

static const char *get_user(const Fetch *fetch)
{
    return fetch->request->user != NULL ? fetch->request->user : fetch->requester->name;
}

static bool is_all_public(const Locfs__Acquire *request)
{
    for (size_t i = 0; i < request->n_specs; i++) {
        if (request->specs[i]->visibility != LOCFS__VISIBILITY__PUBLIC)
            return false;
    }
    return true;
}

static void look_up_accounts(void *data)
{
    Fetch *fetch = data;
    const Peer *peer = fetch->call->peer;

    fetch->requester = account_from_uid(peer->credentials.uid, peer->credentials.gid);
    if (peer->account != NULL && !g_str_equal(get_user(fetch), fetch->requester->name))
        error_format(&fetch->error, NODE_ERROR_DENIED, "only an administrator may fetch for another user");
    else if (!is_all_public(fetch->request))
        fetch->owner = account_of_submitter(peer->worker->conf, get_user(fetch), &fetch->error);
}

static void on_accounts_found(void *data)
{
    g_autofree Fetch *fetch = data;
    Peer *peer = peer_ref(fetch->call->peer);
    Scope *scope = fetch->owner == NULL
                       ? NULL
                       : scopes_get_user(peer->worker->scopes, get_user(fetch), fetch->owner, &fetch->error);

    if (fetch->error == NULL && g_hash_table_contains(peer->holders, fetch->request->holder))
        error_format(&fetch->error, NODE_ERROR_IN_USE, "the holder %s exists", fetch->request->holder);
    call_finish(fetch->call, fetch->error);
    if (fetch->error == NULL && peer->channel != NULL) {
        Holder *holder = holder_new(peer->worker->holders, fetch->request->holder, scope, fetch->requester,
                                    peer_send, peer);

        g_hash_table_insert(peer->holders, (char *)holder_get_id(holder), holder);
        holder_acquire(holder, fetch->request);
    }
    peer_unref(peer);
    protobuf_c_message_free_unpacked(&fetch->request->base, NULL);
    account_unref(fetch->requester);
    g_clear_pointer(&fetch->owner, account_unref);
    g_clear_error(&fetch->error);
}

void manage_fetch(Call *call, const Locfs__Request *request)
{
    Fetch *fetch = g_new(Fetch, 1);

    *fetch = (Fetch){call, proto_copy(&request->acquire->base)};
    pool_submit(call->peer->worker->pool, "accounts", 4, PRIORITY_BLOCKED, look_up_accounts,
                on_accounts_found, fetch);
}

/* Finds a resource that was named by its id, or refuses it. */
static bool find_to_change(Report *report, const Peer *peer, uint64_t id, Subject *subject, Arena *arena)
{
    if (!subject_find(subject, peer, id, arena))
        report_refuse(report, id, "there is no such resource");
    else if (!peer_may_change(peer, subject->scope))
        report_refuse(report, id, "only an administrator may change a PUBLIC resource");
    else
        return true;
    return false;
}

typedef struct {
    const Peer *peer;
    const Locfs__Filter *filter;
    GHashTable *named; /* of &id, if the filter names any */
} Choice;

static bool is_chosen(const Tracker__Resource *record, const void *data)
{
    const Choice *choice = data;
    Subject subject = {.id = record->id,
                       .record = (Tracker__Resource *)record,
                       .key = record->key,
                       .scope = scopes_find(choice->peer->worker->scopes, record->key->scope_id)};

    return (g_hash_table_size(choice->named) == 0 || g_hash_table_contains(choice->named, &record->id)) &&
           peer_may_change(choice->peer, subject.scope) && subject_matches(&subject, choice->filter);
}

static void refuse_if_needed(Report *report, const Peer *peer, uint64_t id)
{
    g_autoptr(Arena) arena = arena_new();
    Subject subject;

    if (!find_to_change(report, peer, id, &subject, arena))
        return;
    const GQueue *holds = subject.held == NULL ? NULL : &subject.held->holds;

    if (holds != NULL)
        report_refuse(
            report, id, "in use by %s%s", holder_get_id(claim_of_link(holds->head)->holder),
            claim_of_link(holds->head)->holder == claim_of_link(holds->tail)->holder ? "" : " and others");
    else if (subject.record->pinned && !subject.record->retired)
        report_refuse(report, id, "pinned (unpin it first)");
}

void manage_evict(Call *call, const Locfs__Request *request)
{
    const Locfs__Evict *evict = request->evict;
    Worker *worker = call->peer->worker;
    g_autoptr(GHashTable) named = g_hash_table_new(g_int64_hash, g_int64_equal);
    Choice choice = {call->peer, evict->filter, named};
    g_autoptr(GError) error = NULL;

    if (!holders_are_known(worker->holders)) {
        error_format(&error, NODE_ERROR_IN_USE,
                     "containers may be running, and only nmd knows what they hold (start nmd)");
        call_finish(call, error);
        return;
    }
    Report *report = report_new(call);

    for (size_t i = 0; evict->filter != NULL && i < evict->filter->n_ids; i++) {
        if (g_hash_table_add(named, &evict->filter->ids[i]))
            refuse_if_needed(report, call->peer, evict->filter->ids[i]);
    }
    g_autoptr(GPtrArray) chosen = eviction_choose(
        worker, is_chosen, &choice,
        evict->has_target_bytes ? eviction_get_excess(worker, evict->target_bytes) : UINT64_MAX, NULL);

    for (unsigned i = 0; i < chosen->len; i++) {
        Tracker__Resource *record = chosen->pdata[i];

        report_add(report, &(Subject){record->id, NULL, record, record->key,
                                      scopes_find(worker->scopes, record->key->scope_id)});
    }
    if (evict->dry_run) {
        report_finish(report);
        return;
    }
    eviction_remove_all(worker, chosen);
    janitor_await(worker->janitor, report_finish, report);
}

void manage_pin(Call *call, const Locfs__Request *request)
{
    Worker *worker = call->peer->worker;
    Report *report = report_new(call);

    for (size_t i = 0; i < request->pin->n_ids; i++) {
        g_autoptr(Arena) arena = arena_new();
        Subject subject;
        uint64_t id = request->pin->ids[i];

        if (!find_to_change(report, call->peer, id, &subject, arena))
            continue;
        if (subject.record == NULL) {
            report_refuse(report, id, "it is still downloading");
            continue;
        }
        subject.record->pinned = request->pin->pinned;
        tracker_update(worker->tracker, subject.record);
        report_add(report, &subject);
    }
    db_commit_soon(worker->db, report_finish, report);
}
