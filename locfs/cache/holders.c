#include "locfs/cache/holders.h"
#include "common/error.h"
#include "locfs/cache/eviction.h"
#include "locfs/cache/inquiry.h"
#include "locfs/cache/prepare.h"
#include "locfs/content/contents.h"
#include "locfs/content/fetch.h"
#include "locfs/content/upkeep.h"

enum {
    MAX_TEXT_BYTES = 32 << 10
};

struct Holder {
    Holders *holders;
    char *id;
    Scope *scope;
    Caller *caller;
    GPtrArray *claims;
    HolderListener listener; /* NULL for nmd's */
    void *data;
    bool is_stale;
};

struct Holders {
    Worker *worker;
    Caller *public_caller;
    Channel *nmd;
    GHashTable *containers; /* id -> Holder */
    GPtrArray *stale;       /* Holders from before nmd last attached, until it has named them all again */
    unsigned count;
    bool is_synced; /* on this connection */
    bool are_known;
};

static bool has_open_application(Worker *worker)
{
    g_autoptr(GPtrArray) applications = scopes_list_applications(worker->scopes);

    for (unsigned i = 0; i < applications->len; i++) {
        if (!((Scope *)applications->pdata[i])->closed)
            return true;
    }
    return false;
}

Holders *holders_new(Worker *worker)
{
    Holders *holders = g_new0(Holders, 1);
    const Account *node = worker->settings.node_account;

    holders->worker = worker;
    holders->public_caller = caller_new(node->name, true, node, NULL);
    holders->containers =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)holder_release);
    holders->stale = g_ptr_array_new_with_free_func((GDestroyNotify)holder_release);
    holders->are_known = !has_open_application(worker);
    return holders;
}

bool holders_are_known(const Holders *holders)
{
    return holders->are_known;
}

Holder *holder_new(Holders *holders, const char *id, Scope *scope, const Account *requester,
                   HolderListener listener, void *data)
{
    Holder *holder = g_new(Holder, 1);

    *holder = (Holder){.holders = holders,
                       .id = g_strdup(id),
                       .scope = scope_ref(scope),
                       .caller = scope == NULL ? caller_ref(holders->public_caller)
                                               : caller_new(scope->user, false, requester, NULL),
                       .claims = g_ptr_array_new(),
                       .listener = listener,
                       .data = data};
    holders->count++;
    return holder;
}

static Content *get_content(const TrackerResource *resource)
{
    return resource == NULL || resource->data == NULL ? NULL : ((Usage *)resource->data)->content;
}

static void claim_free(Claim *claim)
{
    TrackerResource *resource = claim->hold.resource;
    bool is_shared = resource != NULL && resource->holds.length > 1;

    inquiry_abandon(claim);
    if (get_content(resource) != NULL)
        upkeep_catch_up(get_content(resource));
    tracker_release(&claim->hold);
    if (is_shared)
        prepare_update_caller(resource);
    protobuf_c_message_free_unpacked(&claim->spec->base, NULL);
    g_clear_pointer(&claim->scope, scope_unref);
    g_clear_pointer(&claim->files, g_ptr_array_unref);
    g_free(claim->warning);
    g_free(claim);
}

void holder_release(Holder *holder)
{
    for (unsigned i = 0; i < holder->claims->len; i++)
        claim_free(holder->claims->pdata[i]);
    holder->holders->count--;
    g_ptr_array_unref(holder->claims);
    g_clear_pointer(&holder->scope, scope_unref);
    caller_unref(holder->caller);
    g_free(holder->id);
    g_free(holder);
}

const char *holder_get_id(const Holder *holder)
{
    return holder->id;
}

unsigned holders_get_count(const Holders *holders)
{
    return holders->count;
}

Caller *claim_get_caller(const Claim *claim)
{
    return claim->scope == NULL ? claim->holder->holders->public_caller : claim->holder->caller;
}

static void tell_nmd(Holders *holders, const Locfs__Message *event)
{
    if (holders->nmd != NULL)
        channel_send(holders->nmd, &event->base);
}

static void tell(const Holder *holder, const Locfs__Message *event)
{
    if (holder->listener != NULL)
        holder->listener(holder->data, event);
    else if (!holder->is_stale)
        tell_nmd(holder->holders, event);
}

