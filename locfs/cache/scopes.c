#include "locfs/cache/scopes.h"
#include "common/error.h"
#include "common/number.h"
#include "locfs/cache/eviction.h"
#include "locfs/cache/janitor.h"
#include "locfs/content/caller.h"
#include "locfs/fs/skeleton.h"

struct Scopes {
    Worker *worker;
    GHashTable *by_id; /* &id -> Scope, which it owns */
    GHashTable *users, *applications;
};

Scope *scope_ref(Scope *scope)
{
    return scope == NULL ? NULL : g_atomic_rc_box_acquire(scope);
}

static void scope_clear(void *data)
{
    Scope *scope = data;

    for (unsigned i = 0; i < disks_get_count(scope->worker->disks); i++)
        g_mutex_clear(&scope->disks[i].lock);
    g_free(scope->user);
    g_free(scope->application);
    account_unref(scope->owner);
    g_clear_pointer(&scope->parent, scope_unref);
}

void scope_unref(Scope *scope)
{
    g_atomic_rc_box_release_full(scope, scope_clear);
}

static Scope *add(Scopes *scopes, const Tracker__Scope *record)
{
    unsigned n_disks = disks_get_count(scopes->worker->disks);
    Scope *scope = g_atomic_rc_box_alloc0(sizeof *scope + n_disks * sizeof scope->disks[0]);

    scope->worker = scopes->worker;
    scope->id = record->id;
    scope->user = g_strdup(record->user);
    scope->application = g_strdup(record->application);
    scope->owner = account_from_message(record->owner);
    for (unsigned i = 0; i < n_disks; i++)
        g_mutex_init(&scope->disks[i].lock);
    if (scope->application == NULL) {
        g_hash_table_replace(scopes->users, scope->user, scope);
    } else {
        scope->parent = scope_ref(g_hash_table_lookup(scopes->users, scope->user));
        g_hash_table_replace(scopes->applications, scope->application, scope);
    }
    g_hash_table_replace(scopes->by_id, &scope->id, scope);
    return scope;
}

Scopes *scopes_new(Worker *worker)
{
    Scopes *scopes = g_new(Scopes, 1);
    DbView *batch = db_get_batch(worker->db);

    *scopes = (Scopes){worker,
                       g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, (GDestroyNotify)scope_unref),
                       g_hash_table_new(g_str_hash, g_str_equal), g_hash_table_new(g_str_hash, g_str_equal)};
    /* A user's id is lower than those of the user's applications. */
    for (DbKey key = db_key(PUBLIC_SCOPE_ID); db_next(batch, DB_SCOPES, &key);) {
        g_autoptr(Tracker__Scope) record = db_get(batch, DB_SCOPES, key);

        add(scopes, record);
    }
    return scopes;
}

static Scope *store(Scopes *scopes, const Scope *old, const char *user, const char *application,
                    const Account *owner)
{
    Tracker__Scope record = TRACKER__SCOPE__INIT;
    Locfs__Account account = account_to_message(owner);

    record.id = old != NULL ? old->id : db_get_meta(scopes->worker->db)->next_scope_id++;
    record.user = (char *)user;
    record.application = (char *)application;
    record.owner = &account;
    records_put_scope(scopes->worker->db, &record);
    return add(scopes, &record);
}

static bool check_name(const char *kind, const char *name, GError **error)
{
    return (account_name_is_safe(name) && strlen(name) <= NAME_MAX) ||
           error_set(error, NODE_ERROR_INVALID, "\"%s\" cannot be the name of %s", name, kind);
}

Scope *scopes_get_user(Scopes *scopes, const char *user, const Account *owner, GError **error)
{
    Scope *scope = g_hash_table_lookup(scopes->users, user);

    if (scope != NULL && scope->owner->uid == owner->uid && scope->owner->gid == owner->gid)
        return scope;
    return check_name("a user", user, error) ? store(scopes, scope, user, NULL, owner) : NULL;
}

Scope *scopes_get_application(Scopes *scopes, const char *id, const char *user, const Account *owner,
                              GError **error)
{
    Scope *scope = scopes_find_application(scopes, id);

    if (scope != NULL && (scope->closed || !g_str_equal(scope->user, user))) {
        error_format(error, NODE_ERROR_IN_USE, scope->closed ? "%s has ended" : "%s is another user's", id);
        return NULL;
    }
    if (scope != NULL)
        return scope;
    if (!check_name("an application", id, error) || scopes_get_user(scopes, user, owner, error) == NULL)
        return NULL;
    return store(scopes, NULL, user, id, owner);
}

