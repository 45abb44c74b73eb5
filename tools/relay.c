#include "tools/relay.h"
#include "common/fd.h"
#include "tools/log_file.h"
#include "tools/text.h"
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

constexpr int64_t RESTART_WAIT_US = 60 * G_TIME_SPAN_SECOND;
/* timeout(1) and others signal both a process and its group, which is not a second request. */
constexpr int64_t REPEAT_US = 200 * G_TIME_SPAN_MILLISECOND;

/* Signals have their own thread, so that they get through while our reader is slow. */
typedef struct {
    Session *session;
    GMutex sending;
    sigset_t signals;
    bool done;
    bool adopted;       /* nmd has restarted, so the container no longer belongs to our connection */
    int pending_signal; /* for an adopted container */
    char *container;
    off_t passed[2]; /* bytes of stdout and stderr */
} Relay;

static void *relay_signals(void *data)
{
    Relay *relay = data;
    int64_t first_us = 0;

    for (Nmd__Signal signal = NMD__SIGNAL__INIT; sigwait(&relay->signals, &signal.number) == 0;) {
        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&relay->sending);

        if (relay->done)
            break;
        bool is_first = first_us == 0;

        if (is_first)
            first_us = g_get_monotonic_time();
        else if (g_get_monotonic_time() - first_us < REPEAT_US)
            continue;
        if (relay->adopted)
            g_atomic_int_set(&relay->pending_signal, is_first ? signal.number : SIGKILL);
        else if (is_first)
            session_send_nmd(relay->session, NMD_REQUEST(SIGNAL, signal, &signal), NULL);
        else
            _exit(128 + signal.number); /* nmd kills the container when the connection closes. */
    }
    return NULL;
}

static bool pass_output(Relay *relay, const Nmd__Reply *reply, GError **error)
{
    Nmd__Consumed consumed = NMD__CONSUMED__INIT;

    if (reply->warning != NULL)
        text_warn("warning: %s", reply->warning);
    if (!fd_write(STDOUT_FILENO, reply->out.data, reply->out.len) ||
        !fd_write(STDERR_FILENO, reply->err.data, reply->err.len))
        return error_set_errno(error, "cannot write the container's output");
    relay->passed[0] += (off_t)reply->out.len;
    relay->passed[1] += (off_t)reply->err.len;
    consumed.bytes = (uint32_t)(reply->out.len + reply->err.len);
    if (consumed.bytes > 0) {
        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&relay->sending);

        /* If nmd has gone, its last replies may still be there to read. */
        session_send_nmd(relay->session, NMD_REQUEST(CONSUMED, consumed, &consumed), NULL);
    }
    return true;
}

static bool finish(const Relay *relay, const Nmd__Container *container, GError **error)
{
    if (container->exit_status < 0)
        return error_set(error, NODE_ERROR_FAILED, "%s failed with status %d: %s", container->id,
                         container->exit_status, container->diagnostics ? container->diagnostics : "");
    relay->session->exit_status = container->exit_status;
    return true;
}

static bool pass_logs(Relay *relay, const char *dir, GError **error)
{
    for (int i = 0; dir != NULL && i < 2; i++) {
        g_autofree char *path = g_build_filename(dir, i == 0 ? "stdout" : "stderr", NULL);
        struct stat status;
        auto_fd int fd = log_file_open(path, &status, NULL);

        if (fd >= 0 && !log_file_copy(fd, &status, &relay->passed[i], STDOUT_FILENO + i, error))
            return false;
    }
    return true;
}

