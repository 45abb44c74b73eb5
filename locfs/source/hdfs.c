/* hdfs: sources.
 *
 * A version is the file's id, length and time, and a hash of its block ids, all from one answer of the
 * NameNode. Locations are accepted only for those blocks. Truncating and appending change a block's bytes and
 * keep its id, so the time is looked at again after each read. */
#include "common/error.h"
#include "locfs/source/backend.h"
#include "locfs/source/kms.h"
#include "proto/hdfs/erasure.h"
#include "proto/hdfs/reader.h"
#include "proto/ipc/cipher.h"
#include <string.h>

PROTO_AUTOPTR(Hdfs__GetLocatedFileInfoResponse)
PROTO_AUTOPTR(Hdfs__GetListingResponse)

/* All that reading needs. Immutable and reference-counted. */
typedef struct {
    Hdfs__LocatedBlocks *blocks;
    GBytes *key; /* in an encryption zone */
} Access;

static void access_clear(void *data)
{
    Access *access = data;

    g_clear_pointer(&access->blocks, proto_free_Hdfs__LocatedBlocks);
    g_bytes_unref(access->key);
}

static void access_unref(Access *access)
{
    g_atomic_rc_box_release_full(access, access_clear);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Access, access_unref)

static void reader_clear(HdfsReader *reader)
{
    namenode_unref(reader->namenode);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HdfsReader, reader_clear)

/* Its namenode is NULL after a failure. */
static HdfsReader make_reader(Visit *visit, GError **error)
{
    return (HdfsReader){hdfs_get_namenode(visit->sources->hdfs, visit->url.authority, error), &visit->caller,
                        visit->cancel};
}

static void *call(Visit *visit, const char *method, const ProtobufCMessage *request,
                  const ProtobufCMessageDescriptor *type, GError **error)
{
    g_auto(HdfsReader) reader = make_reader(visit, error);

    if (reader.namenode == NULL)
        return NULL;
    return namenode_call(reader.namenode, reader.caller, method, request, type, reader.cancel, NULL, error);
}

static char *hash_blocks(const Hdfs__LocatedBlocks *blocks)
{
    g_autoptr(GByteArray) ids = g_byte_array_new();

    for (size_t i = 0; blocks != NULL && i < blocks->n_blocks; i++) {
        writable_put_text(ids, blocks->blocks[i]->b->pool_id);
        writable_put_u64(ids, blocks->blocks[i]->b->block_id);
        writable_put_u64(ids, blocks->blocks[i]->b->num_bytes);
    }
    return g_compute_checksum_for_data(G_CHECKSUM_SHA256, ids->data, ids->len);
}

static SourceFile *make_file(const Hdfs__HdfsFileStatus *status, const char *blocks_hash)
{
    return backend_new_file(status->file_type == HDFS__HDFS_FILE_STATUS__FILE_TYPE__IS_DIR,
                            status->permission->perm, status->length, (int64_t)status->modification_time,
                            "%" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT " %s",
                            status->file_id, status->length, status->modification_time, blocks_hash);
}

static SourceFile *parse_status(const Hdfs__HdfsFileStatus *status, const char *path, GError **error)
{
    if (status->file_type == HDFS__HDFS_FILE_STATUS__FILE_TYPE__IS_SYMLINK) {
        error_format(error, NODE_ERROR_UNSUPPORTED, "%s is an HDFS symlink, which is not supported", path);
        return NULL;
    }
    if (status->locations != NULL && status->locations->under_construction) {
        error_format(error, NODE_ERROR_CHANGED, "%s is still being written", path);
        return NULL;
    }
    g_autofree char *blocks_hash = hash_blocks(status->locations);
    return make_file(status, blocks_hash);
}

static SourceFile *describe(Visit *visit, const char *path, GError **error)
{
    Hdfs__GetLocatedFileInfoRequest request = HDFS__GET_LOCATED_FILE_INFO_REQUEST__INIT;

    /* This call could bring block tokens too, but it does not check that the caller may read. */
    request.src = (char *)path;
    g_autoptr(Hdfs__GetLocatedFileInfoResponse) response = call(
        visit, "getLocatedFileInfo", &request.base, &hdfs__get_located_file_info_response__descriptor, error);
    if (response == NULL)
        return NULL;
    if (response->fs == NULL) {
        error_format(error, NODE_ERROR_NOT_FOUND, "File does not exist: %s", path);
        return NULL;
    }
    return parse_status(response->fs, path, error);
}

