/* The parsers behind indexer.h. They trust nothing in their input, but belong in the sandbox all the same. */
#pragma once
#include "locfs/archive/indexer.h"

/* `zone` is the one that a zip's times are read in. */
Index *archive_read_zip(const IndexerOptions *options, GTimeZone *zone, int blob_fd, GError **error);

/* Both read in_fd to its end, and write to out_fd as indexer_stream_new says. */
Index *archive_read_zip_stream(const IndexerOptions *options, GTimeZone *zone, int in_fd, int out_fd,
                               GError **error);
Index *archive_read_tar(const IndexerOptions *options, int in_fd, int out_fd, GError **error);

/* Adds `size` to *total, or fails with NODE_ERROR_LIMIT if that would pass max_bytes. */
bool archive_count_bytes(uint64_t *total, uint64_t size, uint64_t max_bytes, GError **error);
