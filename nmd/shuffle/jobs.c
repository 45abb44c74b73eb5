#include "nmd/shuffle/jobs.h"
#include "common/error.h"
#include <openssl/crypto.h>
#include <string.h>

enum {
    SHA1_SIZE = 20
};

typedef struct {
    char *output_dir;
    Account *owner;
    GHmac *keyed;
} Job;

struct NmShuffleJobs {
    GMutex lock;
    GHashTable *by_application;
};

static void job_free(void *data)
{
    Job *job = data;

    g_free(job->output_dir);
    account_unref(job->owner);
    g_hmac_unref(job->keyed);
    g_free(job);
}

void nm_shuffle_grant_free(NmShuffleGrant *grant)
{
    g_free(grant->output_dir);
    account_unref(grant->owner);
    g_free(grant->reply_hash);
    g_free(grant);
}

NmShuffleJobs *nm_shuffle_jobs_new(void)
{
    NmShuffleJobs *jobs = g_new0(NmShuffleJobs, 1);

    g_mutex_init(&jobs->lock);
    jobs->by_application = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, job_free);
    return jobs;
}

void nm_shuffle_jobs_free(NmShuffleJobs *jobs)
{
    g_hash_table_unref(jobs->by_application);
    g_mutex_clear(&jobs->lock);
    g_free(jobs);
}

void nm_shuffle_jobs_add(NmShuffleJobs *jobs, const char *application, const char *user, const Account *owner,
                         GBytes *secret)
{
    Job *job = g_new0(Job, 1);
    size_t size = 0;
    const guchar *key = g_bytes_get_data(secret, &size);

    job->output_dir = g_strdup_printf("usercache/%s/appcache/%s/output", user, application);
    job->owner = account_ref(owner);
    job->keyed = g_hmac_new(G_CHECKSUM_SHA1, key != NULL ? key : (const guchar *)"", size);
    g_mutex_lock(&jobs->lock);
    g_hash_table_replace(jobs->by_application, g_strdup(application), job);
    g_mutex_unlock(&jobs->lock);
}

void nm_shuffle_jobs_remove(NmShuffleJobs *jobs, const char *application)
{
    g_mutex_lock(&jobs->lock);
    g_hash_table_remove(jobs->by_application, application);
    g_mutex_unlock(&jobs->lock);
}

static char *sign(const Job *job, const char *text)
{
    g_autoptr(GHmac) hmac = g_hmac_copy(job->keyed);
    guint8 digest[SHA1_SIZE];
    gsize size = sizeof digest;

    g_hmac_update(hmac, (const guchar *)text, -1);
    g_hmac_get_digest(hmac, digest, &size);
    return g_base64_encode(digest, size);
}

static bool verify(const Job *job, const NmShuffleRequest *request, int port, GError **error)
{
    if (job == NULL)
        return error_set(error, NODE_ERROR_DENIED, "Can't find job token for job %s !!", request->job);
    if (request->url_hash == NULL)
        return error_set(error, NODE_ERROR_DENIED, "fetcher cannot be authenticated");

    g_autofree char *signed_text = g_strdup_printf("%d%s", port, request->target->str);
    g_autofree char *expected = sign(job, signed_text);
    size_t size = strlen(expected);

    if (strlen(request->url_hash) != size || CRYPTO_memcmp(expected, request->url_hash, size) != 0)
        return error_set(error, NODE_ERROR_DENIED, "Verification of the hashReply failed");
    return true;
}

static const Job *find(NmShuffleJobs *jobs, const char *job_id)
{
    if (!g_str_has_prefix(job_id, "job_"))
        return NULL;

    g_autofree char *application = g_strconcat("application_", job_id + strlen("job_"), NULL);

    return g_hash_table_lookup(jobs->by_application, application);
}

NmShuffleGrant *nm_shuffle_jobs_authorize(NmShuffleJobs *jobs, const NmShuffleRequest *request, int port,
                                          GError **error)
{
    NmShuffleGrant *grant = NULL;

    g_mutex_lock(&jobs->lock);
    const Job *job = find(jobs, request->job);
    if (verify(job, request, port, error)) {
        grant = g_new0(NmShuffleGrant, 1);
        grant->output_dir = g_strdup(job->output_dir);
        grant->owner = account_ref(job->owner);
        grant->reply_hash = sign(job, request->url_hash);
    }
    g_mutex_unlock(&jobs->lock);
    return grant;
}
