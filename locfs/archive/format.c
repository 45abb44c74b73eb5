#include "common/error.h"
#include "locfs/archive/reader.h"

ArchiveFormat archive_format_of(const char *name)
{
    g_autofree char *lower = g_ascii_strdown(name, -1);

    if (g_str_has_suffix(lower, ".zip"))
        return ARCHIVE_ZIP;
    if (g_str_has_suffix(lower, ".jar"))
        return ARCHIVE_JAR;
    if (g_str_has_suffix(lower, ".tar"))
        return ARCHIVE_TAR;
    if (g_str_has_suffix(lower, ".tar.gz") || g_str_has_suffix(lower, ".tgz"))
        return ARCHIVE_TAR_GZ;
    return ARCHIVE_NONE;
}

bool archive_count_bytes(uint64_t *total, uint64_t size, uint64_t max_bytes, GError **error)
{
    /* Leaves room for padding and a copy of the archive below the largest file offset. */
    max_bytes = MIN(max_bytes, (uint64_t)INT64_MAX / 4);
    if (size > max_bytes - *total)
        return error_set(error, NODE_ERROR_LIMIT,
                         "the archive expands past the limit of %" G_GUINT64_FORMAT " MB", max_bytes >> 20);
    *total += size;
    return true;
}
