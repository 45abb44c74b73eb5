#include "locfs/content/profile.h"

enum {
    /* Smaller contents arrive in a run or two, in any order. */
    MIN_CONTENT_BYTES = 16 << 20,
    MAX_READS = 2048,
    LEARNING_S = 60,
    /* Profiles share slots by hash, which bounds the table. A clash costs only a bad prediction. */
    N_SLOTS = 4096,
    /* A request costs about as much as fetching a gap of this size. */
    MERGE_GAP_BYTES = 256 << 10,
    /* A jar's central directory is seldom more than this part of it. */
    JAR_DIRECTORY_FRACTION = 16,
};

struct Profile {
    uint64_t slot;
    int64_t until_us;
    uint8_t *touched; /* chunks */
    GArray *reads;    /* Tracker__Profile__Read */
};

/* Uploads are told apart by numbers in their names, as in __spark_libs__123.zip. */
static uint64_t get_slot(const char *user, const char *name)
{
    uint32_t hash = g_str_hash(user);

    for (const char *c = name; *c != '\0'; c++) {
        if (!g_ascii_isdigit(*c))
            hash = hash * 33 + (unsigned char)*c;
    }
    return hash % N_SLOTS;
}

static uint32_t hash_path(const Index *index, uint32_t number)
{
    uint32_t hash = 0;

    for (; number != INDEX_ROOT; number = index_get(index, number)->parent)
        hash = hash * 1000003 + g_str_hash(index_get_name(index, index_get(index, number)));
    return hash;
}

static void predict(GArray *ranges, ByteRange range)
{
    ByteRange *last = ranges->len == 0 ? NULL : &g_array_index(ranges, ByteRange, ranges->len - 1);

    if (last != NULL && range.offset <= last->offset + last->size + MERGE_GAP_BYTES &&
        last->offset <= range.offset + range.size + MERGE_GAP_BYTES) {
        uint64_t end = MAX(last->offset + last->size, range.offset + range.size);

        last->offset = MIN(last->offset, range.offset);
        last->size = end - last->offset;
    } else {
        g_array_append_val(ranges, range);
    }
}

static bool has_bytes(const IndexEntry *entry)
{
    return entry->kind == INDEX_PLAIN || entry_is_zip_member(entry);
}

static void predict_learned(const Index *index, const Tracker__Profile *learned, GArray *ranges)
{
    g_autoptr(GHashTable) entries = g_hash_table_new(NULL, NULL);

    for (uint32_t number = 0; number < index_get_count(index); number++) {
        if (has_bytes(index_get(index, number)))
            g_hash_table_insert(entries, GUINT_TO_POINTER(hash_path(index, number)),
                                (void *)index_get(index, number));
    }
    for (size_t i = 0; i < learned->n_reads; i++) {
        const Tracker__Profile__Read *read = learned->reads[i];
        const IndexEntry *entry = g_hash_table_lookup(entries, GUINT_TO_POINTER(read->entry));

        if (entry != NULL)
            predict(ranges, (ByteRange){entry->offset + read->offset, read->size});
    }
}

static void predict_jar_directory(const IndexEntry *entry, GArray *ranges)
{
    uint64_t size = entry->kind == INDEX_PLAIN ? entry->size : entry->packed_size + CHUNK_SIZE / 16;
    uint64_t tail = MIN(size, MAX(size / JAR_DIRECTORY_FRACTION, CHUNK_SIZE));

    /* A member cannot be read without its local header. */
    if (entry->kind != INDEX_PLAIN)
        predict(ranges, (ByteRange){entry->offset, 1});
    predict(ranges, (ByteRange){entry->offset + size - tail, tail});
}

/* A JVM reads the directory at the end of each jar on its class path before anything else. */
static void predict_jar_directories(const Index *index, const char *name, GArray *ranges)
{
    for (uint32_t number = 0; number < index_get_count(index); number++) {
        const IndexEntry *entry = index_get(index, number);

        if (has_bytes(entry) && entry->size > 0 &&
            g_str_has_suffix(number == INDEX_ROOT ? name : index_get_name(index, entry), ".jar"))
            predict_jar_directory(entry, ranges);
    }
}

