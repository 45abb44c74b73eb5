/* A worker and its helper, which start and end together. Keeper only. */
#pragma once
#include "locfs/keeper/estate.h"

/* What a worker tells the keeper, one byte each. The two requests are answered with an outcome. */
typedef enum {
    CREW_READY = 'R',
    CREW_ALIVE = 'A',
    CREW_GUARD = 'G', /* with the descriptor for grant_guard_connection, if any */
    CREW_UPGRADE = 'U',
    CREW_SHUTDOWN = 'S',
} CrewMessage;

enum {
    /* How often a ready worker sends CREW_ALIVE. */
    CREW_BEAT_MS = 250
};

typedef struct {
    pid_t worker, helper; /* 0 if there is none, or it has been reaped */
    int worker_socket, helper_socket, guarded_socket;
    int64_t started_ms, silent_ms;
    bool ready;
} Crew;

#define CREW_NONE ((Crew){.worker_socket = -1, .helper_socket = -1, .guarded_socket = -1})

/* After a failure, call crew_stop. */
bool crew_start(Crew *crew, const Estate *estate, GError **error);

/* Takes the worker's next message without waiting, and notes what it says of the crew. Returns 0 if there
 * is none. */
CrewMessage crew_receive(Crew *crew);

/* Gives the worker grace_ms to end by itself after SIGTERM, then kills both. On return neither can read
 * another request or make another mount, though a thread on a hung disk may keep one from being reaped. */
void crew_stop(Crew *crew, int64_t grace_ms);

/* Defined beside the functions of grant.h: the worker's process from its fork to its exit status. */
int crew_run_worker(const Estate *estate, pid_t keeper, int keeper_socket, int helper_socket);
