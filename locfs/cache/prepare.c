#include "locfs/cache/prepare.h"
#include "common/error.h"
#include "locfs/cache/eviction.h"
#include "locfs/cache/holders.h"
#include "locfs/cache/inquiry.h"
#include "locfs/cache/janitor.h"
#include "locfs/content/contents.h"
#include "locfs/content/fetch.h"
#include "locfs/content/profile.h"
#include "locfs/content/upkeep.h"
#include "locfs/fs/skeleton.h"

enum {
    /* A guess at how far an archive expands, when it has run out of space. */
    EXPANSION_GUESS = 4,
    MIN_ROOM_BYTES = 1 << 20,
};

typedef struct Preparation {
    Worker *worker;
    TrackerResource *resource; /* NULL once abandoned */
    Download download;
    Scope *scope;
    Overlay *overlay;
    GPtrArray *tried_disks;
    uint64_t room_bytes; /* made on this disk so far */
    bool checks_disk, is_lost;
    GError *error;
} Preparation;

static Usage *get_usage(TrackerResource *resource)
{
    if (resource->data == NULL)
        resource->data = g_new0(Usage, 1);
    return resource->data;
}

static Claim *get_latest_claim(const TrackerResource *resource)
{
    return claim_of_link(resource->holds.tail);
}

/* The most demanding policy among the waiters. */
static Locfs__Policy get_policy(const TrackerResource *resource)
{
    Locfs__Policy policy = LOCFS__POLICY__ON_DEMAND;

    for (GList *link = resource->holds.tail; link != NULL && claim_of_link(link)->hold.waiting;
         link = link->prev) {
        if (policy != LOCFS__POLICY__EAGER && claim_of_link(link)->spec->policy != LOCFS__POLICY__ON_DEMAND)
            policy = claim_of_link(link)->spec->policy;
    }
    return policy;
}

static Preparation *preparation_new(Worker *worker, TrackerResource *resource)
{
    Preparation *preparation = g_new0(Preparation, 1);
    Claim *claim = get_latest_claim(resource);
    Download *download = &preparation->download;

    preparation->worker = worker;
    preparation->resource = resource;
    preparation->scope = scope_ref(claim->scope);
    preparation->tried_disks = g_ptr_array_new();
    download->id = resource->id;
    download->key = proto_copy(&resource->key->base);
    download->owner = account_ref(claim->scope == NULL ? worker->settings.node_account : claim->scope->owner);
    download->caller = caller_ref(claim_get_caller(claim));
    download->policy = get_policy(resource);
    download->cancel = cancel_new();
    download->files = g_steal_pointer(&claim->files);
    get_usage(resource)->preparation = preparation;
    return preparation;
}

static void preparation_free(void *data)
{
    Preparation *preparation = data;
    Download *download = &preparation->download;

    if (preparation->resource != NULL)
        get_usage(preparation->resource)->preparation = NULL;
    protobuf_c_message_free_unpacked(&download->key->base, NULL);
    g_free(download->name);
    account_unref(download->owner);
    caller_unref(download->caller);
    cancel_unref(download->cancel);
    g_clear_pointer(&download->files, g_ptr_array_unref);
    g_clear_pointer(&download->content, content_unref);
    g_clear_pointer(&preparation->scope, scope_unref);
    g_clear_pointer(&preparation->overlay, overlay_unref);
    g_ptr_array_unref(preparation->tried_disks);
    g_clear_error(&preparation->error);
    g_free(preparation);
}

static void abandon(Usage *usage)
{
    if (usage->preparation != NULL) {
        usage->preparation->resource = NULL;
        cancel_trigger(usage->preparation->download.cancel);
        usage->preparation = NULL;
    }
}

static void prepare(TrackerResource *resource, void *data);

static void succeed(Worker *worker, TrackerResource *resource, Locfs__Policy policy)
{
    Usage *usage = get_usage(resource);
    Locfs__Policy wanted = get_policy(resource);
    const GPtrArray *seen = get_latest_claim(resource)->files;
    Claim *first = claim_of_link(resource->holds.head);

    /* A waiter has seen a later version. Only once, since a source may have a new one for every request. */
    if (seen != NULL && !first->was_restarted && !download_is_version(seen, resource->record->version)) {
        first->was_restarted = true;
        tracker_lose(resource);
        return;
    }
    usage->ready = true;
    usage->checked_whole |= policy == LOCFS__POLICY__EAGER;
    upkeep_catch_up(usage->content);
    if (wanted == LOCFS__POLICY__EAGER && !usage->checked_whole) {
        prepare(resource, worker);
        return;
    }
    prepare_update_caller(resource);
    tracker_localized(resource);
    usage->is_new = false;
    if (wanted != LOCFS__POLICY__ON_DEMAND && !content_is_complete(usage->content)) {
        /* The launch goes first. */
        holders_flush(worker->holders);
        fetch_fill(usage->content);
    }
}

