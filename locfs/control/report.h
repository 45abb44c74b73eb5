/* Replies that list resources. */
#pragma once
#include "locfs/control/peer.h"

/* A resource as a request names it: `held` if it is in use, `record` unless it is still downloading. */
typedef struct {
    uint64_t id;
    const TrackerResource *held;
    Tracker__Resource *record;
    const Tracker__Key *key;
    Scope *scope;
} Subject;

/* False if there is no such resource, or the peer may not see it. The record belongs to the arena. */
bool subject_find(Subject *subject, const Peer *peer, uint64_t id, Arena *arena);

/* A NULL filter matches all. Its ids are not looked at. */
bool subject_matches(const Subject *subject, const Locfs__Filter *filter);

/* The ids that a filter names or, if it names none, those of all resources. Rising. */
GArray *subject_list_ids(Worker *worker, const Locfs__Filter *filter);

/* Gathers a reply, and sends it in parts as it grows. */
typedef struct Report Report;

Report *report_new(Call *call);
void report_add(Report *report, const Subject *subject);
void report_refuse(Report *report, uint64_t id, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* Ends the call and frees the report. */
void report_finish(void *report);

void report_list(Call *call, const Locfs__Request *request);
void report_status(Call *call, const Locfs__Request *request);
