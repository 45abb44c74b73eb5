#include "nmd/database.h"
#include "common/error.h"
#include "common/fd.h"
#include <fcntl.h>
#include <lmdb.h>
#include <stdio.h>
#include <unistd.h>

#define LIVE_PREFIX "store-"
#define SNAPSHOT "store.snapshot"
#define DAMAGED "store.damaged"
#define FORMAT_KEY "format"
#define FORMAT "1"
#define MAP_BYTES ((size_t)1 << (sizeof(size_t) > 4 ? 34 : 30))

struct NmDatabase {
    GMutex lock; /* in place of LMDB's own, which would need a file and thread-bound readers */
    MDB_env *env;
    MDB_dbi dbi;
    char *dir;
};

static MDB_val text_value(const char *text)
{
    return (MDB_val){strlen(text), (void *)text};
}

static int end_transaction(MDB_txn *txn, int code)
{
    if (code == 0)
        return mdb_txn_commit(txn);
    mdb_txn_abort(txn);
    return code;
}

static int read_format(NmDatabase *database, char **format)
{
    MDB_val key = text_value(FORMAT_KEY), value = text_value(FORMAT);
    MDB_txn *txn = NULL;
    int code = mdb_txn_begin(database->env, NULL, 0, &txn);

    if (code != 0)
        return code;
    code = mdb_dbi_open(txn, NULL, 0, &database->dbi);
    if (code == 0)
        code = mdb_put(txn, database->dbi, &key, &value, MDB_NOOVERWRITE);
    if (code == 0 || code == MDB_KEYEXIST) {
        *format = g_strndup(value.mv_data, value.mv_size);
        code = 0;
    }
    return end_transaction(txn, code);
}

/* LMDB maps the file, so reading a page beyond its end would be fatal. */
static int check_length(MDB_env *env, int fd)
{
    MDB_envinfo info;
    MDB_stat stat;
    off_t length = lseek(fd, 0, SEEK_END);

    mdb_env_info(env, &info);
    mdb_env_stat(env, &stat);
    off_t wanted = (off_t)((info.me_last_pgno + 1) * stat.ms_psize);

    /* Pages that were never written may be missing from a sound file too. Zeros are refused if they are used.
     */
    return length < wanted && ftruncate(fd, wanted) != 0 ? MDB_CORRUPTED : 0;
}

static int open_environment(NmDatabase *database, const char *path, char **format)
{
    int code = mdb_env_create(&database->env), fd = -1;

    if (code == 0)
        code = mdb_env_set_mapsize(database->env, MAP_BYTES);
    if (code == 0)
        code = mdb_env_open(database->env, path, MDB_NOSUBDIR | MDB_NOSYNC | MDB_NOLOCK | MDB_NOTLS, 0600);
    if (code == 0)
        code = mdb_env_get_fd(database->env, &fd);
    if (code == 0) {
        fcntl(fd, F_SETFD, FD_CLOEXEC);
        code = check_length(database->env, fd);
    }
    if (code == 0)
        code = read_format(database, format);
    if (code != 0)
        g_clear_pointer(&database->env, mdb_env_close);
    return code;
}

static void remove_live_files(const char *dir)
{
    g_autoptr(GDir) listing = g_dir_open(dir, 0, NULL);

    for (const char *name; listing != NULL && (name = g_dir_read_name(listing)) != NULL;) {
        g_autofree char *path = g_build_filename(dir, name, NULL);

        if (g_str_has_prefix(name, LIVE_PREFIX))
            unlink(path);
    }
}

void nm_database_discard(const char *dir)
{
    g_autofree char *snapshot = g_build_filename(dir, SNAPSHOT, NULL);

    remove_live_files(dir);
    unlink(snapshot);
}

static bool open_file(NmDatabase *database, const char *path, GError **error)
{
    g_autofree char *format = NULL;
    int code = open_environment(database, path, &format);

    if (code == MDB_INVALID || code == MDB_CORRUPTED || code == MDB_PAGE_NOTFOUND) {
        g_autofree char *aside = g_build_filename(database->dir, DAMAGED, NULL);

        if (rename(path, aside) != 0)
            return error_set_errno(error, "cannot set aside the damaged recovery store %s", path);
        g_warning("the recovery store is damaged (%s); it is now %s, and the node starts without containers",
                  mdb_strerror(code), aside);
        code = open_environment(database, path, &format);
    }
    if (code != 0)
        return error_set(error, NODE_ERROR_DISK, "cannot open the recovery store %s: %s", path,
                         mdb_strerror(code));
    return g_strcmp0(format, FORMAT) == 0 ||
           error_set(error, NODE_ERROR_UNSUPPORTED,
                     "the recovery store %s has format %s, and this release reads format " FORMAT
                     " (run the release that wrote it, or start once with recovery off)",
                     path, format);
}

