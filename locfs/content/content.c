#include "locfs/content/content.h"
#include "common/fd.h"
#include "locfs/content/profile.h"
#include <fcntl.h>
#include <sys/stat.h>

static SourceFile **make_files(const Tracker__Layout *layout)
{
    SourceFile **files = g_new(SourceFile *, layout->n_parts);

    for (size_t i = 0; i < layout->n_parts; i++) {
        const Tracker__Part *part = layout->parts[i];
        g_autoptr(GBytes) version = g_bytes_new(part->version.data, part->version.len);

        files[i] = source_file_new(part->path, part->size, part->mtime_ms, version);
    }
    return files;
}

static uint8_t *grow_bits(uint8_t *bits, uint64_t old_count, uint64_t count)
{
    /* One spare byte keeps the set of an empty content from being NULL. */
    bits = g_realloc(bits, bits_size(count) + 1);
    memset(bits + bits_size(old_count), 0, bits_size(count) + 1 - bits_size(old_count));
    return bits;
}

static void set_bit_count(Content *content, uint64_t count)
{
    content->present = grow_bits(content->present, content->n_bits, count);
    content->durable = grow_bits(content->durable, content->n_bits, count);
    content->n_bits = count;
}

static void set_blob_size(Content *content, uint64_t size)
{
    content->layout->blob_bytes = size;
    content->claimed = grow_bits(content->claimed, content->n_chunks, chunk_after(size));
    content->n_chunks = chunk_after(size);
    set_bit_count(content, content->n_chunks);
}

Content *content_new(Disk *disk, uint64_t id, Tracker__Layout *layout, SourceFile **files)
{
    Content *content = g_new0(Content, 1);
    g_autoptr(Account) requester = account_from_message(layout->requester);

    content->worker = disk->worker;
    content->disk = disk;
    content->id = id;
    content->layout = layout;
    content->files = files != NULL ? files : make_files(layout);
    content->authority = url_get_authority(layout->url);
    for (size_t i = 0; i < layout->n_parts; i++)
        content->source_bytes += layout->parts[i]->size;
    content->stored_bytes = content->source_bytes;
    content->cancel = cancel_new();
    content->references = 1;
    content->used_us = g_get_monotonic_time();
    g_rw_lock_init(&content->loans_lock);
    g_mutex_init(&content->lock);
    g_cond_init(&content->progress);
    set_blob_size(content, layout->blob_bytes);
    content->checksums = layout->n_parts == 0 ? NULL : g_new0(uint32_t, content->n_chunks);
    content->caller = caller_new(layout->user, layout->is_public, requester, NULL);
    content->attributes =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)proto_free_Tracker__Attributes);
    content->members = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return content;
}

void content_set_index(Content *content, Index *index)
{
    uint32_t count = index_get_count(index), first_member = 0;

    content->index = index;
    while (first_member < count && !entry_is_zip_member(index_get(index, first_member)))
        first_member++;
    if (first_member < count)
        set_bit_count(content, content->n_chunks + 2 * (uint64_t)count);
}

void content_set_written(Content *content, uint64_t source_bytes, uint64_t blob_bytes)
{
    set_blob_size(content, blob_bytes);
    content->source_bytes = content->fetched_bytes = source_bytes;
    content->stored_bytes = blob_bytes;
    content_mark(content, 0, content->n_chunks);
    bits_fill(content->claimed, 0, content->n_chunks, true);
}

static bool has_kept_unsynced(const Worker *worker, const Tracker__Content *record)
{
    const Disk *disk = disks_find(worker->disks, record->disk);

    return g_str_equal(record->boot_id, worker->settings.boot_id) && disk != NULL &&
           record->disk_failures == disk->history.failures;
}

uint64_t content_record_get_fetched(const Worker *worker, const Tracker__Content *record)
{
    return has_kept_unsynced(worker, record) ? record->fetched_bytes : record->durable_bytes;
}

