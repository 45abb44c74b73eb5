/* Decompresses a stream on a thread of its own, a few pieces ahead of the one thread that reads it. The
 * first bytes decide the format: gzip, bzip2, xz, zstd, or none. */
#pragma once
#include <glib.h>
#include <stdint.h>

typedef struct Decompressor Decompressor;

/* Borrows in_fd. Reading fails with NODE_ERROR_LIMIT after max_bytes. */
Decompressor *decompressor_new(int in_fd, uint64_t max_bytes, GError **error);
/* If in_fd is a socket, shuts its reading side down so as not to wait for more input. */
void decompressor_free(Decompressor *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Decompressor, decompressor_free)

/* The next piece, valid until the next call. A size of 0 is the end, once every checksum has matched. */
bool decompressor_read(Decompressor *self, const uint8_t **bytes, size_t *size, GError **error);
