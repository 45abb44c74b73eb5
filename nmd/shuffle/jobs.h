/* The jobs whose map outputs may be fetched, and their secrets. Thread-safe. */
#pragma once
#include "common/conf/accounts.h"
#include "nmd/shuffle/request.h"

typedef struct NmShuffleJobs NmShuffleJobs;

/* What a request may read, once it has shown that it knows the job's secret. */
typedef struct {
    char *output_dir; /* relative to each local dir */
    Account *owner;
    char *reply_hash;
} NmShuffleGrant;

void nm_shuffle_grant_free(NmShuffleGrant *grant);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(NmShuffleGrant, nm_shuffle_grant_free)

NmShuffleJobs *nm_shuffle_jobs_new(void);
void nm_shuffle_jobs_free(NmShuffleJobs *jobs);

/* `application` is an id such as application_1700000000000_0007. A second call replaces the first. */
void nm_shuffle_jobs_add(NmShuffleJobs *jobs, const char *application, const char *user, const Account *owner,
                         GBytes *secret);
void nm_shuffle_jobs_remove(NmShuffleJobs *jobs, const char *application);

/* `port` is the server's own, which the request's hash covers. Fails with NODE_ERROR_DENIED. */
NmShuffleGrant *nm_shuffle_jobs_authorize(NmShuffleJobs *jobs, const NmShuffleRequest *request, int port,
                                          GError **error);
