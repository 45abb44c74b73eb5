/* Brings a content's chunks from its source: first for blocked reads, then what is predicted, then the rest.
 * No chunk is fetched twice at once. For any thread, without the content's lock. */
#pragma once
#include "locfs/content/content.h"

typedef enum {
    WANT_READY,     /* try again */
    WANT_FAILED,    /* the content is broken, and its holders are dead */
    WANT_ABANDONED, /* is_abandoned said so */
} WantResult;

/* Something that waits, as an object and not as a thread. */
typedef struct Want Want;
struct Want {
    /* Called once, on any thread and without locks, possibly before the parking call returns. */
    void (*wake)(Want *want, WantResult result);
    /* Asked now and then, under the content's lock. May be NULL. */
    bool (*is_abandoned)(Want *want);

    ByteRange range;
    const void *event;
    GList link;
};

/* Waits for a range, and has it fetched at once. If the reader proves sequential, the fetch runs ahead of it,
 * but not past `limit`. */
void fetch_await_range(Content *content, Want *want, ByteRange range, uint64_t limit);
/* Waits until fetch_signal(event). The caller holds the lock, and the content is not broken. */
void fetch_await_event(Content *content, Want *want, const void *event);
void fetch_signal(Content *content, const void *event);
/* Reports a breakage, and waits for its outcome. */
void fetch_await_verdict(Content *content, Want *want, const GError *cause);

/* The two outcomes of a breakage. */
void fetch_retry(Content *content);
void fetch_give_up(Content *content);

/* Wakes the wants that are abandoned. */
void fetch_reap(Content *content);

/* Fetches a range on the calling thread. A failure is the caller's alone. */
bool fetch_now(Content *content, ByteRange range, Cancel *cancel, GError **error);

/* Fetches all that is missing in the background. A failure kills nobody. */
void fetch_fill(Content *content);

/* Tells the fill that a read had to wait. The caller holds the lock. */
void fetch_note_wait(Content *content, int64_t waited_us);
