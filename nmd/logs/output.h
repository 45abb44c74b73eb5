/* The bytes of an aggregated log on their way out, in regions that may each be compressed.
 *
 * The first failure sticks and later calls do nothing, so a format writes without checking and its caller
 * looks at nm_log_output_check. */
#pragma once
#include <glib.h>
#include <stdint.h>

typedef struct NmLogOutput NmLogOutput;
typedef bool (*NmLogSink)(void *sink, const void *data, size_t size, GError **error);

typedef struct {
    int64_t offset, stored_size, raw_size;
} NmLogRegion;

NmLogOutput *nm_log_output_new(NmLogSink write, void *sink);
void nm_log_output_free(NmLogOutput *output);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(NmLogOutput, nm_log_output_free)

bool nm_log_output_check(const NmLogOutput *output, GError **error);

/* A compressed region is one zlib stream. Bytes outside any region go out as they are. */
void nm_log_output_begin_region(NmLogOutput *output, bool compress);
NmLogRegion nm_log_output_end_region(NmLogOutput *output);

void nm_log_output_write(NmLogOutput *output, const void *data, size_t size);
/* Fails with NODE_ERROR_CHANGED if the file ends before the range does. */
void nm_log_output_copy(NmLogOutput *output, int fd, int64_t offset, int64_t size);
