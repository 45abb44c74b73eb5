#include "tracker/db.h"
#include "common/error.h"
#include "common/fd.h"
#include <errno.h>
#include <fcntl.h>
#include <isa-l/crc.h>
#include <lmdb.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define DATA_FILE "data.mdb"
#define DAMAGE_MARK "damaged"
#define MAP_SIZE ((size_t)64 << 30)

enum {
    FIRST_ID = 10,
    MAX_READERS = 1024,
    LAZY_COMMIT_MS = 200,
    BUSY_COMMIT_MS = 5,
    /* Allocated past the last page, so that a full disk still takes the commits that evict. */
    HEADROOM = 8 << 20,
    CHECKSUM_SIZE = 4,
};

static const struct {
    const char *name;
    const ProtobufCMessageDescriptor *type;
} tables[DB_N_TABLES] = {
    [DB_META] = {"meta", &tracker__meta__descriptor},
    [DB_SCOPES] = {"scopes", &tracker__scope__descriptor},
    [DB_USERS] = {"users", &tracker__scope__descriptor},
    [DB_RESOURCES] = {"resources", &tracker__resource__descriptor},
    [DB_KEYS] = {"keys", &tracker__place__descriptor},
    [DB_MEMBERS] = {"members", NULL},
    [DB_LRU] = {"lru", NULL},
    [DB_CONTENTS] = {"contents", &tracker__content__descriptor},
    [DB_LAYOUTS] = {"layouts", &tracker__layout__descriptor},
    [DB_PRESENCE] = {"presence", &tracker__presence__descriptor},
    [DB_LOANS] = {"loans", &tracker__loans__descriptor},
    [DB_ATTRIBUTES] = {"attributes", &tracker__attributes__descriptor},
    [DB_DIGESTS] = {"digests", &tracker__place__descriptor},
    [DB_OFFERS] = {"offers", NULL},
    [DB_PROFILES] = {"profiles", &tracker__profile__descriptor},
    [DB_TRASH] = {"trash", &tracker__trash__descriptor},
    [DB_DISKS] = {"disks", &tracker__disk__descriptor},
};

struct DbView {
    Db *db;
    MDB_txn *txn;
    MDB_cursor *cursors[DB_N_TABLES]; /* a cursor finds a nearby key without descending the tree */
    bool is_on_record[DB_N_TABLES];   /* and nothing has been changed since the cursor got there */
};

typedef struct {
    void (*done)(void *data);
    void *data;
} Waiter;

struct Db {
    int dir_fd;
    DbFatalFunc on_fatal;
    MDB_env *env;
    MDB_dbi handles[DB_N_TABLES];
    DbView batch;
    Tracker__Meta meta;
    off_t allocated;
    bool dirty;
    GArray *waiters;
    guint lazy_timer, busy_timer, idle_source;
};

DbKey db_key_bytes(const void *bytes, size_t size)
{
    DbKey key;

    key.size = MIN(size, sizeof key.bytes);
    memcpy(key.bytes, bytes, key.size);
    return key;
}

DbKey db_key(uint64_t number)
{
    uint64_t big_endian = GUINT64_TO_BE(number);

    return db_key_bytes(&big_endian, sizeof big_endian);
}

DbKey db_key_pair(uint64_t first, uint64_t second)
{
    uint64_t big_endian[] = {GUINT64_TO_BE(first), GUINT64_TO_BE(second)};

    return db_key_bytes(big_endian, sizeof big_endian);
}

uint64_t db_key_get(const DbKey *key, unsigned position)
{
    uint64_t big_endian = 0;

    if (key->size >= (position + 1) * sizeof big_endian)
        memcpy(&big_endian, key->bytes + position * sizeof big_endian, sizeof big_endian);
    return GUINT64_FROM_BE(big_endian);
}

/* Set while a thread is inside LMDB or its map, where a fault means a damaged page. */
static thread_local const Db *volatile inside;
static struct sigaction earlier_segv, earlier_bus;

static void mark_damaged(const Db *db)
{
    mknodat(db->dir_fd, DAMAGE_MARK, S_IFREG | 0600, 0);
}

static void on_fault(int number)
{
    if (inside != NULL) {
        mark_damaged(inside);
        _exit(1);
    }
    /* The faulting instruction runs again, under the earlier handler. */
    sigaction(number, number == SIGBUS ? &earlier_bus : &earlier_segv, NULL);
}

