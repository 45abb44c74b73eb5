/* Turns an archive into an Index, in a short-lived sandboxed child that holds only descriptors. */
#pragma once
#include "common/cancel.h"
#include "locfs/archive/index.h"

typedef enum {
    ARCHIVE_NONE,
    ARCHIVE_ZIP,
    ARCHIVE_JAR,
    ARCHIVE_TAR,
    ARCHIVE_TAR_GZ,
} ArchiveFormat;

/* By the lower-cased suffix of the source's name. */
ArchiveFormat archive_format_of(const char *name);

typedef struct Indexer Indexer;

/* Forks the process that forks the children, so call it before starting any thread and after dropping
 * privileges. It closes every descriptor it inherits, and ends with its parent. The other functions block and
 * are thread-safe. */
Indexer *indexer_new(GError **error);
void indexer_free(Indexer *indexer);
/* Polls as G_IO_HUP if that process has been killed, after which no archive can be indexed. Borrowed. */
int indexer_get_fd(const Indexer *indexer);

typedef struct {
    ArchiveFormat format;
    /* For a PATTERN jar, else NULL: the name under which the jar itself appears, as an INDEX_PLAIN entry
     * of `size` bytes at offset 0, and the Java regex that members must match (NULL: all). */
    const char *jar_name, *pattern;
    uint64_t size; /* of the archive, for indexer_read_zip */
    uint64_t max_expanded_bytes;
    int64_t default_mtime_ns;
} IndexerOptions;

/* Indexes a zip from its central directory. The blob need only hold what zip_find_directory asked for. */
Index *indexer_read_zip(Indexer *indexer, const IndexerOptions *options, int blob_fd, Cancel *cancel,
                        GError **error);

/* One pass over a tar, a tar.gz, or a zip that has no central directory. Members' bytes go to out_fd, an
 * empty file open for reading and writing, and become INDEX_PLAIN entries. For a zip or a jar the whole input
 * goes there first. */
typedef struct IndexerStream IndexerStream;

IndexerStream *indexer_stream_new(Indexer *indexer, const IndexerOptions *options, int out_fd, Cancel *cancel,
                                  GError **error);
/* A SourceSink. If the child has given up, fails with its reason. */
bool indexer_stream_write(void *stream, const void *bytes, size_t size, GError **error);
/* Ends the input, and waits until all of it has been checked and written. */
Index *indexer_stream_finish(IndexerStream *stream, GError **error);
/* Ends the child if it still runs. */
void indexer_stream_free(IndexerStream *stream);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(IndexerStream, indexer_stream_free)
