/* The shuffle's HTTP server. One thread of its own watches the sockets and a pool reads the disks.
 * The process must ignore SIGPIPE, which sendfile cannot suppress. */
#pragma once
#include "nmd/shuffle/jobs.h"

typedef struct NmShuffleServer NmShuffleServer;

typedef struct {
    const char *const *local_dirs;
    unsigned max_connections, threads;
    bool always_keep_alive;
    int keep_alive_s;
    int request_timeout_ms; /* for the whole of a connection's first request */
    int stall_timeout_ms;   /* for a reader to make room for more */
} NmShuffleSettings;

typedef struct {
    uint64_t output_bytes, outputs_ok, outputs_failed;
    unsigned connections;
} NmShuffleMetrics;

/* Takes `listener`, a non-blocking socket that listens on `port`. Borrows `jobs`. */
NmShuffleServer *nm_shuffle_server_new(int listener, int port, const NmShuffleSettings *settings,
                                       NmShuffleJobs *jobs, GError **error);
/* Breaks off all replies. */
void nm_shuffle_server_free(NmShuffleServer *server);

NmShuffleMetrics nm_shuffle_server_get_metrics(NmShuffleServer *server);