void claim_report_localized(Claim *claim)
{
    const TrackerResource *resource = claim->hold.resource;
    g_autofree char *below = scopes_get_path(claim->holder->holders->worker->scopes, resource->record);
    g_autofree char *path = g_build_filename(resource->record->disk, below, NULL);
    Locfs__Message event = LOCFS__MESSAGE__INIT;
    Locfs__Localized localized = LOCFS__LOCALIZED__INIT;

    localized.holder = claim->holder->id;
    localized.index = claim->index;
    localized.id = resource->id;
    localized.path = path;
    localized.source_bytes = get_content(resource) == NULL ? 0 : get_content(resource)->source_bytes;
    localized.cached = claim->was_cached;
    localized.warning = claim->warning;
    event.event_case = LOCFS__MESSAGE__EVENT_LOCALIZED;
    event.localized = &localized;
    tell(claim->holder, &event);
}

void claim_report_failure(Claim *claim, const char *cause)
{
    g_autofree char *url = url_without_secrets(claim->spec->url);
    g_autofree char *text = g_strdup_printf("cannot localize %.*s: %s", MAX_TEXT_BYTES, url, cause);
    Locfs__Message event = LOCFS__MESSAGE__INIT;
    Locfs__Failed failed = LOCFS__FAILED__INIT;

    g_message("%s: %s", claim->holder->id, text);
    failed.holder = claim->holder->id;
    failed.index = claim->index;
    failed.cause = text;
    event.event_case = LOCFS__MESSAGE__EVENT_FAILED;
    event.failed = &failed;
    tell(claim->holder, &event);
}

static void report_broken(Holders *holders, uint64_t id, char **names, size_t n_names, const char *cause)
{
    Locfs__Message event = LOCFS__MESSAGE__INIT;
    Locfs__Broken broken = LOCFS__BROKEN__INIT;

    broken.id = id;
    broken.holders = names;
    broken.n_holders = n_names;
    broken.cause = (char *)cause;
    event.event_case = LOCFS__MESSAGE__EVENT_BROKEN;
    event.broken = &broken;
    tell_nmd(holders, &event);
}

static void resume(Claim *claim)
{
    Holders *holders = claim->holder->holders;
    Worker *worker = holders->worker;
    bool found = tracker_resume(worker->tracker, claim->spec->held_id, &claim->hold);
    const Tracker__Resource *record = found ? claim->hold.resource->record : NULL;
    const Disk *disk = record == NULL ? NULL : disks_find(worker->disks, record->disk);
    g_autofree char *url = url_without_secrets(claim->spec->url);
    g_autofree char *lost = g_strdup_printf("lost %s: %s", url,
                                            disk == NULL ? "it is no longer in the cache"
                                                         : "locfs was restarted and its mount replaced");

    if (disk == NULL || record->breakage != NULL || disk->session == NULL ||
        grant_mount_was_lost(worker->grant, disk->number)) {
        report_broken(holders, claim->spec->held_id, &claim->holder->id, 1,
                      record != NULL && record->breakage != NULL ? record->breakage : lost);
        return;
    }
    prepare_resume(worker, claim);
    claim->was_cached = true;
    claim_report_localized(claim);
}

static void add_claim(Holder *holder, const Locfs__Spec *spec, uint32_t index)
{
    Worker *worker = holder->holders->worker;
    Claim *claim = g_new0(Claim, 1);
    Scope *scope = holder->scope;
    bool has_application = scope != NULL && scope->application != NULL;

    claim->holder = holder;
    claim->index = index;
    claim->spec = proto_copy(&spec->base);
    if (!spec->has_policy)
        claim->spec->policy = worker->settings.policy;
    if (spec->visibility != LOCFS__VISIBILITY__PUBLIC)
        claim->scope = scope_ref(
            spec->visibility == LOCFS__VISIBILITY__PRIVATE && has_application ? scope->parent : scope);
    g_ptr_array_add(holder->claims, claim);
    if (spec->visibility < LOCFS__VISIBILITY__PUBLIC || spec->visibility > LOCFS__VISIBILITY__APPLICATION ||
        spec->type < LOCFS__TYPE__ARCHIVE || spec->type > LOCFS__TYPE__PATTERN)
        claim_report_failure(claim, "its visibility or type is unknown");
    else if (strlen(spec->url) > MAX_TEXT_BYTES ||
             (spec->pattern != NULL && strlen(spec->pattern) > MAX_TEXT_BYTES))
        claim_report_failure(claim, "its URL or pattern is over the limit of 32 KiB");
    else if (spec->visibility == LOCFS__VISIBILITY__APPLICATION && !has_application)
        claim_report_failure(claim, "an APPLICATION resource needs a running application");
    else if (spec->has_held_id && holder->listener == NULL)
        resume(claim);
    else
        inquiry_start(worker, claim);
}