static void load_presence(Content *content, DbView *view, const Tracker__Content *record)
{
    g_autoptr(Tracker__Presence) presence = db_get(view, DB_PRESENCE, db_key(content->id));
    size_t size = bits_size(content->n_bits);

    content->source_bytes = record->source_bytes;
    content->stored_bytes = record->stored_bytes;
    content->fetched_bytes = content->durable_bytes = size == 0 ? record->source_bytes : 0;
    if (presence == NULL || size == 0 || presence->present.len != size || presence->durable.len != size)
        return;
    memcpy(content->durable, presence->durable.data, size);
    memcpy(content->present,
           has_kept_unsynced(content->worker, record) ? presence->present.data : content->durable, size);
    memcpy(content->claimed, content->present, bits_size(content->n_chunks));
    if (presence->n_checksums == content->n_chunks) {
        g_free(content->checksums);
        content->checksums = g_steal_pointer(&presence->checksums);
    }
    content->fetched_bytes = content_record_get_fetched(content->worker, record);
    content->durable_bytes = record->durable_bytes;
    content->changed_us = g_get_monotonic_time();
}

static void load_attributes(Content *content, DbView *view)
{
    DbKey key = db_key(content->id);

    while (db_next(view, DB_ATTRIBUTES, &key) && db_key_get(&key, 0) == content->id)
        g_hash_table_insert(content->attributes, GUINT_TO_POINTER(db_key_get(&key, 1)),
                            db_get(view, DB_ATTRIBUTES, key));
}

Content *content_load(Worker *worker, DbView *view, uint64_t id)
{
    g_autoptr(Tracker__Content) record = db_get(view, DB_CONTENTS, db_key(id));
    Disk *disk = record == NULL ? NULL : disks_find(worker->disks, record->disk);
    g_autoptr(Tracker__Layout) layout = disk == NULL ? NULL : db_get(view, DB_LAYOUTS, db_key(id));

    if (layout == NULL)
        return NULL;
    g_autoptr(GBytes) bytes = g_bytes_new_take(g_steal_pointer(&layout->index.data), layout->index.len);
    Index *index = index_open(bytes, NULL);

    layout->index.len = 0;
    if (index == NULL)
        return NULL;
    Content *content = content_new(disk, id, g_steal_pointer(&layout), NULL);

    content_set_index(content, index);
    load_presence(content, view, record);
    load_attributes(content, view);
    content->loans = db_get(view, DB_LOANS, db_key(id));
    return content;
}

static void save_layout(const Content *content)
{
    Tracker__Layout layout = *content->layout;

    layout.index.data = (uint8_t *)g_bytes_get_data(index_get_bytes(content->index), &layout.index.len);
    db_put(content->worker->db, DB_LAYOUTS, db_key(content->id), &layout.base);
}

void content_save(Content *content, bool is_new)
{
    Db *db = content->worker->db;
    g_autoptr(Tracker__Content) old = db_get(db_get_batch(db), DB_CONTENTS, db_key(content->id));
    Tracker__Content record = TRACKER__CONTENT__INIT;
    Tracker__Presence presence = TRACKER__PRESENCE__INIT;

    if (old == NULL && !is_new)
        return;
    if (old == NULL)
        save_layout(content);
    else
        record = *old;
    record.id = content->id;
    record.disk = (char *)content->disk->path;
    record.source_bytes = content->source_bytes;
    record.entries = index_get_count(content->index);
    record.boot_id = content->worker->settings.boot_id;
    record.disk_failures = content->disk->history.failures;

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);

    record.stored_bytes = content->stored_bytes;
    record.fetched_bytes = content->fetched_bytes;
    record.durable_bytes = content->durable_bytes;
    presence.present = (ProtobufCBinaryData){bits_size(content->n_bits), content->present};
    presence.durable = (ProtobufCBinaryData){bits_size(content->n_bits), content->durable};
    presence.n_checksums = content->checksums == NULL ? 0 : content->n_chunks;
    presence.checksums = content->checksums;
    records_put_content(db, &record);
    db_put(db, DB_PRESENCE, db_key(content->id), &presence.base);
    content->unsaved = false;
}

Content *content_ref(Content *content)
{
    content->references++;
    return content;
}

