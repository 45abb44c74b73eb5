/* What the files of the control socket share. */
#pragma once
#include "nmd/core.h"

typedef struct {
    NmNode *node;
    int listener;
    guint source;
    GQueue clients;
    GQueue history; /* Nmd__Container: the last to be forgotten, oldest first */
    unsigned n_runs;
} NmControl;

/* A connection. Its requests are served once the peer's account is known. */
typedef struct {
    NmControl *control;
    Channel *channel; /* NULL once it has closed */
    const Conf *conf;
    uid_t uid;
    gid_t gid;
    bool is_administrator, is_known;
    Account *account;
    GQueue requests;
    char *refusal; /* why the peer may not run containers */
    bool has_run, awaits_drain;
    NmContainer *run, *awaited;
    size_t unconsumed_bytes;
} NmClient;

void nm_client_send(NmClient *client, const Nmd__Reply *reply);
void nm_client_fail(NmClient *client, const char *format, ...) G_GNUC_PRINTF(2, 3);
void nm_client_send_container(NmClient *client, const NmContainer *container, bool more);

/* run.c */
void nm_run_start(NmClient *client, const Nmd__Run *run);
void nm_run_signal(NmClient *client, int number);
void nm_run_consume(NmClient *client, size_t bytes);
/* Stops watching the client's container. */
void nm_run_detach(NmClient *client);

/* report.c. The caller frees the messages. */
Nmd__Container *nm_report_container(const NmContainer *container, bool with_fetches);
Nmd__Status *nm_report_status(const NmNode *node);
