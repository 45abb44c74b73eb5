/* What a reader has streamed is in the page cache twice: as the FUSE file, and as the blob. This writes the
 * blob's copy out and drops it, so that a large file takes its size in memory once. For any thread. */
#pragma once
#include "locfs/content/content.h"

/* Notes that a range of the main blob has been served. */
void shed_note(Content *content, ByteRange range);
