/* Where resources come from. Every call blocks, within deadlines and bounded retries, and may run on any
 * thread. Errors give the cause; the caller adds the resource's URL. */
#pragma once
#include "common/cancel.h"
#include "common/conf/accounts.h"
#include "common/conf/conf.h"

typedef struct Sources Sources;

/* Opens a local path, as open(2) with O_RDONLY | O_NONBLOCK would for that account. */
typedef int (*SourceOpenFunc)(void *data, const char *path, const Account *account, GError **error);

/* Called before the worker gives up its privileges, so it may read keytabs. Starts no thread and contacts
 * nobody. `conf` outlives the result. */
Sources *sources_new(const Conf *conf, SourceOpenFunc open, void *open_data, GError **error);
void sources_free(Sources *sources);

/* Who asks. Borrowed for one call. */
typedef struct {
    const char *user;       /* the submitter, or the node's user for a PUBLIC resource */
    bool is_node;           /* use the node's own login, as for a PUBLIC resource */
    const Account *account; /* opens file: sources */
    GBytes *credentials;    /* Hadoop Credentials, or NULL */
} SourceCaller;

typedef struct SourceHandle SourceHandle;

/* One version of one file, or a directory. */
typedef struct {
    char *path; /* below the resource's URL, decoded; "" for the resource itself */
    bool is_dir;
    /* Any range can be read and tied to this version. If not, `size` is a guess, and the file can be read
     * only whole, by one call with length SOURCE_TO_END. */
    bool seekable;
    uint64_t size;
    int64_t mtime_ms;
    /* Stored in the tracker: equal for equal versions, holds no secret, and is all that source_read needs. */
    GBytes *version;
    SourceHandle *handle; /* private to the source: block locations and the like, made on demand */
} SourceFile;

SourceFile *source_file_new(const char *path, uint64_t size, int64_t mtime_ms, GBytes *version);
void source_file_free(SourceFile *file);

#define SOURCE_ANY_TIMESTAMP INT64_MIN
#define SOURCE_TO_END UINT64_MAX

/* Stock's checks: the source exists, the caller can read all of it, its time equals timestamp_ms and, with
 * must_be_public, everyone can read it. Returns SourceFiles: the resource itself, then for a directory
 * everything beneath it, parents first. */
GPtrArray *source_check(Sources *sources, const char *url, int64_t timestamp_ms, bool must_be_public,
                        const SourceCaller *caller, Cancel *cancel, GError **error);

/* Takes the next bytes, each of them once and in order. Its error ends the read, without a retry. */
typedef bool (*SourceSink)(void *data, const void *bytes, size_t size, GError **error);

/* Reads exactly that range of `file`, which came from source_check of `url` or from source_file_new.
 * The bytes are those of file->version only if the call succeeds: a change is NODE_ERROR_CHANGED, and may
 * be noticed last. Several threads may read one file at once. */
bool source_read(Sources *sources, const char *url, SourceFile *file, uint64_t offset, uint64_t length,
                 const SourceCaller *caller, SourceSink sink, void *sink_data, Cancel *cancel,
                 GError **error);

/* The storage system's own checksum of the whole file, with its algorithm's name, without reading the
 * file. NODE_ERROR_UNSUPPORTED where there is none. */
GBytes *source_get_checksum(Sources *sources, const char *url, SourceFile *file, const SourceCaller *caller,
                            Cancel *cancel, GError **error);
