#include "locfs/content/download.h"
#include "common/error.h"
#include "common/fd.h"
#include "locfs/content/contents.h"
#include "locfs/content/member.h"
#include "locfs/content/profile.h"
#include <fcntl.h>
#include <unistd.h>

enum {
    /* A second request costs more than fetching this much, so under prefetch it comes before the launch. */
    SMALL_SOURCE_BYTES = 256 << 10,
    /* Below this, asking for a checksum is no faster than the download that it might save. */
    FINGERPRINT_MIN_BYTES = 4 << 20,
};

static void hash_field(GChecksum *checksum, const void *bytes, uint64_t size)
{
    g_checksum_update(checksum, (const guchar *)&size, sizeof size);
    if (size > 0)
        g_checksum_update(checksum, bytes, (gssize)size);
}

static void hash_bytes(GChecksum *checksum, GBytes *bytes)
{
    if (bytes != NULL)
        hash_field(checksum, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
}

static void get_version(const GPtrArray *files, uint8_t version[DB_DIGEST_SIZE])
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);

    for (unsigned i = 0; i < files->len; i++) {
        const SourceFile *file = files->pdata[i];

        hash_field(checksum, file->path, strlen(file->path));
        hash_bytes(checksum, file->version);
    }
    g_checksum_get_digest(checksum, version, &(gsize){DB_DIGEST_SIZE});
}

bool download_is_version(const GPtrArray *files, ProtobufCBinaryData version)
{
    uint8_t own[DB_DIGEST_SIZE];

    get_version(files, own);
    return version.len == sizeof own && memcmp(version.data, own, sizeof own) == 0;
}

static Worker *get_worker(const Download *download)
{
    return download->disk->worker;
}

static bool check_source(Download *download, GError **error)
{
    if (download->files == NULL)
        download->files =
            source_check(get_worker(download)->sources, download->key->url, download->key->timestamp_ms,
                         download->caller->is_node, download->caller, download->cancel, error);
    return download->files != NULL;
}

static int64_t now_ns(void)
{
    return g_get_real_time() * 1000;
}

static uint64_t get_part_offset(uint64_t blob_bytes)
{
    return chunk_after(blob_bytes) * CHUNK_SIZE;
}

/* With `lazy`, each file that has bytes becomes a part, and moves from download->files to the content. */
static void create_content(Download *download, bool lazy)
{
    GPtrArray *files = download->files;
    Tracker__Layout layout = TRACKER__LAYOUT__INIT;
    Locfs__Account owner = account_to_message(download->owner);
    Locfs__Account requester = account_to_message(download->caller->account);
    g_autofree Tracker__Part *parts = g_new(Tracker__Part, files->len);
    g_autofree Tracker__Part **pointers = g_new(Tracker__Part *, files->len);
    SourceFile **taken = g_new(SourceFile *, files->len);

    for (unsigned i = 0; lazy && i < files->len; i++) {
        SourceFile *file = files->pdata[i];
        Tracker__Part *part = &parts[layout.n_parts];

        if (file->is_dir || file->size == 0)
            continue;
        tracker__part__init(part);
        part->path = file->path;
        part->offset = get_part_offset(layout.blob_bytes);
        part->size = file->size;
        part->mtime_ms = file->mtime_ms;
        part->version.data = (uint8_t *)g_bytes_get_data(file->version, &part->version.len);
        layout.blob_bytes = part->offset + part->size;
        pointers[layout.n_parts] = part;
        taken[layout.n_parts++] = file;
        files->pdata[i] = source_file_new(file->path, file->size, file->mtime_ms, file->version);
        ((SourceFile *)files->pdata[i])->seekable = true;
    }
    layout.parts = pointers;
    layout.owner = &owner;
    layout.requester = &requester;
    layout.is_public = download->caller->is_node;
    layout.url = download->key->url;
    layout.user = (char *)download->caller->user;
    download->content = content_new(download->disk, download->id, proto_copy(&layout.base), taken);
    content_set_caller(download->content, download->caller);
}

static int create_blob(const Download *download, GError **error)
{
    return blob_open(download->disk, download->id, BLOB_MAIN, O_RDWR | O_CREAT | O_TRUNC, error);
}

static bool comes_whole(const Download *download)
{
    return download->policy == LOCFS__POLICY__EAGER ||
           (download->policy == LOCFS__POLICY__PREFETCH &&
            download->content->source_bytes <= SMALL_SOURCE_BYTES);
}