Scope *scopes_find(Scopes *scopes, uint64_t id)
{
    return g_hash_table_lookup(scopes->by_id, &id);
}

Scope *scopes_find_application(Scopes *scopes, const char *id)
{
    return g_hash_table_lookup(scopes->applications, id);
}

static void add_reference(void *, void *scope, void *list)
{
    g_ptr_array_add(list, scope_ref(scope));
}

GPtrArray *scopes_list_applications(Scopes *scopes)
{
    GPtrArray *list = g_ptr_array_new_with_free_func((GDestroyNotify)scope_unref);

    g_hash_table_foreach(scopes->applications, add_reference, list);
    return list;
}

bool scope_is_mounted(const Scope *scope, const Disk *disk)
{
    return scope == NULL || scope->disks[disk->number].mounted;
}

bool scope_mount(Scope *scope, const Disk *disk, GError **error)
{
    if (scope_is_mounted(scope, disk))
        return true;
    if (!scope_mount(scope->parent, disk, error))
        return false;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&scope->disks[disk->number].lock);
    Grant *grant = scope->worker->grant;

    if (scope->closed)
        return error_set(error, NODE_ERROR_CANCELLED, "%s has ended", scope->application);
    if (scope_is_mounted(scope, disk))
        return true;
    if (scope->application == NULL
            ? !grant_mount_user(grant, disk->number, scope->user, scope->id, scope->owner, error)
            : !grant_mount_application(grant, disk->number, scope->user, scope->application, scope->id,
                                       scope->owner, error))
        return false;
    if (scope->application == NULL)
        skeleton_invalidate_user_listing(disk);
    scope->disks[disk->number].mounted = true;
    return true;
}

/* One piece of work on each disk. It is over when all are done or, with a deadline, when that has passed. */
typedef struct {
    Scope *scope;
    bool (*work)(Scope *scope, const Disk *disk, GError **error);
    DoneFunc done;
    void *data;
    GPtrArray *pending; /* Disks */
    GError *error;
    guint deadline;
} Round;

typedef struct {
    Round *round;
    Disk *disk;
    GError *error;
} Turn;

static Round *round_new(Scope *scope, bool (*work)(Scope *, const Disk *, GError **), DoneFunc done,
                        void *data)
{
    Round *round = g_new(Round, 1);

    *round = (Round){scope_ref(scope), work, done, data, g_ptr_array_new(), NULL, 0};
    return round;
}

static void report(Round *round)
{
    DoneFunc done = round->done;

    round->done = NULL;
    g_clear_handle_id(&round->deadline, g_source_remove);
    if (done != NULL)
        done(round->data, round->error);
}

static void end_if_done(Round *round)
{
    if (round->pending->len > 0)
        return;
    report(round);
    scope_unref(round->scope);
    g_ptr_array_unref(round->pending);
    g_clear_error(&round->error);
    g_free(round);
}

static void take_turn(void *data)
{
    Turn *turn = data;

    turn->round->work(turn->round->scope, turn->disk, &turn->error);
}

static void on_turn_taken(void *data)
{
    g_autofree Turn *turn = data;
    Round *round = turn->round;

    g_ptr_array_remove_fast(round->pending, turn->disk);
    if (turn->error != NULL) {
        g_warning("%s: %s",
                  round->scope->application != NULL ? round->scope->application : round->scope->user,
                  turn->error->message);
        disk_suspect(turn->disk);
        g_clear_error(&round->error);
        round->error = turn->error;
    }
    end_if_done(round);
}

static void add_turn(Round *round, Disk *disk, int priority)
{
    Turn *turn = g_new(Turn, 1);

    *turn = (Turn){round, disk, NULL};
    g_ptr_array_add(round->pending, disk);
    disk_submit(disk, priority, take_turn, on_turn_taken, turn);
}

static gboolean on_deadline(void *data)
{
    Round *round = data;

    round->deadline = 0;
    for (unsigned i = 0; i < round->pending->len; i++)
        disk_fail(round->pending->pdata[i], "the disk does not answer");
    report(round);
    return G_SOURCE_REMOVE;
}

static void mount_on_good_disks(void *data)
{
    Round *round = data;
    Worker *worker = round->scope->worker;

    for (unsigned i = 0; i < disks_get_count(worker->disks); i++) {
        Disk *disk = disks_get(worker->disks, i);

        if (disk->problem == NULL && !scope_is_mounted(round->scope, disk))
            add_turn(round, disk, round->done == NULL ? PRIORITY_BACKGROUND : PRIORITY_BLOCKED);
    }
    if (round->done != NULL)
        round->deadline = g_timeout_add((guint)worker->settings.disk_timeout_ms, on_deadline, round);
    end_if_done(round);
}

