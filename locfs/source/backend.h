/* What each kind of storage provides to source.c, and what they share. For this folder only. */
#pragma once
#include "locfs/source/http.h"
#include "locfs/source/source.h"
#include "proto/hdfs/namenode.h"
#include "proto/hdfs/url.h"
#include "proto/ipc/sink.h"

typedef struct Ancestors Ancestors;
typedef struct AwsKeyCache AwsKeyCache;

struct Sources {
    const Conf *conf;
    SourceOpenFunc open;
    void *open_data;
    int timeout_ms;
    Security *security;
    Hdfs *hdfs;
    HttpClient *http;
    Ancestors *ancestors;
    AwsKeyCache *aws_keys;
    GMutex regions_lock;
    GHashTable *regions;            /* S3 bucket to the region that it was found in */
    int active_webhdfs, active_kms; /* which of several addresses last answered */
};

struct SourceHandle {
    unsigned mode; /* permission bits, when the file comes from a check */
    GMutex lock;
    void *state; /* the backend's, under `lock` */
    GDestroyNotify free_state;
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(SourceFile, source_file_free)

/* One call of source.h. */
typedef struct {
    Sources *sources;
    const char *text; /* the URL as given */
    Url url;          /* after fs.defaultFS and viewfs */
    Caller caller;
    const Account *account;
    Cancel *cancel;
    bool must_be_public;
} Visit;

/* Each `path` is absolute and decoded. Each function makes one attempt. */
typedef struct {
    /* The result's own path is "". */
    SourceFile *(*describe)(Visit *visit, const char *path, GError **error);
    /* Adds a directory's children, each with its name as its path. */
    bool (*list)(Visit *visit, const char *path, GPtrArray *children, GError **error);
    /* Shows that the caller can read a file's bytes. NULL if describing it has. */
    bool (*admit)(Visit *visit, const char *path, SourceFile *file, GError **error);
    /* For ancestors of a PUBLIC resource. NULL where there are no permissions. */
    bool (*get_mode)(Visit *visit, const char *path, unsigned *mode, GError **error);
    /* As source_read. It succeeds only if the file is still that version, even for an empty range. `length`
     * is SOURCE_TO_END only for a file that is not seekable. */
    bool (*read)(Visit *visit, const char *path, SourceFile *file, uint64_t offset, uint64_t length,
                 Sink *sink, GError **error);
    /* May be NULL. */
    char *(*get_checksum)(Visit *visit, const char *path, SourceFile *file, GError **error);
} Backend;

extern const Backend file_backend, hdfs_backend, s3_backend, web_backend, webhdfs_backend;

enum {
    MODE_OPEN_TO_ALL = 0777,
    MAX_SOURCE_FILES = 1000000,
};

/* A seekable file or a directory, whose version is the formatted text. */
SourceFile *backend_new_file(bool is_dir, unsigned mode, uint64_t size, int64_t mtime_ms, const char *format,
                             ...) G_GNUC_PRINTF(5, 6);

/* Takes `child`, and adds it under that name. Refuses a name that is not one part of a path. */
bool backend_add_child(GPtrArray *children, SourceFile *child, const char *name, GError **error);

/* NODE_ERROR_CHANGED unless `now` is the same version as `checked`. */
bool backend_compare(const SourceFile *checked, const SourceFile *now, GError **error);
