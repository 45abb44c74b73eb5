/* FUSE reads. Bytes that are here are served on the calling thread; otherwise the read is parked. */
#pragma once
#include "locfs/content/content.h"

/* Replies exactly once, now or later. `entry` is a regular file. */
void read_serve(fuse_req_t request, Content *content, uint32_t entry, uint64_t offset, size_t size);
