/* The tracker's LMDB environment: tables of checksummed protobuf records, written in batches.
 *
 * One thread, the main loop's, writes. Its changes gather in a batch, which only db_get_batch sees until it
 * is committed. Any thread may read what is committed. */
#pragma once
#include "proto/control/channel.h"
#include "proto/tracker.pb-c.h"

enum {
    TRACKER_FORMAT = 1
};

/* The comments give key -> value. Numbers in keys are big-endian u64, so that they sort. */
typedef enum {
    DB_META,       /* 0 -> Meta */
    DB_SCOPES,     /* id -> Scope */
    DB_USERS,      /* name -> Scope */
    DB_RESOURCES,  /* id -> Resource */
    DB_KEYS,       /* SHA-256 of a Key -> Place, whose content_id is the resource's id */
    DB_MEMBERS,    /* scope id, resource id -> nothing */
    DB_LRU,        /* last use, or 0 if retired; resource id -> nothing */
    DB_CONTENTS,   /* id -> Content */
    DB_LAYOUTS,    /* content id -> Layout */
    DB_PRESENCE,   /* content id -> Presence */
    DB_LOANS,      /* content id -> Loans */
    DB_ATTRIBUTES, /* content id, entry -> Attributes */
    DB_DIGESTS,    /* digest -> Place */
    DB_OFFERS,     /* content id, digest -> nothing: the digests that go with that content */
    DB_PROFILES,   /* slot -> Profile */
    DB_TRASH,      /* id, 0 for a resource or 1 for a content -> Trash */
    DB_DISKS,      /* local dir -> Disk */
    DB_N_TABLES,
} DbTable;

enum {
    DB_DIGEST_SIZE = 32
};

typedef struct {
    size_t size;
    uint8_t bytes[256];
} DbKey;

DbKey db_key(uint64_t number);
DbKey db_key_pair(uint64_t first, uint64_t second);
DbKey db_key_bytes(const void *bytes, size_t size);
/* The number at that position, counted in numbers. */
uint64_t db_key_get(const DbKey *key, unsigned position);

typedef struct Db Db;
typedef struct DbView DbView;

/* Must not return: memory no longer agrees with the disk. If the cause is damage, the next db_open sets the
 * environment aside. */
typedef void (*DbFatalFunc)(const char *cause);

/* dir_fd must stay open. A damaged environment is renamed, and *damage says why. One in a later format is an
 * error. Handles SIGSEGV and SIGBUS, because LMDB trusts its pages. */
Db *db_open(int dir_fd, DbFatalFunc on_fatal, char **damage, GError **error);
/* Commits first. */
void db_close(Db *db);

/* The batch, which is borrowed and valid until the next commit. */
DbView *db_get_batch(Db *db);
/* A snapshot of what is committed, for any thread. Keep it briefly. */
DbView *db_view_new(Db *db);
void db_view_free(DbView *view);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DbView, db_view_free)

/* An unpacked copy of the table's message type, or NULL. */
void *db_get(DbView *view, DbTable table, DbKey key);
/* The same, but the copy belongs to the arena unless that is NULL. */
void *db_get_into(Arena *arena, DbView *view, DbTable table, DbKey key);
/* Moves *key to the first key that is not less, or with db_next, greater. False at the end. */
bool db_seek(DbView *view, DbTable table, DbKey *key);
bool db_next(DbView *view, DbTable table, DbKey *key);
/* Appends the first number of each key, in order. */
void db_list_ids(DbView *view, DbTable table, GArray *ids);
size_t db_count(DbView *view, DbTable table);

/* A batch is committed within a fraction of a second even if nobody asks. `message` may be NULL. */
void db_put(Db *db, DbTable table, DbKey key, const ProtobufCMessage *message);
void db_delete(Db *db, DbTable table, DbKey key);

/* Borrowed. Changes to it are stored with the batch. */
Tracker__Meta *db_get_meta(Db *db);

/* A power cut can undo the last commit, unless db_sync has followed it. Any thread may call that. */
void db_commit(Db *db);
void db_sync(Db *db);
/* Commits once the loop has nothing else to do, or after a few milliseconds, and then calls `done`, if given.
 */
void db_commit_soon(Db *db, void (*done)(void *data), void *data);

PROTO_AUTOPTR(Locfs__Account)
PROTO_AUTOPTR(Tracker__Attributes)
PROTO_AUTOPTR(Tracker__Content)
PROTO_AUTOPTR(Tracker__Disk)
PROTO_AUTOPTR(Tracker__Layout)
PROTO_AUTOPTR(Tracker__Loans)
PROTO_AUTOPTR(Tracker__Meta)
PROTO_AUTOPTR(Tracker__Place)
PROTO_AUTOPTR(Tracker__Presence)
PROTO_AUTOPTR(Tracker__Profile)
PROTO_AUTOPTR(Tracker__Resource)
PROTO_AUTOPTR(Tracker__Scope)
PROTO_AUTOPTR(Tracker__Trash)