static void set_credentials(Holder *holder, ProtobufCBinaryData credentials)
{
    g_autoptr(Caller) old = holder->caller;
    g_autoptr(GBytes) bytes = g_bytes_new(credentials.data, credentials.len);

    holder->caller = caller_new(old->user, old->is_node, old->account, bytes);
    for (unsigned i = 0; i < holder->claims->len; i++) {
        const Claim *claim = holder->claims->pdata[i];

        if (get_content(claim->hold.resource) != NULL)
            content_set_caller(get_content(claim->hold.resource), claim_get_caller(claim));
    }
}

void holder_acquire(Holder *holder, const Locfs__Acquire *request)
{
    if (request->has_credentials)
        set_credentials(holder, request->credentials);
    for (uint32_t i = 0; i < request->n_specs; i++)
        add_claim(holder, request->specs[i], request->first_index + i);
}

bool holders_acquire(Holders *holders, const Locfs__Acquire *request, GError **error)
{
    Scope *application = scopes_find_application(holders->worker->scopes, request->application);
    Holder *holder = g_hash_table_lookup(holders->containers, request->holder);

    if (application == NULL || application->closed)
        return error_set(error, NODE_ERROR_NOT_FOUND, "%s is not open", request->application);
    if (holder == NULL) {
        g_autoptr(Account) requester = request->requester != NULL ? account_from_message(request->requester)
                                                                  : account_ref(application->owner);

        holder = holder_new(holders, request->holder, application, requester, NULL, NULL);
        g_hash_table_insert(holders->containers, holder->id, holder);
    }
    holder_acquire(holder, request);
    return true;
}

void holders_release(Holders *holders, const char *id)
{
    g_hash_table_remove(holders->containers, id);
}

static gboolean belongs_to(void *, void *holder, void *application)
{
    return ((Holder *)holder)->scope == application;
}

void holders_release_application(Holders *holders, const Scope *application)
{
    g_hash_table_foreach_remove(holders->containers, belongs_to, (void *)application);
    for (unsigned i = holders->stale->len; i > 0; i--) {
        if (belongs_to(NULL, holders->stale->pdata[i - 1], (void *)application))
            g_ptr_array_remove_index_fast(holders->stale, i - 1);
    }
}

static void replace_credentials(void *, void *holder, void *data)
{
    const Locfs__SetCredentials *request = data;

    if (g_str_equal(((Holder *)holder)->scope->application, request->application))
        set_credentials(holder, request->credentials);
}

void holders_set_credentials(Holders *holders, const Locfs__SetCredentials *request)
{
    g_hash_table_foreach(holders->containers, replace_credentials, (void *)request);
}

static gboolean make_stale(void *, void *holder, void *stale)
{
    ((Holder *)holder)->is_stale = true;
    g_ptr_array_add(stale, holder);
    return true;
}

void holders_attach(Holders *holders, Channel *nmd)
{
    g_autoptr(GPtrArray) applications = scopes_list_applications(holders->worker->scopes);

    holders->nmd = nmd;
    holders->is_synced = false;
    if (nmd == NULL)
        return;
    g_hash_table_foreach_steal(holders->containers, make_stale, holders->stale);
    for (unsigned i = 0; i < applications->len; i++)
        ((Scope *)applications->pdata[i])->confirmed = false;
}

Channel *holders_get_nmd(const Holders *holders)
{
    return holders->nmd;
}

void holders_sync(Holders *holders)
{
    Worker *worker = holders->worker;
    g_autoptr(GPtrArray) applications = scopes_list_applications(worker->scopes);
    g_autoptr(GPtrArray) loaded = contents_list(worker->contents);

    holders->is_synced = holders->are_known = true;
    g_ptr_array_set_size(holders->stale, 0);
    for (unsigned i = 0; i < applications->len; i++) {
        if (!((Scope *)applications->pdata[i])->confirmed)
            scope_close(applications->pdata[i], NULL, NULL);
    }
    for (unsigned i = 0; i < loaded->len; i++)
        fetch_retry(loaded->pdata[i]);
    eviction_clean(worker);
}

void holders_flush(Holders *holders)
{
    if (holders->nmd != NULL)
        channel_flush(holders->nmd);
}

void holders_report_disks(Holders *holders)
{
    Locfs__Message event = LOCFS__MESSAGE__INIT;
    Locfs__Disks disks = LOCFS__DISKS__INIT;

    disks_describe(holders->worker->disks, &disks.disks, &disks.n_disks);
    event.event_case = LOCFS__MESSAGE__EVENT_DISKS;
    event.disks = &disks;
    tell_nmd(holders, &event);
    g_free(disks.disks);
}