static GArray *reverse(const GArray *ranges)
{
    GArray *reversed = g_array_sized_new(false, false, sizeof(ByteRange), ranges->len);

    for (unsigned i = ranges->len; i > 0; i--)
        g_array_append_val(reversed, g_array_index(ranges, ByteRange, i - 1));
    return reversed;
}

void profile_start(Content *content, const char *name)
{
    g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(ByteRange));

    if (content->layout->n_parts == 0 || content->source_bytes < MIN_CONTENT_BYTES)
        return;
    Profile *profile = g_new(Profile, 1);

    *profile = (Profile){.slot = get_slot(content->layout->user, name),
                         .until_us = g_get_monotonic_time() + LEARNING_S * G_TIME_SPAN_SECOND,
                         .touched = g_malloc0(bits_size(content->n_chunks)),
                         .reads = g_array_new(false, false, sizeof(Tracker__Profile__Read))};

    g_autoptr(DbView) view = db_view_new(content->worker->db);
    g_autoptr(Tracker__Profile) learned = db_get(view, DB_PROFILES, db_key(profile->slot));

    if (learned != NULL)
        predict_learned(content->index, learned, ranges);
    if (ranges->len == 0)
        predict_jar_directories(content->index, name, ranges);
    content->profile = profile;
    content->fill.predicted = ranges->len > 0 ? reverse(ranges) : NULL;
}

void profile_free(Profile *profile)
{
    g_free(profile->touched);
    g_array_unref(profile->reads);
    g_free(profile);
}

void profile_note(Content *content, uint32_t entry, ByteRange range)
{
    Profile *profile = content->profile;
    uint64_t end = MIN(chunk_after(range.offset + range.size), content->n_chunks);

    if (profile == NULL || bits_find(profile->touched, chunk_of(range.offset), end, false) == end)
        return;
    Tracker__Profile__Read read = TRACKER__PROFILE__READ__INIT;
    Tracker__Profile__Read *last =
        profile->reads->len == 0
            ? NULL
            : &g_array_index(profile->reads, Tracker__Profile__Read, profile->reads->len - 1);

    bits_fill(profile->touched, chunk_of(range.offset), end, true);
    read.entry = hash_path(content->index, entry);
    read.offset = range.offset - index_get(content->index, entry)->offset;
    read.size = (uint32_t)MIN(range.size, INT32_MAX);
    if (last != NULL && last->entry == read.entry && last->size < INT32_MAX && read.offset >= last->offset &&
        read.offset <= last->offset + last->size + CHUNK_SIZE)
        last->size = (uint32_t)MIN(MAX(read.offset + read.size - last->offset, last->size), INT32_MAX);
    else if (profile->reads->len < MAX_READS)
        g_array_append_val(profile->reads, read);
}

static void store(Db *db, const Profile *profile)
{
    Tracker__Profile record = TRACKER__PROFILE__INIT;
    g_autofree Tracker__Profile__Read **reads = g_new(Tracker__Profile__Read *, profile->reads->len);

    for (unsigned i = 0; i < profile->reads->len; i++)
        reads[i] = &g_array_index(profile->reads, Tracker__Profile__Read, i);
    record.n_reads = profile->reads->len;
    record.reads = reads;
    db_put(db, DB_PROFILES, db_key(profile->slot), &record.base);
    db_commit_soon(db, NULL, NULL);
}

bool profile_finish(Content *content, bool now)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&content->lock);
    Profile *profile = content->profile;

    if (profile == NULL || (!now && g_get_monotonic_time() < profile->until_us))
        return profile != NULL;
    if (profile->reads->len > 0)
        store(content->worker->db, profile);
    g_clear_pointer(&content->profile, profile_free);
    return false;
}
