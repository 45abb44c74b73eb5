#include "locfs/content/member.h"
#include "common/error.h"
#include "common/fd.h"
#include "locfs/content/contents.h"
#include <fcntl.h>

/* A large member that has been read, until it has been checked. */
typedef struct {
    ByteRange packed;
    uint64_t served_bytes;
    bool is_irregular, checking;
} Member;

typedef struct {
    Content *content;
    uint32_t number;
} Check;

static uint64_t checked_bit(const Content *content, uint32_t number)
{
    return content->n_chunks + 2 * (uint64_t)number;
}

static uint64_t expanded_bit(const Content *content, uint32_t number)
{
    return checked_bit(content, number) + 1;
}

static bool get_bit(Content *content, uint64_t bit)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);

    return bits_get(content->present, bit);
}

static bool is_here(Content *content, ByteRange range)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);

    return content_has(content, range);
}

void member_place_clear(MemberPlace *place)
{
    fd_clear(&place->fd);
}

bool member_blame(const Content *content, uint32_t number, GError **error)
{
    g_prefix_error(error, "member %s: ", index_get_name(content->index, index_get(content->index, number)));
    return false;
}

bool member_locate(Content *content, uint32_t number, MemberPlace *place, ByteRange *missing, GError **error)
{
    const IndexEntry *entry = index_get(content->index, number);
    const Tracker__Loan *loan = content_find_loan(content, number);
    uint64_t zip_size = content->layout->blob_bytes;

    if (loan != NULL) {
        *place = (MemberPlace){.fd = blob_open(content->disk, loan->lender_id, BLOB_MAIN, O_RDONLY, error),
                               .zip = {loan->offset, loan->block_size},
                               .is_borrowed = true};
        return place->fd >= 0;
    }
    *missing = (ByteRange){entry->offset, ZIP_HEADER_SIZE};
    if (!is_here(content, *missing))
        return false;
    *place = (MemberPlace){.fd = content_open_blob(content, error)};
    return place->fd >= 0 && zip_get_header_range(place->fd, zip_size, entry, missing, error) &&
           is_here(content, *missing) &&
           zip_open_member(place->fd, zip_size, content->index, entry, &place->zip, error);
}

typedef struct {
    char *at;
    uint64_t room;
} Buffer;

static bool copy_bytes(void *data, const void *bytes, size_t size, GError **error)
{
    Buffer *buffer = data;

    if (size > buffer->room)
        return error_set(error, NODE_ERROR_CORRUPT, "it is longer than the central directory says");
    buffer->at = mempcpy(buffer->at, bytes, size);
    buffer->room -= size;
    return true;
}

bool member_decode(const IndexEntry *entry, const MemberPlace *place, void *buffer, GError **error)
{
    Buffer output = {buffer, entry->size};
    ZipMember inflated = {.data_offset = place->zip.data_offset};

    return zip_expand_member(place->fd, entry, &inflated, buffer == NULL ? NULL : copy_bytes, &output, error);
}

static bool is_readable_in_place(const IndexEntry *entry, const MemberPlace *place)
{
    return entry->kind == INDEX_ZIP_STORED || place->zip.block_size != 0;
}

static Member *get_member(Content *content, uint32_t number)
{
    Member *member = g_hash_table_lookup(content->members, GUINT_TO_POINTER(number));

    if (member == NULL) {
        member = g_new0(Member, 1);
        g_hash_table_insert(content->members, GUINT_TO_POINTER(number), member);
    }
    return member;
}

MemberAccess member_get_access(Content *content, uint32_t number, const MemberPlace *place)
{
    const IndexEntry *entry = index_get(content->index, number);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);
    const Member *member = g_hash_table_lookup(content->members, GUINT_TO_POINTER(number));

    if (bits_get(content->present, expanded_bit(content, number)))
        return MEMBER_EXPANDED;
    return is_readable_in_place(entry, place) && (member == NULL || !member->is_irregular)
               ? MEMBER_IN_PLACE
               : MEMBER_NEEDS_CHECK;
}

typedef struct {
    const Disk *disk;
    int fd;
    uint64_t offset;
} Expansion;

static bool write_expanded(void *data, const void *bytes, size_t size, GError **error)
{
    Expansion *expansion = data;

    expansion->offset += size;
    return fd_write_at(expansion->fd, bytes, size, expansion->offset - size) ||
           blob_fail(expansion->disk, "write", error);
}

static bool expand(Content *content, const IndexEntry *entry, const MemberPlace *place, GError **error)
{
    auto_fd int fd = blob_open(content->disk, content->id, BLOB_EXPANDED, O_WRONLY | O_CREAT, error);
    Expansion expansion = {content->disk, fd, entry->expanded_offset};
    ZipMember inflated = {.data_offset = place->zip.data_offset};

    return fd >= 0 && zip_expand_member(place->fd, entry, &inflated, write_expanded, &expansion, error);
}

static bool was_reserved(const IndexEntry *entry)
{
    return entry->kind == INDEX_ZIP_DEFLATED && entry->size > MEMBER_SMALL_BYTES &&
           entry->packed_size < entry->size;
}

static bool check_large(Content *content, uint32_t number, const MemberPlace *place, GError **error)
{
    const IndexEntry *entry = index_get(content->index, number);
    g_autoptr(GError) failure = NULL;
    bool in_place = is_readable_in_place(entry, place) &&
                    zip_expand_member(place->fd, entry, &place->zip, NULL, NULL, &failure);

    if (failure != NULL && !error_is(failure, NODE_ERROR_UNSUPPORTED)) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    if (!in_place && !expand(content, entry, place, error))
        return false;

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);

    if (!in_place && !was_reserved(entry) && !bits_get(content->present, expanded_bit(content, number)))
        content->stored_bytes += entry->size;
    content_mark(content, checked_bit(content, number), expanded_bit(content, number) + !in_place);
    return true;
}