static bool add_page(const Hdfs__DirectoryListing *page, const char *path, GPtrArray *children,
                     GError **error)
{
    for (size_t i = 0; i < page->n_partial_listing; i++) {
        const Hdfs__HdfsFileStatus *status = page->partial_listing[i];
        g_autoptr(GString) name = g_string_new_len((const char *)status->path.data, (gssize)status->path.len);
        g_autofree char *child_path = url_join_path(path, name->str);
        SourceFile *child = parse_status(status, child_path, error);

        if (child == NULL || !backend_add_child(children, child, name->str, error))
            return false;
    }
    return true;
}

static bool list(Visit *visit, const char *path, GPtrArray *children, GError **error)
{
    Hdfs__GetListingRequest request = HDFS__GET_LISTING_REQUEST__INIT;

    request.src = (char *)path;
    request.need_location = true;
    for (;;) {
        g_autoptr(Hdfs__GetListingResponse) response =
            call(visit, "getListing", &request.base, &hdfs__get_listing_response__descriptor, error);

        if (response == NULL)
            return false;
        if (response->dir_list == NULL)
            return error_set(error, NODE_ERROR_NOT_FOUND, "File does not exist: %s", path);
        if (!add_page(response->dir_list, path, children, error))
            return false;
        if (response->dir_list->remaining_entries == 0 || response->dir_list->n_partial_listing == 0)
            return true;
        char *last = ((SourceFile *)children->pdata[children->len - 1])->path;
        request.start_after = (ProtobufCBinaryData){strlen(last), (uint8_t *)last};
    }
}

static bool get_mode(Visit *visit, const char *path, unsigned *mode, GError **error)
{
    g_autoptr(SourceFile) directory = describe(visit, path, error);

    *mode = directory != NULL ? directory->handle->mode : 0;
    return directory != NULL;
}

/* One attempt to find the checked version of a file under `path`. */
typedef void *(*FindFunc)(const HdfsReader *reader, const char *path, const SourceFile *file,
                          const char *blocks_hash, GError **error);

/* Looks under the file's own path, and then under its id, which follows a rename. */
static void *find(const HdfsReader *reader, const char *path, const SourceFile *file, FindFunc attempt,
                  GError **error)
{
    Slice bytes = slice_of_bytes(file->version);
    g_autofree char *version = g_strdup_printf("%.*s", (int)bytes.size, (const char *)bytes.data);
    const char *space = strrchr(version, ' ');
    const char *blocks_hash = space != NULL ? space + 1 : "";
    g_autoptr(GError) failure = NULL;
    void *found = attempt(reader, path, file, blocks_hash, &failure);

    if (error_is(failure, NODE_ERROR_NOT_FOUND) || error_is(failure, NODE_ERROR_CHANGED)) {
        g_autofree char *by_id =
            g_strdup_printf("/.reserved/.inodes/%.*s", (int)strcspn(version, " "), version);

        found = attempt(reader, by_id, file, blocks_hash, NULL);
    }
    if (found == NULL && cancel_check(reader->cancel, error))
        g_propagate_error(error, g_steal_pointer(&failure));
    return found;
}

static void *find_blocks(const HdfsReader *reader, const char *path, const SourceFile *,
                         const char *blocks_hash, GError **error)
{
    g_autoptr(Hdfs__LocatedBlocks) blocks = hdfs_locate(reader, path, error);
    if (blocks == NULL)
        return NULL;

    g_autofree char *hash = hash_blocks(blocks);
    if (!g_str_equal(hash, blocks_hash)) {
        error_format(error, NODE_ERROR_CHANGED,
                     "changed on src filesystem while it was being read: it has other blocks now");
        return NULL;
    }
    return g_steal_pointer(&blocks);
}

static void *find_status(const HdfsReader *reader, const char *path, const SourceFile *file,
                         const char *blocks_hash, GError **error)
{
    g_autoptr(Hdfs__HdfsFileStatus) status =
        namenode_get_status(reader->namenode, reader->caller, path, reader->cancel, error);
    g_autoptr(SourceFile) now = status == NULL ? NULL : make_file(status, blocks_hash);

    return now != NULL && backend_compare(file, now, error) ? g_steal_pointer(&status) : NULL;
}

static bool confirm_version(const HdfsReader *reader, const char *path, const SourceFile *file,
                            GError **error)
{
    g_autoptr(Hdfs__HdfsFileStatus) status = find(reader, path, file, find_status, error);

    return status != NULL;
}

