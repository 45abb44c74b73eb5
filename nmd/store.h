/* nmd's recovery store: a small key-value space in LMDB. Dispatcher thread only.
 *
 * The changes of one turn of the loop are committed together, in order and beside the dispatcher. A commit
 * outlives nmd at once, and a power cut after some seconds: no launch waits for a disk to sync. */
#pragma once
#include <glib.h>

typedef struct NmStore NmStore;

/* Whether yarn.nodemanager.recovery.enabled is set. If not, puts are dropped and flushes still call back. */
bool nm_store_is_enabled(const NmStore *store);

/* Start keys, of up to 500 bytes, with the module's name and a slash. The value is copied. */
void nm_store_put(NmStore *store, const char *key, const void *value, size_t size);
void nm_store_delete(NmStore *store, const char *key);

/* Calls back, never before returning, once all changes so far are committed. `error` is NULL on success; a
 * failed commit is tried again later, and makes the node unhealthy meanwhile. */
typedef void (*NmStoreDone)(const GError *error, void *data);
void nm_store_flush(NmStore *store, NmStoreDone done, void *data);

/* For start-up: visits the committed keys that begin with prefix, in order. Arguments are borrowed. */
typedef void (*NmStoreVisit)(const char *key, const void *value, size_t size, void *data);
void nm_store_foreach(NmStore *store, const char *prefix, NmStoreVisit visit, void *data);

/* The rest is for the node. */
typedef struct NmDatabase NmDatabase;
/* Takes `database`, which is NULL if recovery is off. `on_health` gets the error of each failed commit, then
 * NULL after the next good one. */
NmStore *nm_store_new(NmDatabase *database, NmStoreDone on_health, void *data);
/* Commits what is left, and syncs. The loop must not run again. */
void nm_store_free(NmStore *store);
