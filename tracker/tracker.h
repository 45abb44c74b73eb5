/* The LocalResourcesTracker: which resource answers a key, who holds it and who waits for it.
 *
 * Only resources in use are in memory; the rest are records, so start-up reads none of them. The tracker
 * moves no bytes: it asks its hooks to, and is told the result. Writer's thread only. */
#pragma once
#include "tracker/records.h"

typedef enum {
    TRACKER_STATE_INIT,
    TRACKER_STATE_DOWNLOADING,
    TRACKER_STATE_CHECKING,
    TRACKER_STATE_LOCALIZED,
    TRACKER_STATE_FAILED,
    TRACKER_N_STATES,
} TrackerState;

typedef struct Tracker Tracker;
typedef struct TrackerResource TrackerResource;

/* One holder's claim on one resource. The holder owns the memory and zeroes it before the request. */
typedef struct {
    TrackerResource *resource; /* NULL once it has failed or was released */
    bool waiting;
    GList link;
} TrackerHold;

struct TrackerResource {
    Tracker *tracker;
    uint64_t id;
    int state;
    Tracker__Key *key;
    Tracker__Resource *record; /* NULL until tracker_store */
    GQueue holds;
    void *data; /* the hooks' own */
    GBytes *packed_key;
};

/* A hook may call tracker_localized for the resource it is given, and nothing else of the tracker. */
typedef struct {
    /* Fetch a new resource, or check one that has a record. The answer is tracker_localized, tracker_fail
     * or, for a check, tracker_lose. */
    void (*prepare)(TrackerResource *resource, void *data);
    void (*localized)(TrackerHold *hold, void *data);
    void (*failed)(TrackerHold *hold, const char *cause, void *data);
    /* Nobody holds the resource, and it is about to be freed. Work on it must not report back. If its
     * record is retired, the record is the hook's to remove. */
    void (*unheld)(TrackerResource *resource, void *data);
} TrackerHooks;

Tracker *tracker_new(Db *db, const TrackerHooks *hooks, void *data);
/* Every hold must have been released. */
void tracker_free(Tracker *tracker);

void tracker_request(Tracker *tracker, const Tracker__Key *key, TrackerHold *hold);
/* Holds the very resource that was held before a restart, without waiting. False if it is gone. */
bool tracker_resume(Tracker *tracker, uint64_t id, TrackerHold *hold);
/* The last release abandons a download, and puts a cached resource at the recent end of the LRU order. */
void tracker_release(TrackerHold *hold);

/* Gives a downloading resource its record, or stores a changed one. Copies `record`. */
void tracker_store(TrackerResource *resource, const Tracker__Resource *record);
/* Stores a changed record, whether or not the resource is held. */
void tracker_update(Tracker *tracker, const Tracker__Resource *record);
void tracker_localized(TrackerResource *resource);
/* Fails every waiter and forgets the key. Holders that already have the resource keep it. */
void tracker_fail(TrackerResource *resource, const char *cause);
/* Like tracker_fail, but the waiters move on to a new download. */
void tracker_lose(TrackerResource *resource);
/* tracker_lose for whatever the key leads to, held or not. Returns false if that is nothing. */
bool tracker_retire(Tracker *tracker, const Tracker__Key *key);

/* NULL unless it is held. */
TrackerResource *tracker_find(Tracker *tracker, uint64_t id);
/* The ids of the held resources, rising. */
GArray *tracker_list_held(Tracker *tracker);

/* For sorting uint64_t ids. */
int tracker_compare_ids(const void *a, const void *b);

const char *tracker_get_state_name(TrackerState state);
char *tracker_describe_states(void);