static int start_lazily(Download *download, GError **error)
{
    auto_fd int fd = create_blob(download, error);

    create_content(download, true);
    const Tracker__Layout *layout = download->content->layout;

    if (fd < 0)
        return -1;
    if (layout->n_parts == 1 && layout->blob_bytes <= SMALL_SOURCE_BYTES && comes_whole(download))
        return fd_steal(&fd);
    for (size_t i = 0; i < layout->n_parts; i++) {
        if (!blob_reserve(download->disk, fd, layout->parts[i]->offset, layout->parts[i]->size, error))
            return -1;
    }
    if (ftruncate(fd, (off_t)layout->blob_bytes) == 0 || blob_fail(download->disk, "size", error))
        return fd_steal(&fd);
    return -1;
}

static bool set_index(Download *download, Index *index)
{
    if (index != NULL)
        content_set_index(download->content, index);
    return index != NULL;
}

/* Copies get the time of the download, as on stock. */
static bool index_files(Download *download, GError **error)
{
    IndexEntry entry = {.mtime_ns = now_ns()};
    g_autoptr(IndexBuilder) builder = index_builder_new(entry.mtime_ns);
    uint64_t end = 0;

    for (unsigned i = 0; i < download->files->len; i++) {
        const SourceFile *file = download->files->pdata[i];

        entry.kind = file->is_dir ? INDEX_DIRECTORY : INDEX_PLAIN;
        entry.size = file->is_dir ? 0 : file->seekable ? file->size : download->content->source_bytes;
        entry.offset = entry.size == 0 ? 0 : get_part_offset(end);
        end = MAX(end, entry.offset + entry.size);
        if (!index_builder_add(builder, file->path, &entry, NULL, error))
            return false;
    }
    return set_index(download, index_builder_finish(builder, error));
}

typedef struct {
    Download *download;
    int fd;
    IndexerStream *stream; /* if not NULL, the bytes go here instead */
} Pass;

static bool pass_bytes(void *data, const void *bytes, size_t size, GError **error)
{
    Pass *pass = data;

    pass->download->fetched_bytes += size;
    get_worker(pass->download)->counters.fetched_bytes += size;
    if (pass->stream != NULL)
        return indexer_stream_write(pass->stream, bytes, size, error);
    return fd_write(pass->fd, bytes, size) || blob_fail(pass->download->disk, "write", error);
}

static bool read_whole(Pass *pass, GError **error)
{
    Download *download = pass->download;
    SourceFile *file = download->files->pdata[0];

    download->fetched_bytes = 0;
    return source_read(get_worker(download)->sources, download->key->url, file, 0,
                       file->seekable ? file->size : SOURCE_TO_END, download->caller, pass_bytes, pass,
                       download->cancel, error);
}

static int start_by_copying(Download *download, GError **error)
{
    auto_fd int fd = create_blob(download, error);

    create_content(download, false);
    if (fd < 0 || !read_whole(&(Pass){download, fd, NULL}, error))
        return -1;
    content_set_written(download->content, download->fetched_bytes, download->fetched_bytes);
    return fd_steal(&fd);
}

static IndexerOptions get_options(const Download *download, ArchiveFormat format)
{
    bool shows_jar = format == ARCHIVE_JAR && download->key->type == LOCFS__TYPE__PATTERN;

    return (IndexerOptions){.format = format,
                            .jar_name = shows_jar ? download->name : NULL,
                            .pattern = shows_jar ? download->key->pattern : NULL,
                            .size = download->content->layout->blob_bytes,
                            .max_expanded_bytes = (uint64_t)get_worker(download)->settings.max_expanded_bytes,
                            .default_mtime_ns = now_ns()};
}

static bool stream_archive(Download *download, ArchiveFormat format, GError **error)
{
    auto_fd int fd = create_blob(download, error);

    create_content(download, false);
    IndexerOptions options = get_options(download, format);
    g_autoptr(IndexerStream) stream =
        fd < 0 ? NULL
               : indexer_stream_new(get_worker(download)->indexer, &options, fd, download->cancel, error);

    if (stream == NULL || !read_whole(&(Pass){download, fd, stream}, error))
        return false;
    g_autoptr(Index) index = indexer_stream_finish(stream, error);
    off_t blob_bytes = lseek(fd, 0, SEEK_END);

    if (index == NULL || (blob_bytes < 0 && !blob_fail(download->disk, "measure", error)))
        return false;
    content_set_written(download->content, download->fetched_bytes, (uint64_t)blob_bytes);
    return set_index(download, g_steal_pointer(&index));
}

