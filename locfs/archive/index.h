/* The tree of one resource, as one flat, position-independent value. It is stored in the tracker, so its
 * layout is part of the tracker's format. Immutable, so any thread may use it. */
#pragma once
#include <glib.h>
#include <stdint.h>

enum {
    INDEX_MAX_ENTRIES = 4000000,
    INDEX_MAX_DEPTH = 256,
    INDEX_ROOT = 0,
};
#define INDEX_NONE UINT32_MAX

typedef enum {
    INDEX_DIRECTORY,
    INDEX_SYMLINK,
    INDEX_PLAIN,        /* `size` bytes at `offset` in the blob */
    INDEX_ZIP_STORED,   /* a zip member whose local header is at `offset` in the blob */
    INDEX_ZIP_DEFLATED, /* the same; inflated, it belongs at `expanded_offset` in the second blob */
    INDEX_HARD_LINK,    /* another name for entry `offset`, which is neither a directory nor a hard link */
} IndexKind;

typedef struct {
    uint64_t size, offset;
    uint64_t packed_size, expanded_offset; /* zip members only; expanded_offset is a multiple of 4096 */
    int64_t mtime_ns;
    uint32_t crc; /* zip members only */
    uint32_t parent;
    /* A directory's children are consecutive entries, sorted by the bytes of their names. */
    uint32_t first_child, n_children;
    uint32_t n_links;      /* as in st_nlink */
    uint32_t name, target; /* positions of strings: use index_get_name and index_get_target */
    uint32_t kind;
} IndexEntry;

typedef struct Index Index;

/* Keeps a reference to bytes, after checking in linear time that they are a well-formed tree. */
Index *index_open(GBytes *bytes, GError **error);
void index_free(Index *index);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Index, index_free)

GBytes *index_get_bytes(const Index *index);
uint32_t index_get_count(const Index *index);
/* NULL if there is no such entry. The root is a directory, or a lone INDEX_PLAIN file. */
const IndexEntry *index_get(const Index *index, uint32_t number);
const char *index_get_name(const Index *index, const IndexEntry *entry);
const char *index_get_target(const Index *index, const IndexEntry *symlink);
/* The number of a directory's child, or INDEX_NONE. */
uint32_t index_find(const Index *index, const IndexEntry *directory, const char *name);

typedef struct IndexBuilder IndexBuilder;

/* Directories that are only implied get default_mtime_ns. */
IndexBuilder *index_builder_new(int64_t default_mtime_ns);
void index_builder_free(IndexBuilder *builder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(IndexBuilder, index_builder_free)

/* Takes kind, sizes, offsets, time and crc from `entry`. `target` is a symlink's text or a hard link's
 * earlier path. The last of equal paths wins, and the path "" is the root. Fails on a path that escapes,
 * or past a limit. */
bool index_builder_add(IndexBuilder *builder, const char *path, const IndexEntry *entry, const char *target,
                       GError **error);
Index *index_builder_finish(IndexBuilder *builder, GError **error);