/* The holder whose token was refused may have ended meanwhile. */
static bool has_other_caller(const Preparation *preparation)
{
    return error_is(preparation->error, NODE_ERROR_DENIED) &&
           claim_get_caller(get_latest_claim(preparation->resource)) != preparation->download.caller;
}

static void conclude(void *data)
{
    Preparation *preparation = data;
    Worker *worker = preparation->worker;
    TrackerResource *resource = preparation->resource;
    Locfs__Policy policy = preparation->download.policy;
    bool is_lost = preparation->is_lost, retries = resource != NULL && has_other_caller(preparation);
    g_autoptr(GError) error = g_steal_pointer(&preparation->error);

    if (error_is(error, NODE_ERROR_DISK) && preparation->download.disk != NULL)
        disk_suspect(preparation->download.disk);
    preparation_free(preparation);
    if (resource == NULL)
        return;
    if (is_lost && resource->record != NULL && !error_is(error, NODE_ERROR_CHANGED))
        records_withdraw_offers(worker->db, resource->record->content_id);
    if (is_lost)
        tracker_lose(resource);
    else if (retries)
        prepare(resource, worker);
    else if (error != NULL)
        tracker_fail(resource, error->message);
    else
        succeed(worker, resource, policy);
}

static gboolean conclude_later(void *preparation)
{
    conclude(preparation);
    return G_SOURCE_REMOVE;
}

static void mount(void *data)
{
    Preparation *preparation = data;
    const Content *content = preparation->download.content;

    if (scope_mount(preparation->scope, content->disk, &preparation->error) && preparation->overlay != NULL)
        overlay_bring_up(preparation->overlay, index_get(content->index, INDEX_ROOT)->mtime_ns,
                         &preparation->error);
}

/* Gives a resource that has a record its content and overlay. False if its bytes cannot be had. */
static bool open_usage(Worker *worker, TrackerResource *resource)
{
    Usage *usage = get_usage(resource);

    if (usage->content == NULL)
        usage->content = contents_get(worker->contents, resource->record->content_id);
    if (usage->content != NULL && usage->overlay == NULL && resource->record->writable)
        usage->overlay = overlays_use(worker->overlays, resource->record, usage->content->disk);
    return usage->content != NULL;
}

static void take_overlay(Preparation *preparation)
{
    Overlay *overlay = get_usage(preparation->resource)->overlay;

    preparation->overlay = overlay == NULL ? NULL : overlay_ref(overlay);
}

static void on_recorded(void *data)
{
    Preparation *preparation = data;
    Disk *disk = preparation->download.content->disk;

    skeleton_invalidate_scope_listing(disk, preparation->download.key->scope_id);
    if (preparation->resource != NULL &&
        (preparation->overlay != NULL || !scope_is_mounted(preparation->scope, disk)))
        disk_submit(disk, PRIORITY_BLOCKED, mount, conclude, preparation);
    else
        conclude(preparation);
}

static void record(Preparation *preparation)
{
    Worker *worker = preparation->worker;
    Download *download = &preparation->download;
    Content *content = download->content;
    Tracker__Resource resource = TRACKER__RESOURCE__INIT;

    if (!download->is_shared)
        contents_add(worker->contents, content);
    if (!download->is_shared && download->has_fingerprint)
        records_offer(worker->db, download->fingerprint, content->id, 0);
    resource.id = download->id;
    resource.key = download->key;
    resource.visibility = get_latest_claim(preparation->resource)->spec->visibility;
    resource.name = download->name;
    resource.disk = (char *)content->disk->path;
    resource.content_id = content->id;
    resource.uid = download->owner->uid;
    resource.gid = download->owner->gid;
    resource.created_ms = resource.last_use_ms = g_get_real_time() / 1000;
    resource.writable =
        preparation->scope != NULL && index_get(content->index, INDEX_ROOT)->kind == INDEX_DIRECTORY;
    resource.unshared_bytes = download->is_shared ? content->layout->blob_bytes : content->stored_bytes;
    resource.version = (ProtobufCBinaryData){sizeof download->version, download->version};
    tracker_store(preparation->resource, &resource);
    get_usage(preparation->resource)->content = content_ref(content);
    get_usage(preparation->resource)->is_new = true;
    open_usage(worker, preparation->resource);
    take_overlay(preparation);
    eviction_clean_soon(worker);
    db_commit_soon(worker->db, on_recorded, preparation);
}