/* The copy is marked before it gets its name, since this nmd may end before it has acted on the reboot. */
static bool restore_snapshot(NmDatabase *database, const char *snapshot, const char *path, GError **error)
{
    g_autofree char *draft = g_build_filename(database->dir, LIVE_PREFIX "draft", NULL);
    g_autoptr(GHashTable) changes = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GBytes) mark = g_bytes_new_static("1", 1);
    g_autofree char *bytes = NULL;
    size_t size = 0;

    g_hash_table_insert(changes, NM_DATABASE_REBOOT_KEY, mark);
    return g_file_get_contents(snapshot, &bytes, &size, error) &&
           g_file_set_contents_full(draft, bytes, (gssize)size, G_FILE_SET_CONTENTS_NONE, 0600, error) &&
           open_file(database, draft, error) && nm_database_commit(database, changes, error) &&
           (rename(draft, path) == 0 || error_set_errno(error, "cannot create %s", path));
}

static bool load(NmDatabase *database, const char *path, GError **error)
{
    g_autofree char *snapshot = g_build_filename(database->dir, SNAPSHOT, NULL);

    if (access(path, F_OK) == 0)
        return open_file(database, path, error);
    remove_live_files(database->dir);
    return access(snapshot, F_OK) == 0 ? restore_snapshot(database, snapshot, path, error)
                                       : open_file(database, path, error);
}

NmDatabase *nm_database_open(const char *dir, const char *boot_id, GError **error)
{
    g_autofree char *path = g_strconcat(dir, "/" LIVE_PREFIX, boot_id, NULL);
    NmDatabase *database = g_new0(NmDatabase, 1);

    g_mutex_init(&database->lock);
    database->dir = g_strdup(dir);
    if (load(database, path, error))
        return database;
    nm_database_close(database);
    return NULL;
}

void nm_database_close(NmDatabase *database)
{
    g_clear_pointer(&database->env, mdb_env_close);
    g_mutex_clear(&database->lock);
    g_free(database->dir);
    g_free(database);
}

static void note_found(const char *, const void *, size_t, void *found)
{
    *(bool *)found = true;
}

bool nm_database_is_from_earlier_boot(NmDatabase *database)
{
    bool found = false;

    nm_database_foreach(database, NM_DATABASE_REBOOT_KEY, note_found, &found);
    return found;
}

static int apply(MDB_txn *txn, MDB_dbi dbi, GHashTable *changes)
{
    GHashTableIter iter;
    void *name, *bytes;
    int code = 0;

    g_hash_table_iter_init(&iter, changes);
    while ((code == 0 || code == MDB_NOTFOUND) && g_hash_table_iter_next(&iter, &name, &bytes)) {
        MDB_val key = text_value(name), value = {};

        if (bytes != NULL)
            value.mv_data = (void *)g_bytes_get_data(bytes, &value.mv_size);
        code = bytes == NULL ? mdb_del(txn, dbi, &key, NULL) : mdb_put(txn, dbi, &key, &value, 0);
    }
    return code == MDB_NOTFOUND ? 0 : code;
}

bool nm_database_commit(NmDatabase *database, GHashTable *changes, GError **error)
{
    MDB_txn *txn = NULL;

    g_mutex_lock(&database->lock);
    int code = mdb_txn_begin(database->env, NULL, 0, &txn);

    if (code == 0)
        code = end_transaction(txn, apply(txn, database->dbi, changes));
    g_mutex_unlock(&database->lock);
    return code == 0 || error_set(error, NODE_ERROR_DISK, "cannot write the recovery store in %s: %s",
                                  database->dir, mdb_strerror(code));
}

bool nm_database_snapshot(NmDatabase *database, GError **error)
{
    g_autofree char *path = g_build_filename(database->dir, SNAPSHOT, NULL);
    g_autofree char *draft = g_strconcat(path, ".new", NULL);
    auto_fd int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    auto_fd int dir = open(database->dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0 || dir < 0)
        return error_set_errno(error, "cannot create %s", draft);
    g_mutex_lock(&database->lock);
    int code = mdb_env_copyfd2(database->env, fd, MDB_CP_COMPACT);

    g_mutex_unlock(&database->lock);
    if (code != 0)
        return error_set(error, NODE_ERROR_DISK, "cannot write %s: %s", draft, mdb_strerror(code));
    return (fdatasync(fd) == 0 && rename(draft, path) == 0 && fsync(dir) == 0) ||
           error_set_errno(error, "cannot write %s", path);
}

void nm_database_foreach(NmDatabase *database, const char *prefix, NmStoreVisit visit, void *data)
{
    MDB_val key = text_value(prefix), value;
    MDB_txn *txn = NULL;
    MDB_cursor *cursor = NULL;

    g_mutex_lock(&database->lock);
    int code = mdb_txn_begin(database->env, NULL, MDB_RDONLY, &txn);

    if (code == 0)
        code = mdb_cursor_open(txn, database->dbi, &cursor);
    for (MDB_cursor_op step = MDB_SET_RANGE; code == 0; step = MDB_NEXT) {
        code = mdb_cursor_get(cursor, &key, &value, step);
        g_autofree char *name = code == 0 ? g_strndup(key.mv_data, key.mv_size) : NULL;

        if (name == NULL || !g_str_has_prefix(name, prefix))
            break;
        visit(name, value.mv_data, value.mv_size, data);
    }
    if (code != 0 && code != MDB_NOTFOUND)
        g_warning("cannot read %s* in the recovery store: %s", prefix, mdb_strerror(code));
    mdb_cursor_close(cursor);
    mdb_txn_abort(txn);
    g_mutex_unlock(&database->lock);
}
