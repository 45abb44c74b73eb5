/* A content in memory: its tree, and which of its bytes are here. Reference-counted, and for any thread.
 * fetch.c brings the bytes, member.c decodes a zip's, and upkeep.c records and syncs them. */
#pragma once
#include "locfs/archive/zip.h"
#include "locfs/content/bits.h"
#include "locfs/content/blob.h"
#include "locfs/content/caller.h"
#include "locfs/content/url.h"

enum {
    /* The unit of fetching. Each source file starts a new chunk. Part of the tracker's format. */
    CHUNK_SIZE = 64 << 10
};

typedef enum {
    CONTENT_GOOD,
    CONTENT_BREAKING, /* a read cannot be served; such reads wait until the holders are killed */
    CONTENT_BROKEN,   /* such reads fail */
} ContentHealth;

/* A reader that goes through the files in order. See locfs/fs/scan.h. */
typedef struct {
    uint32_t reader, front; /* the entries that it read last, and that was read ahead last */
    unsigned lead, window;  /* how many entries are between them, and may be */
    unsigned streak;
    bool is_running;
} Scan;

typedef struct {
    /* These do not change once others can see the content. */
    Worker *worker;
    Disk *disk;
    uint64_t id;
    Tracker__Layout *layout;
    Index *index;
    SourceFile **files; /* one for each of the layout's parts */
    char *authority;    /* names the pool's lanes for its source */
    uint64_t source_bytes, n_chunks, n_bits;
    Cancel *cancel; /* triggered when the content is dropped */
    _Atomic int references;
    _Atomic int64_t used_us;

    /* Held for reading while a blob is read, and for writing while loans replace its bytes. */
    GRWLock loans_lock;
    Tracker__Loans *loans;

    GMutex lock; /* guards the rest */
    GCond progress;
    uint8_t *present, *durable; /* as in Tracker__Presence */
    uint32_t *checksums;        /* the same; each is written by whoever has claimed its chunk */
    uint8_t *claimed;           /* chunks that are present, or that a job is fetching */
    uint64_t fetched_bytes, durable_bytes, stored_bytes;
    bool unsaved;
    int64_t changed_us;
    ContentHealth health;
    char *failure; /* of the last fetch, or why it is not good */
    Caller *caller;
    GHashTable *attributes; /* entry -> Tracker__Attributes */
    GHashTable *members;    /* entry -> a large zip member that has been read */
    GQueue wants;
    struct {
        unsigned n_reads;
        int64_t since_us, total_us;
    } blocked;
    struct {
        uint64_t end, n_chunks;
    } last_demand;
    struct {
        bool wanted;
        unsigned n_jobs, n_failures;
        uint64_t cursor;
        GArray *predicted; /* ByteRanges, last first */
        int64_t yields_until_us;
    } fill;
    Scan scan;
    struct Profile *profile;
    bool settling; /* the main thread's */
} Content;

/* A content of which nothing is here yet, and without an index. Takes the layout. `files` are those from
 * source_check that the parts stand for, and are taken too; with NULL they are made from the parts. */
Content *content_new(Disk *disk, uint64_t id, Tracker__Layout *layout, SourceFile **files);
/* Takes the index. Call it once, before any other thread can see the content. */
void content_set_index(Content *content, Index *index);
/* For a content without parts, whose blob has been written. */
void content_set_written(Content *content, uint64_t source_bytes, uint64_t blob_bytes);

/* NULL if the tracker has no such content, or its disk is not one of the local dirs. */
Content *content_load(Worker *worker, DbView *view, uint64_t id);
/* Puts what is present, and with `is_new` the layout, into the batch. Main thread only. */
void content_save(Content *content, bool is_new);

Content *content_ref(Content *content);
void content_unref(Content *content);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Content, content_unref)

/* What a record says is fetched, which is less after a reboot or a failure of its disk. */
uint64_t content_record_get_fetched(const Worker *worker, const Tracker__Content *record);

bool content_is_complete(Content *content);
/* Whether its blobs are still on the disk, and whatever is missing can be fetched. Blocks. */
bool content_is_intact(Content *content);

/* The loan for an entry, or with INDEX_ROOT for the whole blob. The caller holds loans_lock. */
const Tracker__Loan *content_find_loan(const Content *content, uint32_t entry);
/* Opens the main blob, or its lender's, for reading. The caller holds loans_lock. */
int content_open_blob(const Content *content, GError **error);

void content_set_caller(Content *content, Caller *caller);

/* The caller holds the lock for these three. */
void content_forget_unsynced(Content *content);
void content_mark(Content *content, uint64_t first_bit, uint64_t end_bit);
bool content_has(const Content *content, ByteRange range);

static inline uint64_t chunk_of(uint64_t offset)
{
    return offset / CHUNK_SIZE;
}

static inline uint64_t chunk_after(uint64_t end_offset)
{
    return end_offset / CHUNK_SIZE + (end_offset % CHUNK_SIZE != 0);
}

static inline bool entry_is_zip_member(const IndexEntry *entry)
{
    return entry->kind == INDEX_ZIP_STORED || entry->kind == INDEX_ZIP_DEFLATED;
}
