#include "common/fd.h"
#include "tools/commands/commands.h"
#include "tools/text.h"

constexpr int64_t DEADLINE_US = 60 * G_TIME_SPAN_SECOND;
constexpr int64_t RETRY_US = 5 * G_TIME_SPAN_MILLISECOND;

static Answer *get_status(Session *session, GError **error)
{
    Locfs__GetStatus request = LOCFS__GET_STATUS__INIT;

    fd_clear(&session->locfs_fd);
    return session_ask_locfs(session, LOCFS_REQUEST(GET_STATUS, get_status, &request), error);
}

bool command_upgrade(Session *session, GError **error)
{
    Locfs__Upgrade upgrade = LOCFS__UPGRADE__INIT;

    if (!session_parse(session, NULL, error))
        return false;
    g_autoptr(Answer) before = get_status(session, error);
    g_autoptr(Answer) accepted =
        before != NULL ? session_ask_locfs(session, LOCFS_REQUEST(UPGRADE, upgrade, &upgrade), error) : NULL;
    if (accepted == NULL)
        return false;

    /* The old worker may answer once more, or drop the connection as it goes. */
    const Locfs__Status *old = before->locfs->status;
    for (int64_t end_us = g_get_monotonic_time() + DEADLINE_US; g_get_monotonic_time() < end_us;
         g_usleep(RETRY_US)) {
        g_autoptr(Answer) after = get_status(session, NULL);
        const Locfs__Status *new = after != NULL ? after->locfs->status : old;

        if (new->worker_pid != old->worker_pid) {
            text_say("locfs went from version %s to %s (worker pid %u)", old->version, new->version,
                     new->worker_pid);
            return true;
        }
    }
    return error_set(error, NODE_ERROR_TIMED_OUT,
                     "locfs accepted the upgrade, but no new worker answers (see its log)");
}
