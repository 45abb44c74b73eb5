#include "nmd/logs/retention.h"
#include "common/cancel.h"
#include "common/error.h"
#include "common/fd.h"
#include "nmd/as_user.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The value is the deadline in 8 bytes, and then the spared log dirs. */
#define KEY_PREFIX "logs/delete/"

enum {
    LONGEST_SLEEP_MS = 60000, /* deadlines are by the wall clock, which can be set */
    THREADS = 4,
};

typedef struct {
    NmLogRetention *retention;
    char *application;
    int64_t due_ms;
    GStrv spared;
    GSequenceIter *place; /* NULL while it is being deleted */
    GStrv log_dirs;       /* those that were readable when its time came */
} Deletion;

struct NmLogRetention {
    NmNode *node;
    GStrv log_dirs; /* for the search */
    Pool *pool;
    Cancel *cancel;
    GHashTable *deletions; /* by application */
    GSequence *schedule;
    unsigned timer;
    unsigned n_deleting;
    bool holds_node;
    int64_t orphan_delay_ms;
    GHashTable *found; /* by the search for orphans: application -> when it was last written */
};

static int64_t now_ms(void)
{
    return g_get_real_time() / 1000;
}

static void deletion_free(void *data)
{
    Deletion *deletion = data;

    g_clear_pointer(&deletion->place, g_sequence_remove);
    g_strfreev(deletion->log_dirs);
    g_strfreev(deletion->spared);
    g_free(deletion->application);
    g_free(deletion);
}

/* Goes on after a failure, and reports the first. */
static bool empty_dir(void *data, GError **error)
{
    int dir = *(int *)data;
    g_autofree char *path = fd_path(dir, NULL);
    bool emptied = true;

    if (chmod(path, S_IRWXU) != 0)
        return error_set_errno(error, "cannot open their directory");

    g_autoptr(GDir) listing = g_dir_open(path, 0, error);
    for (const char *name; listing != NULL && (name = g_dir_read_name(listing)) != NULL;)
        emptied = fd_remove_tree(dir, name, emptied ? error : NULL) && emptied;
    return listing != NULL && emptied;
}

