/* The records of the zip format (PKWARE's APPNOTE), and reading them from a blob. */
#pragma once
#include "locfs/archive/zip.h"

enum {
    ZIP_LOCAL_SIGNATURE = 0x04034b50,
    ZIP_CENTRAL_SIGNATURE = 0x02014b50,
    ZIP_DESCRIPTOR_SIGNATURE = 0x08074b50,
    ZIP_END_SIGNATURE = 0x06054b50,
    ZIP_END64_SIGNATURE = 0x06064b50,
    ZIP_CENTRAL_SIZE = 46,
    ZIP_METHOD_STORED = 0,
    ZIP_METHOD_DEFLATED = 8,
    ZIP_FLAG_ENCRYPTED = 1 << 0,
    ZIP_FLAG_DESCRIPTOR = 1 << 3, /* the CRC and the sizes follow the data */
    ZIP_FLAG_UTF8 = 1 << 11,
};

static inline uint16_t zip_u16(const uint8_t *bytes)
{
    return (uint16_t)(bytes[0] | bytes[1] << 8);
}

static inline uint32_t zip_u32(const uint8_t *bytes)
{
    return zip_u16(bytes) | (uint32_t)zip_u16(bytes + 2) << 16;
}

static inline uint64_t zip_u64(const uint8_t *bytes)
{
    return zip_u32(bytes) | (uint64_t)zip_u32(bytes + 4) << 32;
}

/* A member's local or central header. */
typedef struct {
    uint8_t *variable; /* the name as stored, then the extra fields */
    uint16_t name_length, extra_length;
    uint16_t flags, method;
    uint32_t dos_time, crc;
    uint64_t size, packed_size;
    uint64_t offset; /* of the local header */
    uint64_t end;    /* where this header ends */
    bool zip64;
} ZipRecord;

void zip_record_clear(ZipRecord *record);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ZipRecord, zip_record_clear)

/* Fails with NODE_ERROR_CORRUPT if the range does not end by `limit`. */
bool zip_read(int fd, uint64_t limit, uint64_t offset, void *buffer, size_t size, GError **error);

/* Each reads the header at `offset`, which must end by `limit`. */
bool zip_record_read_local(int fd, uint64_t limit, uint64_t offset, ZipRecord *record, GError **error);
bool zip_record_read_central(int fd, uint64_t limit, uint64_t offset, ZipRecord *record, GError **error);

/* The name as stored or, with `unicode`, Info-ZIP's UTF-8 form if there is one. NULL if it holds a NUL. */
char *zip_record_get_name(const ZipRecord *record, bool unicode);

/* False if no extra field has the time, which leaves dos_time. */
bool zip_record_get_mtime(const ZipRecord *record, int64_t *mtime_ns);

/* Refuses encryption, and every method but stored and deflated. */
bool zip_record_check(const ZipRecord *record, GError **error);

typedef struct {
    uint64_t size, packed_size;
    uint32_t crc;
} ZipTotals;

/* Inflates the stream that starts at packed.offset and ends inside `packed`. Fails past max_size. */
bool zip_inflate(int fd, ByteRange packed, uint64_t max_size, ZipSink sink, void *sink_data,
                 ZipTotals *totals, GError **error);

bool zip_check_totals(const ZipTotals *found, uint64_t size, uint32_t crc, GError **error);

typedef struct {
    ByteRange range;
    uint64_t count;
    uint64_t prefix; /* bytes before the zip that its offsets do not count */
} ZipDirectory;

/* Reads only zip_get_tail. NODE_ERROR_NOT_FOUND if the file does not end as a zip does. */
bool zip_locate_directory(int fd, uint64_t zip_size, ZipDirectory *directory, GError **error);