/* The borrowed ids of the containers that have the resource. */
static GPtrArray *list_containers(const TrackerResource *resource)
{
    GPtrArray *ids = g_ptr_array_new();
    const Holder *previous = NULL;

    for (const GList *link = resource->holds.head; link != NULL; link = link->next) {
        const Claim *claim = claim_of_link(link);

        if (!claim->hold.waiting && claim->holder->listener == NULL && !claim->holder->is_stale &&
            claim->holder != previous)
            g_ptr_array_add(ids, claim->holder->id);
        previous = claim->holder;
    }
    return ids;
}

void holders_on_wait(Content *content, int64_t blocked_us)
{
    const TrackerResource *resource = tracker_find(content->worker->tracker, content->id);
    g_autoptr(GPtrArray) containers = resource == NULL ? NULL : list_containers(resource);
    Locfs__Message event = LOCFS__MESSAGE__INIT;
    Locfs__Waited waited = LOCFS__WAITED__INIT;

    if (containers == NULL || containers->len == 0)
        return;
    waited.id = content->id;
    waited.holders = (char **)containers->pdata;
    waited.n_holders = containers->len;
    waited.blocked_us = (uint64_t)blocked_us;
    event.event_case = LOCFS__MESSAGE__EVENT_WAITED;
    event.waited = &waited;
    tell_nmd(content->worker->holders, &event);
}

void holders_condemn(Holders *holders, const Tracker__Resource *record, const char *cause)
{
    g_autofree char *url = url_without_secrets(record->key->url);
    g_autofree char *text = g_strdup_printf("cannot read %s: %s", url, cause);
    Tracker__Resource broken = *record;

    broken.breakage = text;
    tracker_update(holders->worker->tracker, &broken);
}

static void break_resource(Holders *holders, TrackerResource *resource, const char *cause)
{
    g_autoptr(GPtrArray) containers = list_containers(resource);

    holders_condemn(holders, resource->record, cause);
    ((Usage *)resource->data)->awaits_kill = containers->len > 0;
    if (containers->len > 0)
        report_broken(holders, resource->id, (char **)containers->pdata, containers->len,
                      resource->record->breakage);
}

void holders_on_breakage(Content *content, const GError *cause)
{
    Worker *worker = content->worker;
    g_autoptr(GArray) ids = tracker_list_held(worker->tracker);
    g_autofree char *url = url_without_secrets(content->layout->url);
    bool can_kill = worker->holders->is_synced || !has_open_application(worker);

    if (!cancel_check(content->cancel, NULL))
        return;
    g_warning("resource %" G_GUINT64_FORMAT ": cannot read %s: %s%s", content->id, url, cause->message,
              can_kill ? "" : "; its readers wait for nmd");
    if (error_is(cause, NODE_ERROR_DISK))
        disk_suspect(content->disk);
    records_withdraw_offers(worker->db, content->id);
    if (!can_kill)
        return;
    for (unsigned i = 0; i < ids->len; i++) {
        TrackerResource *resource = tracker_find(worker->tracker, g_array_index(ids, uint64_t, i));

        if (get_content(resource) == content) {
            break_resource(worker->holders, resource, cause->message);
            tracker_fail(resource, cause->message);
        }
    }
    g_autoptr(Tracker__Resource) own = db_get(db_get_batch(worker->db), DB_RESOURCES, db_key(content->id));

    if (own != NULL && !own->retired)
        tracker_retire(worker->tracker, own->key);
    holders_fail_reads_if_killed(worker->holders, content);
}

void holders_fail_reads_if_killed(Holders *holders, Content *content)
{
    Tracker *tracker = holders->worker->tracker;
    g_autoptr(GArray) ids = tracker_list_held(tracker);

    for (unsigned i = 0; i < ids->len; i++) {
        const TrackerResource *resource = tracker_find(tracker, g_array_index(ids, uint64_t, i));

        if (get_content(resource) == content && ((Usage *)resource->data)->awaits_kill)
            return;
    }
    fetch_give_up(content);
}

void holders_note_killed(Holders *holders, uint64_t id)
{
    TrackerResource *resource = tracker_find(holders->worker->tracker, id);
    Usage *usage = resource == NULL ? NULL : resource->data;

    if (usage != NULL && usage->awaits_kill) {
        usage->awaits_kill = false;
        holders_fail_reads_if_killed(holders, usage->content);
    }
}
