/* Prefetch that learns. What containers read first in a new content is kept by user and name, and orders the
 * fill of the next content that has both. It never changes which bytes are fetched or served. */
#pragma once
#include "locfs/content/content.h"

typedef struct Profile Profile;

/* Gives a new content its predictions, and starts to learn. Before any other thread can see the content. */
void profile_start(Content *content, const char *name);
void profile_free(Profile *profile);

/* Notes a read of a range of the blob, for an entry. The caller holds the content's lock. */
void profile_note(Content *content, uint32_t entry, ByteRange range);

/* Stores what was learned if the time for learning is over, or with `now` in any case. Main thread only.
 * Returns whether the content is still learning. */
bool profile_finish(Content *content, bool now);
