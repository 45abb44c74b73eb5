/* TFile: blocks of key-value records, then three blocks that index them, then an index of those three.
 * A container is one record, whose value is the name, length and bytes of each of its files. */
#include "nmd/logs/format.h"
#include "nmd/logs/java_stream.h"
#include "proto/ipc/writable.h"
#include <inttypes.h>
#include <string.h>

enum {
    MIN_BLOCK_SIZE = 256 * 1024,
    CHUNK_SIZE = 1024 * 1024,
    VERSION_1_0 = 0x00010000,
    LOG_VERSION = 1,
    LONG_NUMBER = 0x87,
    N_META_BLOCKS = 3,
};

static const uint8_t magic[] = {0xd1, 0x11, 0xd3, 0x68, 0x91, 0xb5, 0xd7, 0xb6,
                                0x39, 0xdf, 0x41, 0x40, 0x92, 0xba, 0xe1, 0x50};

typedef struct {
    NmLogOutput *output;
    bool compress;
    GByteArray *scratch;
    char *key; /* of the open record, or NULL */
    int64_t n_records, n_blocks;
    int64_t block_records, block_size; /* of the open block */
    GByteArray *key_index, *regions;
} TFile;

/* TFile's own variable-length integer. Readers take its longest form for any value. */
static void put_number(GByteArray *out, int64_t value)
{
    bool small = value >= -32 && value <= 127;
    uint8_t first = small ? (uint8_t)value : LONG_NUMBER;

    g_byte_array_append(out, &first, 1);
    if (!small)
        writable_put_u64(out, value);
}

static void put_sized(GByteArray *out, const void *data, size_t size)
{
    put_number(out, (int64_t)size);
    g_byte_array_append(out, data, size);
}

static void put_name(GByteArray *out, const char *name)
{
    put_sized(out, name, strlen(name));
}

static void put_key(GByteArray *out, const char *key)
{
    g_autoptr(GByteArray) encoded = g_byte_array_new();

    nm_java_put_utf(encoded, key);
    put_sized(out, encoded->data, encoded->len);
}

static void put_region(GByteArray *out, NmLogRegion region)
{
    put_number(out, region.offset);
    put_number(out, region.stored_size);
    put_number(out, region.raw_size);
}

static void flush_scratch(TFile *file)
{
    nm_log_output_write(file->output, file->scratch->data, file->scratch->len);
    g_byte_array_set_size(file->scratch, 0);
}

/* An entry of the key index: the key of the open record and, unless it is negative, a count. */
static void index_key(TFile *file, int64_t count)
{
    g_autoptr(GByteArray) entry = g_byte_array_new();

    put_key(entry, file->key);
    if (count >= 0)
        put_number(entry, count);
    put_sized(file->key_index, entry->data, entry->len);
}

static void begin_record(TFile *file, const char *key)
{
    file->key = g_strdup(key);
    if (file->n_records++ == 0)
        index_key(file, -1);
    if (file->block_records++ == 0)
        nm_log_output_begin_region(file->output, file->compress);
    put_key(file->scratch, key);
}

/* A value is a run of chunks. A negative length says that another follows, and ours end with an empty one. */
static void begin_chunk(TFile *file, int64_t size)
{
    put_number(file->scratch, -size);
    file->block_size += size;
}

static void end_record(TFile *file, bool is_last)
{
    begin_chunk(file, 0);
    flush_scratch(file);
    if (is_last || file->block_size >= MIN_BLOCK_SIZE) {
        put_region(file->regions, nm_log_output_end_region(file->output));
        index_key(file, file->block_records);
        file->n_blocks++;
        file->block_records = file->block_size = 0;
    }
    g_clear_pointer(&file->key, g_free);
}

static void put_value(TFile *file, const GByteArray *value)
{
    if (value->len == 0)
        return;
    begin_chunk(file, value->len);
    g_byte_array_append(file->scratch, value->data, value->len);
}

static void next_record(TFile *file, const char *key)
{
    if (file->key != NULL)
        end_record(file, false);
    begin_record(file, key);
}