void content_unref(Content *content)
{
    if (--content->references > 0)
        return;
    for (size_t i = 0; i < content->layout->n_parts; i++)
        source_file_free(content->files[i]);
    g_free(content->files);
    proto_free_Tracker__Layout(content->layout);
    g_clear_pointer(&content->index, index_free);
    g_free(content->authority);
    cancel_unref(content->cancel);
    g_rw_lock_clear(&content->loans_lock);
    g_clear_pointer(&content->loans, proto_free_Tracker__Loans);
    g_mutex_clear(&content->lock);
    g_cond_clear(&content->progress);
    g_free(content->present);
    g_free(content->durable);
    g_free(content->claimed);
    g_free(content->checksums);
    g_free(content->failure);
    caller_unref(content->caller);
    g_hash_table_unref(content->attributes);
    g_hash_table_unref(content->members);
    g_clear_pointer(&content->fill.predicted, g_array_unref);
    g_clear_pointer(&content->profile, profile_free);
    g_free(content);
}

bool content_is_complete(Content *content)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);

    return bits_find(content->present, 0, content->n_chunks, false) == content->n_chunks;
}

static int64_t get_blob_size(const Content *content, uint64_t id, BlobKind kind)
{
    auto_fd int fd = blob_open(content->disk, id, kind, O_RDONLY, NULL);
    struct stat status;

    return fd >= 0 && fstat(fd, &status) == 0 ? status.st_size : -1;
}

static bool lenders_are_there(const Content *content)
{
    uint64_t checked_id = 0;

    for (size_t i = 0; content->loans != NULL && i < content->loans->n_loans; i++) {
        uint64_t id = content->loans->loans[i]->lender_id;

        if (id != checked_id && get_blob_size(content, id, BLOB_MAIN) <= 0)
            return false;
        checked_id = id;
    }
    return true;
}

static bool has_expanded_members(Content *content)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);

    for (uint64_t bit = content->n_chunks + 1; bit < content->n_bits; bit += 2) {
        if (bits_get(content->present, bit))
            return true;
    }
    return false;
}

bool content_is_intact(Content *content)
{
    g_autoptr(GRWLockReaderLocker) locker = g_rw_lock_reader_locker_new(&content->loans_lock);
    const Tracker__Loan *whole = content_find_loan(content, INDEX_ROOT);
    int64_t size = get_blob_size(content, whole == NULL ? content->id : whole->lender_id, BLOB_MAIN);

    return size == (int64_t)content->layout->blob_bytes && lenders_are_there(content) &&
           (content->layout->n_parts > 0 || content_is_complete(content)) &&
           (!has_expanded_members(content) || get_blob_size(content, content->id, BLOB_EXPANDED) > 0);
}

static int compare_loan(const void *entry, const void *loan)
{
    uint32_t wanted = *(const uint32_t *)entry, found = (*(Tracker__Loan *const *)loan)->entry;

    return (wanted > found) - (wanted < found);
}

const Tracker__Loan *content_find_loan(const Content *content, uint32_t entry)
{
    const Tracker__Loans *loans = content->loans;
    Tracker__Loan **found =
        loans == NULL ? NULL : bsearch(&entry, loans->loans, loans->n_loans, sizeof(void *), compare_loan);

    return found == NULL ? NULL : *found;
}

int content_open_blob(const Content *content, GError **error)
{
    const Tracker__Loan *whole = content_find_loan(content, INDEX_ROOT);

    return blob_open(content->disk, whole == NULL ? content->id : whole->lender_id, BLOB_MAIN, O_RDONLY,
                     error);
}

void content_set_caller(Content *content, Caller *caller)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);
    Caller *old = content->caller;

    content->caller = caller_ref(caller);
    caller_unref(old);
}

void content_forget_unsynced(Content *content)
{
    for (size_t i = 0; i < bits_size(content->n_chunks); i++)
        content->claimed[i] &= (uint8_t)~(content->present[i] ^ content->durable[i]);
    memcpy(content->present, content->durable, bits_size(content->n_bits));
    content->fetched_bytes = content->durable_bytes;
    content->unsaved = true;
}

void content_mark(Content *content, uint64_t first_bit, uint64_t end_bit)
{
    bits_fill(content->present, first_bit, end_bit, true);
    content->unsaved = true;
    content->changed_us = g_get_monotonic_time();
}

bool content_has(const Content *content, ByteRange range)
{
    uint64_t end = MIN(chunk_after(range.offset + range.size), content->n_chunks);

    return range.size == 0 || bits_find(content->present, chunk_of(range.offset), end, false) == end;
}