static void catch_faults(void)
{
    struct sigaction action = {.sa_handler = on_fault}, now;

    if (sigaction(SIGSEGV, NULL, &now) == 0 && now.sa_handler != on_fault) {
        sigaction(SIGSEGV, &action, &earlier_segv);
        sigaction(SIGBUS, &action, &earlier_bus);
    }
}

static bool means_damage(int code)
{
    return code == MDB_CORRUPTED || code == MDB_PAGE_NOTFOUND || code == MDB_INVALID ||
           code == MDB_VERSION_MISMATCH || code == MDB_INCOMPATIBLE || code == MDB_CURSOR_FULL;
}

[[noreturn]] static void fail(const Db *db, int code)
{
    if (means_damage(code))
        mark_damaged(db);
    db->on_fatal(mdb_strerror(code));
    g_assert_not_reached();
}

static void on_assertion(MDB_env *env, const char *)
{
    fail(mdb_env_get_userctx(env), MDB_CORRUPTED);
}

/* Ends a stay inside LMDB. False if a key was not found. */
static bool leave(const Db *db, int code)
{
    inside = NULL;
    if (code != MDB_SUCCESS && code != MDB_NOTFOUND)
        fail(db, code);
    return code == MDB_SUCCESS;
}

#define CALL(db, expression) (inside = (db), leave(db, expression))

static void close_cursors(DbView *view)
{
    for (int table = 0; table < DB_N_TABLES; table++)
        g_clear_pointer(&view->cursors[table], mdb_cursor_close);
}

DbView *db_get_batch(Db *db)
{
    if (db->batch.txn == NULL)
        CALL(db, mdb_txn_begin(db->env, NULL, 0, &db->batch.txn));
    return &db->batch;
}

DbView *db_view_new(Db *db)
{
    DbView *view = g_new0(DbView, 1);

    view->db = db;
    CALL(db, mdb_txn_begin(db->env, NULL, MDB_RDONLY, &view->txn));
    return view;
}

void db_view_free(DbView *view)
{
    close_cursors(view);
    mdb_txn_abort(view->txn);
    g_free(view);
}

static bool position(DbView *view, DbTable table, MDB_val *key, MDB_val *value, MDB_cursor_op how)
{
    if (view->cursors[table] == NULL)
        CALL(view->db, mdb_cursor_open(view->txn, view->db->handles[table], &view->cursors[table]));
    view->is_on_record[table] = CALL(view->db, mdb_cursor_get(view->cursors[table], key, value, how));
    return view->is_on_record[table];
}

static uint32_t checksum_of(const void *bytes, size_t size)
{
    return GUINT32_TO_LE(crc32_iscsi((unsigned char *)bytes, (int)size, UINT32_MAX));
}

static void *unpack(Arena *arena, DbTable table, const MDB_val *value)
{
    if (value->mv_size < CHECKSUM_SIZE || value->mv_size > INT_MAX)
        return NULL;
    size_t size = value->mv_size - CHECKSUM_SIZE;
    uint32_t checksum = checksum_of(value->mv_data, size);

    if (memcmp(&checksum, (const char *)value->mv_data + size, CHECKSUM_SIZE) != 0)
        return NULL;
    return protobuf_c_message_unpack(tables[table].type, arena_get_allocator(arena), size, value->mv_data);
}

/* Scans are common, and moving a cursor by one costs far less than a search. */
static bool is_next(DbView *view, DbTable table, const DbKey *key, MDB_val *value)
{
    MDB_val found;

    return view->is_on_record[table] && position(view, table, &found, value, MDB_NEXT) &&
           found.mv_size == key->size && memcmp(found.mv_data, key->bytes, key->size) == 0;
}

void *db_get(DbView *view, DbTable table, DbKey key)
{
    return db_get_into(NULL, view, table, key);
}

void *db_get_into(Arena *arena, DbView *view, DbTable table, DbKey key)
{
    MDB_val wanted = {key.size, key.bytes}, value;

    if (!is_next(view, table, &key, &value) && !position(view, table, &wanted, &value, MDB_SET))
        return NULL;
    inside = view->db;
    void *message = unpack(arena, table, &value);

    leave(view->db, message == NULL ? MDB_CORRUPTED : MDB_SUCCESS);
    return message;
}

bool db_seek(DbView *view, DbTable table, DbKey *key)
{
    MDB_val found = {key->size, key->bytes};

    if (!position(view, table, &found, NULL, key->size == 0 ? MDB_FIRST : MDB_SET_RANGE))
        return false;
    *key = db_key_bytes(found.mv_data, found.mv_size);
    return true;
}

