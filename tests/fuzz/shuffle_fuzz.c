/* Feeds the input to the shuffle's request parser, whole and in pieces, and authorizes what it accepts. */
#include "nmd/shuffle/jobs.h"
#include "tests/fuzz/fuzz.h"

static NmShuffleRequest *parse(const uint8_t *data, size_t size, size_t piece_size)
{
    NmShuffleRequest *request = nm_shuffle_request_new();

    for (size_t used = 0; used < size && request->status == 0;) {
        size_t count =
            nm_shuffle_request_feed(request, (const char *)data + used, MIN(piece_size, size - used));

        g_assert(count > 0 || request->status != 0);
        used += count;
    }
    return request;
}

static void authorize(const NmShuffleRequest *request)
{
    NmShuffleJobs *jobs = nm_shuffle_jobs_new();
    g_autoptr(Account) owner = account_new("alice", 1000, 1000, NULL, 0);
    g_autoptr(GBytes) secret = g_bytes_new_static("secret", 6);

    g_assert(request->job != NULL && request->maps->len > 0);
    nm_shuffle_jobs_add(jobs, "application_17_0007", "alice", owner, secret);
    g_assert(nm_shuffle_jobs_authorize(jobs, request, 13562, NULL) == NULL);
    nm_shuffle_jobs_free(jobs);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const size_t piece_sizes[] = {size, 7};

    for (size_t i = 0; i < G_N_ELEMENTS(piece_sizes); i++) {
        g_autoptr(NmShuffleRequest) request = parse(data, size, piece_sizes[i]);

        if (request->status == 200)
            authorize(request);
    }
    return 0;
}
