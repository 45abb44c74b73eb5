#include "locfs/archive/zip_record.h"
#include "common/error.h"
#include "common/fd.h"
#include <isa-l/crc.h>
#include <string.h>

enum {
    EXTRA_ZIP64 = 0x0001,
    EXTRA_NTFS = 0x000a,
    EXTRA_TIMESTAMP = 0x5455,
    EXTRA_UNICODE_PATH = 0x7075,
};

void zip_record_clear(ZipRecord *record)
{
    g_clear_pointer(&record->variable, g_free);
}

bool zip_read(int fd, uint64_t limit, uint64_t offset, void *buffer, size_t size, GError **error)
{
    if (offset > limit || size > limit - offset)
        return error_set(error, NODE_ERROR_CORRUPT, "the zip is truncated");
    if (!fd_read_at(fd, buffer, size, offset))
        return error_set_errno(error, "cannot read the stored zip");
    return true;
}

/* The data of the first extra field with that tag, if it has at least min_size bytes. */
static const uint8_t *find_extra(const ZipRecord *record, uint16_t tag, size_t min_size, size_t *size)
{
    const uint8_t *field = record->variable + record->name_length;

    for (size_t left = record->extra_length; left >= 4; left -= 4 + *size, field += 4 + *size) {
        *size = zip_u16(field + 2);
        if (*size > left - 4)
            break;
        if (zip_u16(field) == tag)
            return *size >= min_size ? field + 4 : NULL;
    }
    return NULL;
}

/* The zip64 field holds those of the three numbers that read 0xffffffff, and a local one both sizes. */
static void widen(ZipRecord *record, bool local)
{
    uint64_t *numbers[] = {&record->size, &record->packed_size, &record->offset};
    size_t left = 0;
    const uint8_t *field = find_extra(record, EXTRA_ZIP64, 0, &left);

    record->zip64 = field != NULL;
    for (size_t i = 0; field != NULL && i < (local ? 2U : 3U) && left >= 8; i++) {
        if (*numbers[i] == UINT32_MAX)
            *numbers[i] = zip_u64(field);
        else if (!local)
            continue;
        field += 8;
        left -= 8;
    }
}

/* Both kinds of header have the same run of fields, from the flags to the length of the extra fields. */
static bool read_shared(int fd, uint64_t limit, const uint8_t *fields, uint64_t name_offset,
                        ZipRecord *record, GError **error)
{
    *record = (ZipRecord){.flags = zip_u16(fields),
                          .method = zip_u16(fields + 2),
                          .dos_time = zip_u32(fields + 4),
                          .crc = zip_u32(fields + 8),
                          .packed_size = zip_u32(fields + 12),
                          .size = zip_u32(fields + 16),
                          .name_length = zip_u16(fields + 20),
                          .extra_length = zip_u16(fields + 22)};
    size_t size = (size_t)record->name_length + record->extra_length;

    record->variable = g_malloc(size + 1);
    record->end = name_offset + size;
    return zip_read(fd, limit, name_offset, record->variable, size, error);
}

bool zip_record_read_local(int fd, uint64_t limit, uint64_t offset, ZipRecord *record, GError **error)
{
    uint8_t header[ZIP_HEADER_SIZE];

    if (!zip_read(fd, limit, offset, header, sizeof header, error))
        return false;
    if (zip_u32(header) != ZIP_LOCAL_SIGNATURE)
        return error_set(error, NODE_ERROR_CORRUPT,
                         "the zip has no member's header at byte %" G_GUINT64_FORMAT, offset);
    if (!read_shared(fd, limit, header + 6, offset + sizeof header, record, error))
        return false;
    record->offset = offset;
    widen(record, true);
    return true;
}

bool zip_record_read_central(int fd, uint64_t limit, uint64_t offset, ZipRecord *record, GError **error)
{
    uint8_t header[ZIP_CENTRAL_SIZE];

    if (!zip_read(fd, limit, offset, header, sizeof header, error))
        return false;
    if (zip_u32(header) != ZIP_CENTRAL_SIGNATURE)
        return error_set(error, NODE_ERROR_CORRUPT,
                         "the zip's central directory is damaged at byte %" G_GUINT64_FORMAT, offset);
    if (!read_shared(fd, limit, header + 8, offset + sizeof header, record, error))
        return false;
    record->end += zip_u16(header + 32); /* the comment */
    record->offset = zip_u32(header + 42);
    widen(record, false);
    return true;
}

char *zip_record_get_name(const ZipRecord *record, bool unicode)
{
    const uint8_t *name = record->variable;
    size_t length = record->name_length, size = 0;
    const uint8_t *field = find_extra(record, EXTRA_UNICODE_PATH, 6, &size);

    /* The field's CRC tells whether a later tool has renamed the member without updating it. */
    if (unicode && field != NULL && !(record->flags & ZIP_FLAG_UTF8) && field[0] == 1 &&
        zip_u32(field + 1) == crc32_gzip_refl(0, name, length)) {
        name = field + 5;
        length = size - 5;
    }
    return memchr(name, '\0', length) == NULL ? g_strndup((const char *)name, length) : NULL;
}

bool zip_record_get_mtime(const ZipRecord *record, int64_t *mtime_ns)
{
    const int64_t ms_from_1601_to_1970 = 11644473600000, ns_per_ms = 1000000;
    size_t size = 0;
    const uint8_t *ntfs = find_extra(record, EXTRA_NTFS, 32, &size);
    const uint8_t *stamp = find_extra(record, EXTRA_TIMESTAMP, 5, &size);

    if (ntfs != NULL && zip_u16(ntfs + 4) == 1 && zip_u64(ntfs + 8) != 0) {
        int64_t ms = (int64_t)(zip_u64(ntfs + 8) / 10000) - ms_from_1601_to_1970;
        *mtime_ns = CLAMP(ms, 0, INT64_MAX / ns_per_ms) * ns_per_ms;
        return true;
    }
    if (stamp != NULL && (stamp[0] & 1)) {
        *mtime_ns = (int32_t)zip_u32(stamp + 1) * ns_per_ms * 1000;
        return true;
    }
    return false;
}

bool zip_record_check(const ZipRecord *record, GError **error)
{
    static const char *const methods[] = {
        [1] = "Shrink", [6] = "Implode",    [9] = "Deflate64", [12] = "bzip2",
        [14] = "LZMA",  [93] = "Zstandard", [95] = "xz",       [98] = "PPMd",
    };
    const char *method = record->method < G_N_ELEMENTS(methods) ? methods[record->method] : NULL;

    if (record->flags & ZIP_FLAG_ENCRYPTED)
        return error_set(error, NODE_ERROR_UNSUPPORTED, "it is encrypted");
    if (record->method != ZIP_METHOD_STORED && record->method != ZIP_METHOD_DEFLATED)
        return error_set(error, NODE_ERROR_UNSUPPORTED,
                         "it is compressed with method %u (%s); pack the zip with deflate", record->method,
                         method != NULL ? method : "unknown");
    if (record->method == ZIP_METHOD_STORED && record->size != record->packed_size)
        return error_set(error, NODE_ERROR_CORRUPT, "it is stored, but its two sizes differ");
    return true;
}
