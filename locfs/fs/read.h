/* FUSE reads. Bytes that are here are served on the calling thread; otherwise the read is parked. */
#pragma once
#include "locfs/content/content.h"

/* Replies exactly once, now or later. `entry` is a regular file. */
void read_serve(fuse_req_t request, Content *content, uint32_t entry, uint64_t offset, size_t size);

/* Whether read_small_file takes it. */
bool read_is_small_file(const IndexEntry *entry);
/* All of a file, checked as for a READ, in the calling thread's reply buffer. NULL if it is not here or
 * cannot be read, which a READ of it would report. */
char *read_small_file(Content *content, uint32_t entry);