/* Waits for nmd while it is down, unless the user has lost patience. */
static Answer *ask_patiently(Relay *relay, const Nmd__Request *request, GError **error)
{
    int64_t end_us = g_get_monotonic_time() + RESTART_WAIT_US;

    for (;; g_usleep(LOG_FILE_FOLLOW_US)) {
        g_autoptr(GError) problem = NULL;
        Answer *answer = session_ask_nmd(relay->session, request, &problem);

        if (answer != NULL)
            return answer;
        if (!error_is(problem, NODE_ERROR_UNAVAILABLE) || g_get_monotonic_time() > end_us ||
            g_atomic_int_get(&relay->pending_signal) != 0) {
            error_format(error, NODE_ERROR_FAILED, "lost track of %s: %s", relay->container,
                         problem->message);
            return NULL;
        }
        fd_clear(&relay->session->nmd_fd);
    }
}

static bool follow_adopted(Relay *relay, GError **error)
{
    Nmd__List list = NMD__LIST__INIT;
    Nmd__Kill kill = NMD__KILL__INIT;

    g_mutex_lock(&relay->sending);
    relay->adopted = true;
    g_mutex_unlock(&relay->sending);
    list.container = kill.container = relay->container;
    kill.has_signal = true;
    for (;; g_usleep(LOG_FILE_FOLLOW_US)) {
        g_autoptr(Answer) answer = ask_patiently(relay, NMD_REQUEST(LIST, list, &list), error);

        if (answer == NULL)
            return false;
        if (answer->containers->len == 0)
            return error_set(error, NODE_ERROR_NOT_FOUND, "nmd restarted and forgot %s", relay->container);
        const Nmd__Container *container = answer->containers->pdata[0];
        if (!pass_logs(relay, container->log_dir, error))
            return false;
        if (g_str_equal(container->state, "DONE"))
            return finish(relay, container, error);
        kill.signal = __atomic_exchange_n(&relay->pending_signal, 0, __ATOMIC_SEQ_CST);
        g_autoptr(Answer) signalled =
            kill.signal != 0 ? session_ask_nmd(relay->session, NMD_REQUEST(KILL, kill, &kill), NULL) : NULL;
    }
}

static bool follow(Relay *relay, GError **error)
{
    bool recovers = conf_get_bool(relay->session->conf, "yarn.nodemanager.recovery.enabled", false);

    for (;;) {
        g_autoptr(GError) problem = NULL;
        g_autoptr(Arena) arena = arena_new();
        Nmd__Reply *reply = session_read_nmd(relay->session, arena, &problem);

        if (error_is(problem, NODE_ERROR_UNAVAILABLE) && recovers && relay->container != NULL)
            return follow_adopted(relay, error);
        if (reply == NULL) {
            g_propagate_error(error, g_steal_pointer(&problem));
            return false;
        }
        if (!pass_output(relay, reply, error))
            return false;
        if (reply->n_containers > 0 && !reply->more)
            return finish(relay, reply->containers[0], error);
        if (reply->n_containers > 0 && relay->container == NULL)
            relay->container = g_strdup(reply->containers[0]->id);
    }
}

bool relay_run(Session *session, Nmd__Run *run, GError **error)
{
    static const int relayed[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    Relay relay = {session};
    pthread_t thread;

    session->patient = true;
    if (!session_send_nmd(session, NMD_REQUEST(RUN, run, run), error))
        return false;
    sigemptyset(&relay.signals);
    for (size_t i = 0; i < G_N_ELEMENTS(relayed); i++) {
        struct sigaction action;

        /* nohup must keep working. */
        if (relayed[i] != SIGHUP || (sigaction(SIGHUP, NULL, &action) == 0 && action.sa_handler != SIG_IGN))
            sigaddset(&relay.signals, relayed[i]);
    }
    pthread_sigmask(SIG_BLOCK, &relay.signals, NULL);
    if (pthread_create(&thread, NULL, relay_signals, &relay) != 0)
        return error_set(error, NODE_ERROR_LIMIT, "cannot start a thread");
    bool ok = follow(&relay, error);

    g_mutex_lock(&relay.sending);
    relay.done = true;
    g_mutex_unlock(&relay.sending);
    pthread_kill(thread, SIGINT);
    pthread_join(thread, NULL);
    g_free(relay.container);
    return ok;
}