/* Succeeds, doing nothing, for a member that is not all here. */
static bool check(Content *content, uint32_t number, GError **error)
{
    g_autoptr(GRWLockReaderLocker) locker = g_rw_lock_reader_locker_new(&content->loans_lock);
    const IndexEntry *entry = index_get(content->index, number);
    g_auto(MemberPlace) place = {.fd = -1};
    g_autoptr(GError) failure = NULL;
    ByteRange missing;

    if (member_locate(content, number, &place, &missing, &failure) &&
        (place.is_borrowed || is_here(content, (ByteRange){place.zip.data_offset, entry->packed_size}))) {
        if (entry->size <= MEMBER_SMALL_BYTES)
            member_decode(entry, &place, NULL, &failure);
        else
            check_large(content, number, &place, &failure);
    }
    if (failure == NULL)
        return true;
    g_propagate_error(error, g_steal_pointer(&failure));
    return member_blame(content, number, error);
}

static void run_check(void *data)
{
    g_autofree Check *job = data;
    g_autoptr(Content) content = job->content;
    g_autoptr(GError) error = NULL;

    if (!check(content, job->number, &error))
        contents_report_breakage(content, error);
    g_mutex_lock(&content->lock);
    g_autofree Member *member = get_member(content, job->number);

    g_hash_table_steal(content->members, GUINT_TO_POINTER(job->number));
    /* No more of a damaged member is served. */
    if (error != NULL)
        get_member(content, job->number)->is_irregular = true;
    g_mutex_unlock(&content->lock);
    fetch_signal(content, member);
}

static void start_check(Content *content, uint32_t number, Member *member, int priority)
{
    if (member->checking)
        return;
    Check *job = g_new(Check, 1);

    member->checking = true;
    *job = (Check){content_ref(content), number};
    disk_submit(content->disk, priority, run_check, NULL, job);
}

static void check_if_whole(void *number, void *data, void *content)
{
    Member *member = data;

    if (member->served_bytes > 0 && content_has(content, member->packed))
        start_check(content, GPOINTER_TO_UINT(number), member, PRIORITY_BACKGROUND);
}

bool member_admit_read(Content *content, uint32_t number, const MemberPlace *place, uint64_t size)
{
    const IndexEntry *entry = index_get(content->index, number);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);

    if (bits_get(content->present, checked_bit(content, number)))
        return !bits_get(content->present, expanded_bit(content, number));
    Member *member = get_member(content, number);

    if (member->is_irregular || member->served_bytes + size >= entry->size)
        return false;
    member->packed = (ByteRange){place->zip.data_offset, place->is_borrowed ? 0 : entry->packed_size};
    member->served_bytes += size;
    check_if_whole(GUINT_TO_POINTER(number), member, content);
    return true;
}

void member_note_irregular(Content *content, uint32_t number)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);

    get_member(content, number)->is_irregular = true;
}

void member_await_check(Content *content, uint32_t number, Want *want)
{
    g_mutex_lock(&content->lock);
    ContentHealth health = content->health;

    if (health == CONTENT_GOOD) {
        Member *member = get_member(content, number);

        fetch_await_event(content, want, member);
        start_check(content, number, member, PRIORITY_BLOCKED);
    } else if (health == CONTENT_BREAKING) {
        fetch_await_event(content, want, &content->health);
    }
    g_mutex_unlock(&content->lock);
    if (health == CONTENT_BROKEN)
        want->wake(want, WANT_FAILED);
}

void member_check_completed(Content *content)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);

    g_hash_table_foreach(content->members, check_if_whole, content);
}

static bool check_expanded(Content *content, uint32_t number, GError **error)
{
    const IndexEntry *entry = index_get(content->index, number);
    auto_fd int fd = blob_open(content->disk, content->id, BLOB_EXPANDED, O_RDONLY, error);
    IndexEntry stored = *entry;

    stored.kind = INDEX_ZIP_STORED;
    stored.packed_size = entry->size;
    return (fd >= 0 && zip_expand_member(fd, &stored, &(ZipMember){.data_offset = entry->expanded_offset},
                                         NULL, NULL, error)) ||
           member_blame(content, number, error);
}

bool member_check_all(Content *content, bool again, Cancel *cancel, GError **error)
{
    for (uint32_t number = 0; number < index_get_count(content->index); number++) {
        if (!entry_is_zip_member(index_get(content->index, number)) ||
            (!again && get_bit(content, checked_bit(content, number))))
            continue;
        bool expanded = get_bit(content, expanded_bit(content, number));

        if (!cancel_check(cancel, error) || !(expanded ? check_expanded : check)(content, number, error))
            return false;
    }
    return true;
}

bool member_reserve_all(Content *content, GError **error)
{
    auto_fd int fd = -1;

    for (uint32_t number = 0; number < index_get_count(content->index); number++) {
        const IndexEntry *entry = index_get(content->index, number);

        if (!was_reserved(entry))
            continue;
        if (fd < 0)
            fd = blob_open(content->disk, content->id, BLOB_EXPANDED, O_WRONLY | O_CREAT | O_TRUNC, error);
        if (fd < 0 || !blob_reserve(content->disk, fd, entry->expanded_offset, entry->size, error))
            return false;
        content->stored_bytes += entry->size;
    }
    return true;
}