bool db_next(DbView *view, DbTable table, DbKey *key)
{
    /* The least greater key is this one followed by a zero. */
    g_assert(key->size < sizeof key->bytes);
    key->bytes[key->size++] = 0;
    return db_seek(view, table, key);
}

void db_list_ids(DbView *view, DbTable table, GArray *ids)
{
    MDB_val found;

    for (MDB_cursor_op how = MDB_FIRST; position(view, table, &found, NULL, how); how = MDB_NEXT) {
        DbKey key = db_key_bytes(found.mv_data, found.mv_size);

        g_array_append_vals(ids, &(uint64_t){db_key_get(&key, 0)}, 1);
    }
}

size_t db_count(DbView *view, DbTable table)
{
    MDB_stat status;

    CALL(view->db, mdb_stat(view->txn, view->db->handles[table], &status));
    return status.ms_entries;
}

static gboolean commit_from_source(void *data)
{
    db_commit(data);
    return G_SOURCE_REMOVE;
}

static MDB_txn *begin_change(Db *db)
{
    if (db->lazy_timer == 0)
        db->lazy_timer = g_timeout_add(LAZY_COMMIT_MS, commit_from_source, db);
    db->dirty = true;
    memset(db->batch.is_on_record, 0, sizeof db->batch.is_on_record);
    return db_get_batch(db)->txn;
}

void db_put(Db *db, DbTable table, DbKey key, const ProtobufCMessage *message)
{
    MDB_txn *txn = begin_change(db);
    size_t size = message == NULL ? 0 : protobuf_c_message_get_packed_size(message);
    MDB_val name = {key.size, key.bytes}, value = {message == NULL ? 0 : size + CHECKSUM_SIZE, NULL};

    g_assert((message == NULL ? NULL : message->descriptor) == tables[table].type);
    CALL(db, mdb_put(txn, db->handles[table], &name, &value, MDB_RESERVE));
    if (message != NULL) {
        protobuf_c_message_pack(message, value.mv_data);
        uint32_t checksum = checksum_of(value.mv_data, size);

        memcpy((char *)value.mv_data + size, &checksum, CHECKSUM_SIZE);
    }
}

void db_delete(Db *db, DbTable table, DbKey key)
{
    MDB_txn *txn = begin_change(db);
    MDB_val name = {key.size, key.bytes};

    CALL(db, mdb_del(txn, db->handles[table], &name, NULL));
}

Tracker__Meta *db_get_meta(Db *db)
{
    return &db->meta;
}

static off_t get_used_size(const Db *db)
{
    MDB_envinfo info;
    MDB_stat status;

    mdb_env_info(db->env, &info);
    mdb_env_stat(db->env, &status);
    return (off_t)(info.me_last_pgno + 1) * status.ms_psize;
}

static void keep_headroom(Db *db)
{
    off_t used = get_used_size(db);
    int fd = -1;

    if (used + HEADROOM / 2 > db->allocated && mdb_env_get_fd(db->env, &fd) == MDB_SUCCESS &&
        fallocate(fd, 0, 0, used + HEADROOM) == 0)
        db->allocated = used + HEADROOM;
}

void db_commit(Db *db)
{
    g_autoptr(GArray) waiters = db->waiters;

    db->waiters = g_array_new(false, false, sizeof(Waiter));
    if (db->dirty) {
        db_put(db, DB_META, db_key(0), &db->meta.base);
        close_cursors(&db->batch);
        CALL(db, mdb_txn_commit(g_steal_pointer(&db->batch.txn)));
        db->dirty = false;
        keep_headroom(db);
    }
    g_clear_handle_id(&db->lazy_timer, g_source_remove);
    g_clear_handle_id(&db->busy_timer, g_source_remove);
    g_clear_handle_id(&db->idle_source, g_source_remove);
    for (unsigned i = 0; i < waiters->len; i++)
        g_array_index(waiters, Waiter, i).done(g_array_index(waiters, Waiter, i).data);
}

void db_sync(Db *db)
{
    CALL(db, mdb_env_sync(db->env, true));
}

void db_commit_soon(Db *db, void (*done)(void *data), void *data)
{
    Waiter waiter = {done, data};

    if (done != NULL)
        g_array_append_val(db->waiters, waiter);
    if (db->idle_source == 0) {
        db->idle_source = g_idle_add(commit_from_source, db);
        db->busy_timer = g_timeout_add(BUSY_COMMIT_MS, commit_from_source, db);
    }
}