static void run_download(void *data)
{
    Preparation *preparation = data;

    download_run(&preparation->download, &preparation->error);
}

static void discard(void *data)
{
    download_discard(&((Preparation *)data)->download);
}

static void on_downloaded(void *data);

static void start_download(void *data)
{
    Preparation *preparation = data;
    Download *download = &preparation->download;

    g_clear_error(&preparation->error);
    download->filling = NULL;
    download->is_shared = false;
    g_clear_pointer(&download->content, content_unref);
    inquiry_submit(preparation->worker, download->key->url, run_download, on_downloaded, preparation);
}

static bool move_to_next_disk(Preparation *preparation)
{
    Disk *disk = disks_choose(preparation->worker->disks, preparation->tried_disks);

    if (disk == NULL)
        return false;
    g_ptr_array_add(preparation->tried_disks, disk);
    preparation->download.disk = disk;
    preparation->room_bytes = 0;
    return true;
}

static bool make_room(Preparation *preparation)
{
    const Download *download = &preparation->download;
    bool size_is_known = download->content != NULL && download->content->layout->n_parts > 0;
    uint64_t needed =
        size_is_known ? download->content->source_bytes : download->source_bytes * EXPANSION_GUESS;

    /* What can never fit must not empty the cache. */
    if (size_is_known && download->disk->total_bytes > 0 && needed > download->disk->total_bytes)
        return false;
    preparation->room_bytes = MAX(MAX(needed, MIN_ROOM_BYTES), 2 * preparation->room_bytes);
    return eviction_make_room(preparation->worker, download->disk, preparation->room_bytes, false);
}

/* An earlier upload may have been evicted or damaged while it was being found. */
static bool can_share(Worker *worker, const Download *download)
{
    g_autoptr(Tracker__Place) place =
        db_get(db_get_batch(worker->db), DB_DIGESTS, db_key_bytes(download->fingerprint, DB_DIGEST_SIZE));

    if (place == NULL || place->content_id != download->content->id)
        return false;
    if (!disk_is_readable(download->content->disk))
        records_withdraw_offers(worker->db, place->content_id);
    return disk_is_readable(download->content->disk);
}

static void on_downloaded(void *data)
{
    Preparation *preparation = data;
    Worker *worker = preparation->worker;
    Download *download = &preparation->download;
    bool no_space = error_is(preparation->error, NODE_ERROR_NO_SPACE);
    bool disk_failed = no_space || error_is(preparation->error, NODE_ERROR_DISK);

    if (disk_failed)
        disk_suspect(download->disk);
    if (preparation->resource == NULL)
        disk_submit(download->disk, PRIORITY_BACKGROUND, discard, preparation_free, preparation);
    else if (preparation->error == NULL && download->is_shared && !can_share(worker, download))
        db_commit_soon(worker->db, start_download, preparation);
    else if (preparation->error == NULL)
        record(preparation);
    else if (no_space && make_room(preparation))
        janitor_await(worker->janitor, start_download, preparation);
    else if (disk_failed && move_to_next_disk(preparation))
        start_download(preparation);
    else
        conclude(preparation);
}

static void prepare_new(Preparation *preparation)
{
    Download *download = &preparation->download;
    const Disk *first = disks_get(preparation->worker->disks, 0);

    preparation->worker->counters.misses++;
    download->name = url_get_name(download->key->url, &preparation->error);
    if (download->name != NULL && !move_to_next_disk(preparation))
        error_format(&preparation->error, NODE_ERROR_DISK, "no local dir is usable (%s: %s)", first->path,
                     first->problem);
    if (preparation->error == NULL)
        start_download(preparation);
    else
        g_idle_add_full(G_PRIORITY_DEFAULT, conclude_later, preparation, NULL);
}

static void check_cached(void *data)
{
    Preparation *preparation = data;

    preparation->is_lost = preparation->checks_disk && !content_is_intact(preparation->download.content);
    if (!preparation->is_lost &&
        download_resume(&preparation->download, &preparation->is_lost, &preparation->error))
        mount(preparation);
}

static bool is_good(Content *content)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);

    return content->health == CONTENT_GOOD && disk_is_readable(content->disk);
}

static void prepare_cached(Preparation *preparation)
{
    Download *download = &preparation->download;
    const Tracker__Resource *record = preparation->resource->record;
    const Usage *usage = get_usage(preparation->resource);

    if (!open_usage(preparation->worker, preparation->resource) || !is_good(usage->content) ||
        record->uid != download->owner->uid || record->version.len != sizeof download->version) {
        preparation->is_lost = true;
        g_idle_add_full(G_PRIORITY_DEFAULT, conclude_later, preparation, NULL);
        return;
    }
    download->content = content_ref(usage->content);
    download->disk = usage->content->disk;
    memcpy(download->version, record->version.data, sizeof download->version);
    preparation->checks_disk = !usage->ready;
    take_overlay(preparation);
    if (content_is_complete(usage->content))
        disk_submit(download->disk, PRIORITY_BLOCKED, check_cached, conclude, preparation);
    else
        inquiry_submit(preparation->worker, download->key->url, check_cached, conclude, preparation);
}