static bool index_zip(Download *download, ArchiveFormat format, int fd, GError **error)
{
    Content *content = download->content;
    IndexerOptions options = get_options(download, format);
    ByteRange directory = comes_whole(download) && options.size <= SMALL_SOURCE_BYTES
                              ? (ByteRange){0, options.size}
                              : zip_get_tail(options.size);
    g_autoptr(GError) failure = NULL;

    if (!fetch_now(content, directory, download->cancel, error))
        return false;
    if (zip_find_directory(fd, options.size, &directory, &failure))
        return fetch_now(content, directory, download->cancel, error) &&
               set_index(download, indexer_read_zip(get_worker(download)->indexer, &options, fd,
                                                    download->cancel, error)) &&
               member_reserve_all(content, error);
    if (!error_is(failure, NODE_ERROR_NOT_FOUND)) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    g_clear_pointer(&download->content, content_unref);
    return stream_archive(download, format, error);
}

static bool take_fingerprint(Download *download)
{
    SourceFile *file = download->files->pdata[0];

    /* Only overlays can show one tree in two places. */
    if (download->caller->is_node || file->size < FINGERPRINT_MIN_BYTES)
        return false;
    g_autoptr(GBytes) sum = source_get_checksum(get_worker(download)->sources, download->key->url, file,
                                                download->caller, download->cancel, NULL);
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    uint64_t numbers[] = {file->size, download->owner->uid, download->owner->gid};

    hash_field(checksum, download->caller->user, strlen(download->caller->user));
    hash_field(checksum, numbers, sizeof numbers);
    hash_bytes(checksum, sum);
    g_checksum_get_digest(checksum, download->fingerprint, &(gsize){DB_DIGEST_SIZE});
    download->has_fingerprint = sum != NULL;
    return download->has_fingerprint;
}

/* A gzip tar with the length and the storage's checksum of one that this user has had is not read again. */
static bool find_earlier_upload(Download *download)
{
    if (!take_fingerprint(download))
        return false;
    DbView *view = db_view_new(get_worker(download)->db);
    g_autoptr(Tracker__Place) place =
        db_get(view, DB_DIGESTS, db_key_bytes(download->fingerprint, DB_DIGEST_SIZE));

    db_view_free(view);
    g_autoptr(Content) content =
        place == NULL ? NULL : contents_get(get_worker(download)->contents, place->content_id);

    if (content == NULL || content->disk->store_fd < 0 || !content_is_intact(content))
        return false;
    download->content = g_steal_pointer(&content);
    download->is_shared = true;
    return true;
}

static bool fetch_rest(Download *download, GError **error)
{
    Content *content = download->content;

    if (content->source_bytes > SMALL_SOURCE_BYTES || content->layout->n_parts > 1)
        fetch_fill(content);
    return fetch_now(content, (ByteRange){0, content->layout->blob_bytes}, download->cancel, error) &&
           member_check_all(content, false, download->cancel, error);
}

static bool build(Download *download, GError **error)
{
    const SourceFile *top = download->files->pdata[0];
    ArchiveFormat format = top->is_dir || download->key->type == LOCFS__TYPE__FILE
                               ? ARCHIVE_NONE
                               : archive_format_of(download->name);

    download->source_bytes = top->is_dir ? 0 : top->size;
    if (format == ARCHIVE_TAR || format == ARCHIVE_TAR_GZ)
        return (format == ARCHIVE_TAR_GZ && find_earlier_upload(download)) ||
               stream_archive(download, format, error);
    auto_fd int fd =
        top->is_dir || top->seekable ? start_lazily(download, error) : start_by_copying(download, error);

    if (fd < 0 ||
        !(format == ARCHIVE_NONE ? index_files(download, error) : index_zip(download, format, fd, error)))
        return false;
    if (comes_whole(download)) {
        download->source_bytes = download->content->source_bytes;
        download->filling = download->content;
        return fetch_rest(download, error);
    }
    profile_start(download->content, download->name);
    return true;
}

bool download_run(Download *download, GError **error)
{
    if (!cancel_check(download->cancel, error) || !check_source(download, error))
        return false;
    get_version(download->files, download->version);
    if (build(download, error))
        return true;
    download_discard(download);
    return false;
}

void download_discard(Download *download)
{
    if (download->is_shared || download->content == NULL)
        return;
    cancel_trigger(download->content->cancel);
    blob_remove(download->disk, download->id, NULL);
}

bool download_resume(Download *download, bool *is_stale, GError **error)
{
    if (!content_is_complete(download->content)) {
        if (!check_source(download, error))
            return false;
        *is_stale =
            !download_is_version(download->files, (ProtobufCBinaryData){DB_DIGEST_SIZE, download->version});
        if (*is_stale)
            return error_set(error, NODE_ERROR_CHANGED, "the source was replaced");
    }
    content_set_caller(download->content, download->caller);
    return download->policy != LOCFS__POLICY__EAGER || fetch_rest(download, error);
}