void scope_mount_everywhere(Scope *scope, DoneFunc done, void *data)
{
    db_commit_soon(scope->worker->db, mount_on_good_disks, round_new(scope, scope_mount, done, data));
}

static void mount_user(void *, void *scope, void *)
{
    scope_mount_everywhere(scope, NULL, NULL);
}

typedef struct {
    const Disk *disk;
    char live[];
} Strays;

static void remove_strays(void *data)
{
    const Strays *strays = data;
    g_autoptr(GError) error = NULL;

    if (!grant_remove_strays(strays->disk->worker->grant, strays->disk->number, strays->live, &error))
        g_warning("%s", error->message);
}

void scopes_remove_strays(Scopes *scopes)
{
    g_autofree char **names = (char **)g_hash_table_get_keys_as_array(scopes->applications, NULL);
    g_autofree char *live = g_strjoinv("\n", names);
    size_t size = strlen(live) + 1;

    for (unsigned i = 0; i < disks_get_count(scopes->worker->disks); i++) {
        Disk *disk = disks_get(scopes->worker->disks, i);

        if (!disk_is_readable(disk))
            continue;
        Strays *strays = g_malloc(sizeof *strays + size);

        strays->disk = disk;
        memcpy(strays->live, live, size);
        disk_submit(disk, PRIORITY_BACKGROUND, remove_strays, g_free, strays);
    }
}

void scopes_mount_users(Scopes *scopes)
{
    g_hash_table_foreach(scopes->users, mount_user, NULL);
}

typedef struct {
    Scope *scope;
    bool skipped_a_disk;
    DoneFunc done;
    void *data;
} Closing;

static bool remove_directory(Scope *scope, const Disk *disk, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&scope->disks[disk->number].lock);

    scope->disks[disk->number].mounted = false;
    if (!grant_remove_application(scope->worker->grant, disk->number, scope->user, scope->application,
                                  scope->id, error))
        return false;
    skeleton_forget_scope(disk, scope->id);
    return true;
}

/* The record stays until every disk is clean, so that a later attempt can finish the work. */
static void on_directories_removed(void *data, const GError *error)
{
    g_autofree Closing *closing = data;
    g_autoptr(Scope) scope = closing->scope;
    Scopes *scopes = scope->worker->scopes;

    scope->removing = false;
    if (error == NULL && !closing->skipped_a_disk) {
        db_delete(scope->worker->db, DB_SCOPES, db_key(scope->id));
        g_hash_table_remove(scopes->applications, scope->application);
        g_hash_table_remove(scopes->by_id, &scope->id);
    }
    if (closing->done != NULL)
        closing->done(closing->data, NULL);
}

static void remove_directories(void *data)
{
    Closing *closing = data;
    Disks *disks = closing->scope->worker->disks;
    Round *round = round_new(closing->scope, remove_directory, on_directories_removed, closing);

    for (unsigned i = 0; i < disks_get_count(disks); i++) {
        Disk *disk = disks_get(disks, i);

        if (disk_is_readable(disk))
            add_turn(round, disk, PRIORITY_BACKGROUND);
        else
            closing->skipped_a_disk |= disk->session != NULL;
    }
    end_if_done(round);
}

void scope_close(Scope *scope, DoneFunc done, void *data)
{
    if (scope->removing) {
        if (done != NULL)
            done(data, NULL);
        return;
    }
    Closing *closing = g_new(Closing, 1);

    *closing = (Closing){scope_ref(scope), false, done, data};
    scope->closed = true;
    scope->removing = true;
    if (eviction_clear_scope(scope->worker, scope->id))
        janitor_await(scope->worker->janitor, remove_directories, closing);
    else
        remove_directories(closing);
}

void scopes_append_path(Scopes *scopes, const Tracker__Resource *resource, GString *path)
{
    const Scope *scope = scopes_find(scopes, resource->key->scope_id);

    if (scope != NULL)
        g_string_append_c(g_string_append(g_string_append(path, "usercache/"), scope->user), '/');
    if (scope != NULL && scope->application != NULL)
        g_string_append_c(g_string_append(g_string_append(path, "appcache/"), scope->application), '/');
    number_append(g_string_append(path, "filecache/"), resource->id);
    g_string_append(g_string_append_c(path, '/'), resource->name);
}

char *scopes_get_path(Scopes *scopes, const Tracker__Resource *resource)
{
    GString *path = g_string_sized_new(128);

    scopes_append_path(scopes, resource, path);
    return g_string_free(path, false);
}