static void *begin(NmLogOutput *output, const NmLogHeader *header)
{
    TFile *file = g_new(TFile, 1);
    g_autoptr(GByteArray) version = g_byte_array_new();
    g_autoptr(GByteArray) acls = g_byte_array_new();
    g_autoptr(GByteArray) owner = g_byte_array_new();

    *file = (TFile){.output = output,
                    .compress = header->compress,
                    .scratch = g_byte_array_new(),
                    .key_index = g_byte_array_new(),
                    .regions = g_byte_array_new()};
    g_byte_array_append(file->scratch, magic, sizeof magic);
    writable_put_u32(file->scratch, VERSION_1_0);
    flush_scratch(file);

    writable_put_u32(version, LOG_VERSION);
    if (header->view_acl != NULL) {
        nm_java_put_utf(acls, "VIEW_APP");
        nm_java_put_utf(acls, header->view_acl);
    }
    nm_java_put_utf(owner, header->user);
    next_record(file, "VERSION");
    put_value(file, version);
    next_record(file, "APPLICATION_ACL");
    put_value(file, acls);
    next_record(file, "APPLICATION_OWNER");
    put_value(file, owner);
    return file;
}

static void add(void *state, const NmLogFile *log)
{
    TFile *file = state;
    g_autoptr(GByteArray) heading = g_byte_array_new();
    g_autofree char *length = g_strdup_printf("%" PRId64, log->size);

    if (!g_str_equal(file->key, log->container))
        next_record(file, log->container);
    nm_java_put_utf(heading, log->name);
    nm_java_put_utf(heading, length);
    put_value(file, heading);
    for (int64_t offset = 0; offset < log->size && nm_log_output_check(file->output, NULL);
         offset += CHUNK_SIZE) {
        int64_t size = MIN(log->size - offset, CHUNK_SIZE);

        begin_chunk(file, size);
        flush_scratch(file);
        nm_log_output_copy(file->output, log->fd, offset, size);
    }
    flush_scratch(file);
}

/* Writes the scratch bytes as a block, and lists it. Returns where it ends. */
static int64_t write_meta_block(TFile *file, const char *name, GByteArray *meta_index)
{
    nm_log_output_begin_region(file->output, false);
    flush_scratch(file);

    NmLogRegion region = nm_log_output_end_region(file->output);
    put_name(meta_index, name);
    put_name(meta_index, "none");
    put_region(meta_index, region);
    return region.offset + region.stored_size;
}

static void finish(void *state)
{
    TFile *file = state;
    g_autoptr(GByteArray) trailer = g_byte_array_new();

    end_record(file, true);
    put_number(trailer, N_META_BLOCKS);

    writable_put_u32(file->scratch, VERSION_1_0);
    put_number(file->scratch, file->n_records);
    put_name(file->scratch, ""); /* no comparator: the keys are not sorted */
    write_meta_block(file, "data:TFile.meta", trailer);

    g_byte_array_append(file->scratch, file->key_index->data, file->key_index->len);
    write_meta_block(file, "data:TFile.index", trailer);

    put_name(file->scratch, file->compress ? "gz" : "none");
    put_number(file->scratch, file->n_blocks);
    g_byte_array_append(file->scratch, file->regions->data, file->regions->len);
    int64_t trailer_offset = write_meta_block(file, "data:BCFile.index", trailer);

    writable_put_u64(trailer, trailer_offset);
    writable_put_u32(trailer, VERSION_1_0);
    g_byte_array_append(trailer, magic, sizeof magic);
    nm_log_output_write(file->output, trailer->data, trailer->len);

    g_byte_array_unref(file->scratch);
    g_byte_array_unref(file->key_index);
    g_byte_array_unref(file->regions);
    g_free(file);
}

const NmLogFormat nm_log_format_tfile = {
    .java_class = "org.apache.hadoop.yarn.logaggregation.filecontroller.tfile.LogAggregationTFileController",
    .begin = begin,
    .add = add,
    .finish = finish,
};