static void close_environment(Db *db)
{
    close_cursors(&db->batch);
    g_clear_pointer(&db->batch.txn, mdb_txn_abort);
    g_clear_pointer(&db->env, mdb_env_close);
}

/* Without a sync of the meta page, a power cut loses at most the last commit. */
static int open_environment(Db *db)
{
    g_autofree char *path = fd_path(db->dir_fd, NULL);
    struct stat status;
    int code = mdb_env_create(&db->env);

    if (code != MDB_SUCCESS)
        return code;
    mdb_env_set_userctx(db->env, db);
    mdb_env_set_assert(db->env, on_assertion);
    mdb_env_set_maxdbs(db->env, DB_N_TABLES);
    mdb_env_set_maxreaders(db->env, MAX_READERS);
    mdb_env_set_mapsize(db->env, MAP_SIZE);
    code = mdb_env_open(db->env, path, MDB_NOTLS | MDB_NOMETASYNC | MDB_NORDAHEAD, 0600);
    if (code != MDB_SUCCESS)
        return code;
    if (fstatat(db->dir_fd, DATA_FILE, &status, 0) != 0)
        return errno;
    db->allocated = status.st_size;
    if (status.st_size < get_used_size(db))
        return MDB_PAGE_NOTFOUND;
    mdb_reader_check(db->env, NULL);
    code = mdb_txn_begin(db->env, NULL, 0, &db->batch.txn);
    for (int table = 0; table < DB_N_TABLES && code == MDB_SUCCESS; table++)
        code = mdb_dbi_open(db->batch.txn, tables[table].name, MDB_CREATE, &db->handles[table]);
    return code == MDB_SUCCESS ? mdb_txn_commit(g_steal_pointer(&db->batch.txn)) : code;
}

static int open_or_set_aside(Db *db, char **damage)
{
    int code = faccessat(db->dir_fd, DAMAGE_MARK, F_OK, 0) == 0 ? MDB_CORRUPTED : open_environment(db);

    if (!means_damage(code))
        return code;
    close_environment(db);
    *damage = g_strdup_printf("%s; it is kept as " DATA_FILE ".damaged", mdb_strerror(code));
    if (renameat(db->dir_fd, DATA_FILE, db->dir_fd, DATA_FILE ".damaged") != 0 && errno != ENOENT)
        return errno;
    unlinkat(db->dir_fd, "lock.mdb", 0);
    unlinkat(db->dir_fd, DAMAGE_MARK, 0);
    return open_environment(db);
}

static bool read_meta(Db *db, bool was_damaged, GError **error)
{
    g_autoptr(Tracker__Meta) stored = db_get(db_get_batch(db), DB_META, db_key(0));

    if (stored != NULL && stored->format != TRACKER_FORMAT)
        return error_set(
            error, NODE_ERROR_UNSUPPORTED,
            "the tracker is in format %u, and this release reads format %d (run a later release)",
            stored->format, TRACKER_FORMAT);
    db->meta = (Tracker__Meta)TRACKER__META__INIT;
    if (stored != NULL) {
        ProtobufCMessage base = db->meta.base;

        db->meta = *stored;
        db->meta.base = base;
        return true;
    }
    db->meta.format = TRACKER_FORMAT;
    /* The kernel may still know inodes by the ids of the damaged tracker. */
    db->meta.next_id = was_damaged ? (uint64_t)g_get_real_time() / 100000 : FIRST_ID;
    db->meta.next_scope_id = was_damaged ? db->meta.next_id : 1;
    begin_change(db);
    db_commit(db);
    return true;
}

Db *db_open(int dir_fd, DbFatalFunc on_fatal, char **damage, GError **error)
{
    Db *db = g_new(Db, 1);

    *db = (Db){.dir_fd = dir_fd,
               .on_fatal = on_fatal,
               .batch.db = db,
               .waiters = g_array_new(false, false, sizeof(Waiter))};
    *damage = NULL;
    catch_faults();
    inside = db;
    int code = open_or_set_aside(db, damage);

    inside = NULL;
    if (code != MDB_SUCCESS)
        error_format(error, NODE_ERROR_FAILED, "cannot open the tracker: %s", mdb_strerror(code));
    if (code == MDB_SUCCESS && read_meta(db, *damage != NULL, error))
        return db;
    db_close(db);
    return NULL;
}

void db_close(Db *db)
{
    db_commit(db);
    close_environment(db);
    g_array_unref(db->waiters);
    g_free(db);
}
