/* The unprivileged worker: what its modules share. Unless a header says otherwise, a module's functions
 * belong to the main loop's thread. */
#pragma once
#include "common/conf/disk.h"
#include "common/pool.h"
#include "locfs/archive/indexer.h"
#include "locfs/keeper/grant.h"
#include "locfs/source/source.h"
#include "tracker/tracker.h"
#include <stdatomic.h>

typedef struct {
    Locfs__Policy policy;
    int64_t target_bytes, cleanup_interval_ms, sync_delay_ms, max_expanded_bytes, disk_timeout_ms;
    DiskLimits disk_limits;
    Account *node_account;
    char *boot_id;
} Settings;

enum {
    N_BLOCKED_BUCKETS = 16
};

typedef struct {
    _Atomic uint64_t hits, misses, fetched_bytes, read_bytes, evictions, blocked_us;
    _Atomic uint64_t blocked_reads[N_BLOCKED_BUCKETS];
} Counters;

/* The pointers are set before any thread starts, and never change. */
typedef struct {
    const Conf *conf;
    Grant *grant;
    Settings settings;
    Counters counters;
    struct {
        int64_t next_us;
        guint timer;
    } cleaning; /* eviction.c's */
    Db *db;
    Tracker *tracker;
    Sources *sources;
    Indexer *indexer;
    Pool *pool;
    Pool *source_pool; /* apart, so that sources which hang cannot take every thread */
    Pool *idle_pool;   /* its threads run only when the processors have nothing else to do */
    struct Disks *disks;
    struct Contents *contents;
    struct Scopes *scopes;
    struct Overlays *overlays;
    struct Holders *holders;
    struct Janitor *janitor;
    struct Upkeep *upkeep;
} Worker;

/* Which job of the pool goes first. */
enum {
    PRIORITY_BLOCKED,
    PRIORITY_PREDICTED,
    PRIORITY_BACKGROUND,
};

/* The end of something that takes more than one turn of the loop. `error` is NULL on success. */
typedef void (*DoneFunc)(void *data, const GError *error);
