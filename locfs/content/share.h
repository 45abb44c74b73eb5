/* Stores equal bytes once. A complete content looks for a content on its disk that holds the same blob or,
 * for a zip, the same members. Checksums only nominate a lender: the bytes themselves are compared. */
#pragma once
#include "locfs/content/content.h"

typedef struct Sharing Sharing;

/* Blocks. The content is complete, sealed and has no loans. */
Sharing *share_find(Content *content);
void share_free(Sharing *sharing);

/* Puts the loans whose lenders still exist into the batch. Main thread only. False if there are none. */
bool share_record(Sharing *sharing);
/* Once those are committed, reads from the lenders and gives the content's own copy back. Blocks. */
void share_apply(Sharing *sharing);
/* Once the content is durable, offers the rest to later ones. Main thread only. False if there is none. */
bool share_offer(const Sharing *sharing);