static void prepare(TrackerResource *resource, void *data)
{
    Worker *worker = data;
    Usage *usage = get_usage(resource);

    if (resource->record == NULL)
        prepare_new(preparation_new(worker, resource));
    else if (usage->ready && (usage->checked_whole || get_policy(resource) != LOCFS__POLICY__EAGER) &&
             is_good(usage->content) && content_is_complete(usage->content))
        tracker_localized(resource);
    else
        prepare_cached(preparation_new(worker, resource));
}

static void on_localized(TrackerHold *hold, void *data)
{
    Worker *worker = data;
    Claim *claim = (Claim *)hold;

    claim->was_cached = !get_usage(hold->resource)->is_new;
    worker->counters.hits += claim->was_cached;
    g_clear_pointer(&claim->files, g_ptr_array_unref);
    claim_report_localized(claim);
}

static void on_failed(TrackerHold *hold, const char *cause, void *)
{
    claim_report_failure((Claim *)hold, cause);
}

static void on_unheld(TrackerResource *resource, void *data)
{
    Worker *worker = data;
    g_autofree Usage *usage = get_usage(resource);

    abandon(usage);
    /* The next request would find a new record, which the kernel could not be shown yet. */
    if (usage->is_new)
        db_commit(worker->db);
    if (usage->overlay != NULL) {
        overlays_rest(worker->overlays, usage->overlay);
        overlay_unref(usage->overlay);
    }
    if (usage->content != NULL) {
        profile_finish(usage->content, true);
        if (usage->awaits_kill)
            holders_fail_reads_if_killed(worker->holders, usage->content);
        content_unref(usage->content);
    }
    if (resource->record != NULL && resource->record->retired && holders_are_known(worker->holders))
        eviction_remove(worker, resource->record);
}

const TrackerHooks prepare_hooks = {prepare, on_localized, on_failed, on_unheld};

void prepare_update_caller(TrackerResource *resource)
{
    Content *content = get_usage(resource)->content;

    if (content != NULL)
        content_set_caller(content, claim_get_caller(get_latest_claim(resource)));
}

void prepare_resume(Worker *worker, Claim *claim)
{
    TrackerResource *resource = claim->hold.resource;

    if (!open_usage(worker, resource))
        return;
    content_set_caller(get_usage(resource)->content, claim_get_caller(claim));
    if (claim->spec->policy != LOCFS__POLICY__ON_DEMAND)
        fetch_fill(get_usage(resource)->content);
}

const Download *prepare_get_download(const TrackerResource *resource)
{
    const Usage *usage = resource->data;

    return resource->record != NULL || usage == NULL || usage->preparation == NULL
               ? NULL
               : &usage->preparation->download;
}

/* Work on a disk that hangs never reports back, so its waiters start again elsewhere. */
static void leave_disk(Worker *worker, const Disk *disk)
{
    g_autoptr(GArray) ids = tracker_list_held(worker->tracker);

    for (unsigned i = 0; i < ids->len; i++) {
        TrackerResource *resource = tracker_find(worker->tracker, g_array_index(ids, uint64_t, i));
        Usage *usage = resource == NULL ? NULL : get_usage(resource);

        if (usage != NULL && usage->preparation != NULL && usage->preparation->download.disk == disk) {
            abandon(usage);
            tracker_lose(resource);
        }
    }
}

/* If the cache is what fills a disk, the cache gives way. */
static void relieve_disk(Worker *worker, const Disk *disk)
{
    const DiskLimits *limits = &worker->settings.disk_limits;
    uint64_t wanted = MAX((uint64_t)((double)disk->total_bytes * (100 - limits->recovered_percent) / 100),
                          (uint64_t)limits->recovered_free_mb << 20);

    if (wanted > disk->free_bytes && wanted - disk->free_bytes <= db_get_meta(worker->db)->stored_bytes)
        eviction_make_room(worker, disk, wanted - disk->free_bytes, true);
}

void prepare_on_disk_change(Disk *disk)
{
    Worker *worker = disk->worker;

    if (disk->full)
        relieve_disk(worker, disk);
    else if (disk->problem != NULL)
        leave_disk(worker, disk);
    janitor_await(worker->janitor, NULL, NULL);
    holders_report_disks(worker->holders);
}
