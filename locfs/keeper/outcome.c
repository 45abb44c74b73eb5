#include "locfs/keeper/outcome.h"
#include "common/error.h"
#include "common/fd.h"
#include <sys/socket.h>

typedef struct {
    uint64_t value;
    int32_t failed, code;
    char message[2048];
} Outcome;

bool outcome_make_pair(int *one, int *other, GError **error)
{
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
        return error_set_errno(error, "cannot make a socket pair");
    *one = pair[0];
    *other = pair[1];
    return true;
}

void outcome_send(int socket, const GError *failure, uint64_t value, const int *fds, size_t n_fds)
{
    Outcome outcome = {.value = value, .failed = failure != NULL};

    if (failure != NULL) {
        outcome.code = failure->domain == NODE_ERROR ? failure->code : NODE_ERROR_FAILED;
        g_strlcpy(outcome.message, failure->message, sizeof outcome.message);
    }
    /* A receiver that has given up needs no answer. */
    fd_send(socket, &outcome, sizeof outcome, fds, failure == NULL ? n_fds : 0);
}

bool outcome_receive(int socket, uint64_t *value, int *fds, size_t n_fds, GError **error)
{
    Outcome outcome;
    size_t n_received = n_fds;

    if (fd_receive(socket, &outcome, sizeof outcome, fds, &n_received) != sizeof outcome)
        return error_set(error, NODE_ERROR_UNAVAILABLE, "a process of locfs ended before it answered");
    if (outcome.failed)
        return error_set(error, (NodeError)outcome.code, "%s", outcome.message);
    if (n_received != n_fds) {
        for (size_t i = 0; i < n_received; i++)
            fd_clear(&fds[i]);
        return error_set(error, NODE_ERROR_LIMIT, "locfs has too many open files");
    }
    if (value != NULL)
        *value = outcome.value;
    return true;
}
