#include "common/conf/layout.h"
#include "common/fd.h"
#include "tools/commands/commands.h"
#include "tools/mounts.h"
#include "tools/text.h"
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mount.h>

constexpr int64_t EXIT_DEADLINE_US = 60 * G_TIME_SPAN_SECOND;
constexpr int64_t EXIT_CHECK_US = 10 * G_TIME_SPAN_MILLISECOND;

/* A daemon holds its state directory's lock until it has ended. */
static bool wait_for_exit(const Session *session, const char *program, GError **error)
{
    g_autofree char *path = layout_get_state_dir(session->conf, program);
    auto_fd int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int64_t end_us = g_get_monotonic_time() + EXIT_DEADLINE_US;

    while (fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        if (g_get_monotonic_time() > end_us)
            return error_set(error, NODE_ERROR_TIMED_OUT, "%s has not ended (see its log)", program);
        g_usleep(EXIT_CHECK_US);
    }
    return true;
}

/* A daemon that is not running has nothing to drain. */
static bool fail_unless_absent(GError *problem, GError **error)
{
    if (error_is(problem, NODE_ERROR_UNAVAILABLE))
        return true;
    g_propagate_error(error, g_error_copy(problem));
    return false;
}

static bool drain_nmd(Session *session, Nmd__Drain *drain, GError **error)
{
    g_autoptr(GError) problem = NULL;

    if (!session_send_nmd(session, NMD_REQUEST(DRAIN, drain, drain), &problem))
        return fail_unless_absent(problem, error);
    for (;;) {
        g_autoptr(Arena) arena = arena_new();
        Nmd__Reply *reply = session_read_nmd(session, arena, error);

        if (reply == NULL)
            return false;
        if (!reply->more)
            return true;
        if (reply->status != NULL && reply->status->applications > 0)
            text_say("Waiting for %u containers in %u applications", reply->status->containers,
                     reply->status->applications);
    }
}

static bool stop_locfs(Session *session, GError **error)
{
    g_autoptr(GError) problem = NULL;
    Locfs__Shutdown shutdown = LOCFS__SHUTDOWN__INIT;
    g_autoptr(Answer) answer =
        session_ask_locfs(session, LOCFS_REQUEST(SHUTDOWN, shutdown, &shutdown), &problem);

    return answer != NULL || fail_unless_absent(problem, error);
}

/* What a locfs that was killed, or stopped for a restart, has left. */
static bool remove_mounts(const Session *session, GError **error)
{
    g_auto(GStrv) dirs = mounts_find(session->conf, error);

    for (char **dir = dirs; dir != NULL && *dir != NULL; dir++) {
        if (umount2(*dir, MNT_DETACH) != 0)
            return error_set_errno(error, "cannot unmount %s", *dir);
    }
    return dirs != NULL;
}

bool command_drain(Session *session, GError **error)
{
    g_autofree char *timeout = NULL;
    Nmd__Drain drain = NMD__DRAIN__INIT;
    const GOptionEntry options[] = {
        OPTION_TEXT("timeout", &timeout, "Kill what still runs after this long, such as 0 or 30m", "TIME"),
        {NULL},
    };

    if (!session_parse(session, options, error) ||
        (timeout != NULL && !session_parse_duration("--timeout", timeout, &drain.timeout_ms, error)))
        return false;
    drain.has_timeout_ms = timeout != NULL;
    session->patient = true;
    if (!drain_nmd(session, &drain, error) || !wait_for_exit(session, "nmd", error) ||
        !stop_locfs(session, error) || !wait_for_exit(session, "locfs", error) ||
        !remove_mounts(session, error))
        return false;
    text_say("Drained: nmd and locfs have ended, and no mount is left");
    return true;
}