static Access *request_access(Visit *visit, const HdfsReader *reader, const char *path,
                              const SourceFile *file, GError **error)
{
    g_autoptr(Access) access = g_atomic_rc_box_new0(Access);
    Erasure erasure;

    access->blocks = find(reader, path, file, find_blocks, error);
    if (access->blocks == NULL || (access->blocks->ec_policy != NULL &&
                                   !erasure_from_policy(access->blocks->ec_policy, &erasure, error)))
        return NULL;

    const Hdfs__FileEncryptionInfo *info = access->blocks->file_encryption_info;
    if (info == NULL)
        return g_steal_pointer(&access);
    if (info->suite != HDFS__CIPHER_SUITE__AES_CTR_NOPADDING ||
        info->crypto_protocol_version != HDFS__CRYPTO_PROTOCOL_VERSION__ENCRYPTION_ZONES) {
        error_format(error, NODE_ERROR_UNSUPPORTED, "%s is encrypted with a cipher other than AES-CTR", path);
        return NULL;
    }
    access->key = kms_decrypt_key(visit, reader->namenode, info, error);
    return access->key != NULL ? g_steal_pointer(&access) : NULL;
}

/* With NULL, makes the next read ask the NameNode again. */
static void remember(SourceHandle *handle, Access *access)
{
    g_mutex_lock(&handle->lock);
    if (handle->state != NULL)
        access_unref(handle->state);
    handle->state = access != NULL ? g_atomic_rc_box_acquire(access) : NULL;
    handle->free_state = (GDestroyNotify)access_unref;
    g_mutex_unlock(&handle->lock);
}

static Access *get_access(Visit *visit, const HdfsReader *reader, const char *path, SourceFile *file,
                          GError **error)
{
    if (reader->namenode == NULL)
        return NULL;
    g_mutex_lock(&file->handle->lock);
    Access *access = file->handle->state != NULL ? g_atomic_rc_box_acquire(file->handle->state) : NULL;
    g_mutex_unlock(&file->handle->lock);

    if (access == NULL) {
        access = request_access(visit, reader, path, file, error);
        remember(file->handle, access);
    }
    return access;
}

static bool admit(Visit *visit, const char *path, SourceFile *file, GError **error)
{
    g_auto(HdfsReader) reader = make_reader(visit, error);
    g_autoptr(Access) access = get_access(visit, &reader, path, file, error);

    return access != NULL;
}

typedef struct {
    Cipher *cipher;
    GByteArray *plain;
    Sink *sink;
} Decryption;

static bool decrypt(void *data, const void *bytes, size_t size, GError **error)
{
    Decryption *decryption = data;

    g_byte_array_set_size(decryption->plain, (guint)size);
    cipher_apply(decryption->cipher, bytes, decryption->plain->data, size);
    return sink_write(decryption->sink, decryption->plain->data, size, error);
}

static bool transfer(const HdfsReader *reader, const Access *access, uint64_t offset, uint64_t length,
                     Sink *sink, GError **error)
{
    if (access->key == NULL)
        return hdfs_read(reader, access->blocks, offset, length, sink, error);

    const ProtobufCBinaryData *iv = &access->blocks->file_encryption_info->iv;
    g_autoptr(Cipher) cipher =
        cipher_new(slice_of_bytes(access->key), (Slice){iv->data, iv->len}, offset, error);
    g_autoptr(GByteArray) plain = g_byte_array_new();
    Decryption decryption = {cipher, plain, sink};

    return cipher != NULL &&
           hdfs_read(reader, access->blocks, offset, length, &(Sink){decrypt, &decryption}, error);
}

static bool read_range(Visit *visit, const char *path, SourceFile *file, uint64_t offset, uint64_t length,
                       Sink *sink, GError **error)
{
    g_auto(HdfsReader) reader = make_reader(visit, error);
    g_autoptr(Access) access = get_access(visit, &reader, path, file, error);

    if (access == NULL)
        return false;
    if (!transfer(&reader, access, offset, length, sink, error)) {
        /* The blocks may have moved, or their tokens expired. */
        if (!sink->failed && cancel_check(visit->cancel, NULL))
            remember(file->handle, NULL);
        return false;
    }
    return confirm_version(&reader, path, file, error);
}

static char *get_checksum(Visit *visit, const char *path, SourceFile *file, GError **error)
{
    g_auto(HdfsReader) reader = make_reader(visit, error);
    g_autoptr(Access) access = get_access(visit, &reader, path, file, error);
    g_autofree char *checksum = access == NULL ? NULL : hdfs_get_checksum(&reader, access->blocks, error);

    return checksum != NULL && confirm_version(&reader, path, file, error) ? g_steal_pointer(&checksum)
                                                                           : NULL;
}

const Backend hdfs_backend = {.describe = describe,
                              .list = list,
                              .admit = admit,
                              .get_mode = get_mode,
                              .read = read_range,
                              .get_checksum = get_checksum};