/* A job can move in a tree that holds other users' files, so what is inside goes with its owner's rights. */
static bool delete_application(int log_dir, const char *application, GError **error)
{
    auto_fd int dir = openat(log_dir, application, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;

    if (dir < 0 || fstat(dir, &status) != 0)
        return errno == ENOENT || error_set_errno(error, "cannot open their directory");
    if (S_ISDIR(status.st_mode)) {
        g_autoptr(Account) owner = account_from_uid(status.st_uid, status.st_gid);

        if (!nm_as_user_run(owner, empty_dir, &dir, error))
            return false;
    }
    return unlinkat(log_dir, application, S_ISDIR(status.st_mode) ? AT_REMOVEDIR : 0) == 0 ||
           error_set_errno(error, "cannot delete their directory");
}

static void delete_dirs(void *data)
{
    const Deletion *deletion = data;
    const NmLogRetention *retention = deletion->retention;

    for (char **dir = deletion->log_dirs; *dir != NULL && cancel_check(retention->cancel, NULL); dir++) {
        if (g_strv_contains((const char *const *)deletion->spared, *dir))
            continue;

        auto_fd int fd = open(*dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        g_autoptr(GError) error = NULL;

        if (fd >= 0 && !delete_application(fd, deletion->application, &error))
            g_warning("%s: cannot delete its logs in %s: %s", deletion->application, *dir, error->message);
    }
}

static void forget(void *data)
{
    Deletion *deletion = data;
    g_autofree char *key = g_strconcat(KEY_PREFIX, deletion->application, NULL);

    nm_store_delete(nm_node_get_store(deletion->retention->node), key);
    g_hash_table_remove(deletion->retention->deletions, deletion->application);
}

static void on_deleted(void *data)
{
    NmLogRetention *retention = ((Deletion *)data)->retention;

    forget(data);
    if (--retention->n_deleting == 0 && retention->holds_node) {
        retention->holds_node = false;
        nm_node_release(retention->node);
    }
}

static gboolean on_timer(void *data)
{
    NmLogRetention *retention = data;

    retention->timer = 0;
    while (!g_sequence_is_empty(retention->schedule)) {
        Deletion *next = g_sequence_get(g_sequence_get_begin_iter(retention->schedule));
        int64_t wait_ms = next->due_ms - now_ms();

        if (wait_ms > 0) {
            retention->timer = g_timeout_add(MIN(wait_ms, LONGEST_SLEEP_MS), on_timer, retention);
            break;
        }
        g_clear_pointer(&next->place, g_sequence_remove);
        next->log_dirs = nm_dirs_get_readable(nm_node_get_log_dirs(retention->node));
        retention->n_deleting++;
        pool_submit(retention->pool, "delete", 1, 0, delete_dirs, on_deleted, next);
    }
    return G_SOURCE_REMOVE;
}

void nm_log_retention_finish(NmLogRetention *retention)
{
    g_clear_handle_id(&retention->timer, g_source_remove);
    on_timer(retention);
    retention->holds_node = retention->n_deleting > 0;
    if (retention->holds_node)
        nm_node_hold(retention->node);
}

static int compare_deadlines(const void *a, const void *b, void *)
{
    const Deletion *first = a, *second = b;

    return (first->due_ms > second->due_ms) - (first->due_ms < second->due_ms);
}

static void schedule(NmLogRetention *retention, const char *application, int64_t due_ms, const char *spared)
{
    Deletion *deletion = g_new(Deletion, 1);

    *deletion = (Deletion){retention, g_strdup(application), due_ms, g_strsplit(spared, ",", -1)};
    deletion->place = g_sequence_insert_sorted(retention->schedule, deletion, compare_deadlines, NULL);
    g_hash_table_insert(retention->deletions, deletion->application, deletion);
    if (g_sequence_iter_is_begin(deletion->place)) {
        g_clear_handle_id(&retention->timer, g_source_remove);
        retention->timer = g_timeout_add(0, on_timer, retention);
    }
}

void nm_log_retention_set(NmLogRetention *retention, const NmApplication *application, int64_t delay_ms,
                          const char *spared)
{
    Deletion *earlier = g_hash_table_lookup(retention->deletions, application->id);

    if (earlier != NULL && earlier->place == NULL)
        return;
    if (earlier != NULL)
        forget(earlier);
    if (delay_ms < 0)
        return;

    int64_t due_ms =
        (application->record->has_ended_ms ? application->record->ended_ms : now_ms()) + delay_ms;
    int64_t stored = GINT64_TO_BE(due_ms);
    g_autofree char *key = g_strconcat(KEY_PREFIX, application->id, NULL);
    g_autoptr(GString) value =
        g_string_append(g_string_new_len((const char *)&stored, sizeof stored), spared);

    nm_store_put(nm_node_get_store(retention->node), key, value->str, value->len);
    schedule(retention, application->id, due_ms, spared);
}

static void resume(const char *key, const void *value, size_t size, void *retention)
{
    int64_t stored = 0;
    g_autofree char *spared = size > sizeof stored
                                  ? g_strndup((const char *)value + sizeof stored, size - sizeof stored)
                                  : g_strdup("");

    memcpy(&stored, value, MIN(size, sizeof stored));
    schedule(retention, key + strlen(KEY_PREFIX), GINT64_FROM_BE(stored), spared);
}

/* Takes fd, which may be -1. */
static DIR *open_listing(int fd)
{
    DIR *listing = fd >= 0 ? fdopendir(fd) : NULL;

    if (listing == NULL)
        fd_clear(&fd);
    return listing;
}

/* The time of the newest thing at `name` and up to `depth` levels below. */
static int64_t newest_ms(int parent, const char *name, int depth) // NOLINT(misc-no-recursion)
{
    struct stat status;

    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return 0;

    int64_t newest = CLAMP(status.st_mtime, 0, now_ms() / 1000) * 1000;
    DIR *listing = depth > 0
                       ? open_listing(openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC))
                       : NULL;
    if (listing == NULL)
        return newest;
    for (const struct dirent *entry; (entry = readdir(listing)) != NULL;) {
        int64_t time_ms = entry->d_name[0] == '.' ? 0 : newest_ms(dirfd(listing), entry->d_name, depth - 1);

        newest = MAX(newest, time_ms);
    }
    closedir(listing);
    return newest;
}

static void search_dir(NmLogRetention *retention, DIR *listing)
{
    for (const struct dirent *entry;
         cancel_check(retention->cancel, NULL) && (entry = readdir(listing)) != NULL;) {
        if (!g_regex_match_simple("^application_\\d+_\\d+$", entry->d_name, G_REGEX_RAW, 0))
            continue;

        int64_t time_ms = newest_ms(dirfd(listing), entry->d_name, 2);
        int64_t *newest = g_hash_table_lookup(retention->found, entry->d_name);

        if (newest == NULL) {
            newest = g_new0(int64_t, 1);
            g_hash_table_insert(retention->found, g_strdup(entry->d_name), newest);
        }
        *newest = MAX(*newest, time_ms);
    }
}

static void search(void *data)
{
    NmLogRetention *retention = data;

    for (char **dir = retention->log_dirs; *dir != NULL; dir++) {
        DIR *listing = opendir(*dir);

        if (listing != NULL) {
            search_dir(retention, listing);
            closedir(listing);
        }
    }
}

static void adopt_orphans(void *data)
{
    NmLogRetention *retention = data;
    GHashTableIter found;
    void *application, *written_ms;

    g_hash_table_iter_init(&found, retention->found);
    while (g_hash_table_iter_next(&found, &application, &written_ms)) {
        if (!g_hash_table_contains(retention->deletions, application) &&
            nm_node_find_application(retention->node, application) == NULL)
            schedule(retention, application, *(int64_t *)written_ms + retention->orphan_delay_ms, "");
    }
    g_hash_table_remove_all(retention->found);
}

NmLogRetention *nm_log_retention_new(NmNode *node, int64_t orphan_delay_ms)
{
    NmLogRetention *retention = g_new0(NmLogRetention, 1);

    retention->node = node;
    retention->log_dirs = nm_dirs_get_readable(nm_node_get_log_dirs(node));
    retention->pool = pool_new(THREADS);
    retention->cancel = cancel_new();
    retention->deletions = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, deletion_free);
    retention->schedule = g_sequence_new(NULL);
    retention->orphan_delay_ms = orphan_delay_ms;
    retention->found = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    nm_store_foreach(nm_node_get_store(node), KEY_PREFIX, resume, retention);
    if (orphan_delay_ms >= 0)
        pool_submit(retention->pool, "search", 1, 0, search, adopt_orphans, retention);
    return retention;
}

void nm_log_retention_free(NmLogRetention *retention)
{
    cancel_trigger(retention->cancel);
    pool_free(retention->pool);
    cancel_unref(retention->cancel);
    g_clear_handle_id(&retention->timer, g_source_remove);
    g_hash_table_unref(retention->deletions);
    g_sequence_free(retention->schedule);
    g_hash_table_unref(retention->found);
    g_strfreev(retention->log_dirs);
    g_free(retention);
}
