#include "common/fd.h"
#include "tools/commands/commands.h"
#include "tools/text.h"
#include "tools/wanted.h"
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

/* timeout(1) and others signal both a process and its group, which is not a second request. */
#define REPEAT_US (200 * G_TIME_SPAN_MILLISECOND)

/* Signals have their own thread, so that they get through while our reader is slow. */
typedef struct {
    Session *session;
    GMutex sending;
    sigset_t signals;
    bool done;
} Relay;

static void *relay_signals(void *data)
{
    Relay *relay = data;
    int64_t first_us = 0;

    for (Nmd__Signal signal = NMD__SIGNAL__INIT; sigwait(&relay->signals, &signal.number) == 0;) {
        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&relay->sending);

        if (relay->done)
            break;
        if (first_us == 0) {
            first_us = g_get_monotonic_time();
            session_send_nmd(relay->session, NMD_REQUEST(SIGNAL, signal, &signal), NULL);
        } else if (g_get_monotonic_time() - first_us > REPEAT_US) {
            /* nmd kills the container when the connection closes. */
            _exit(128 + signal.number);
        }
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
    consumed.bytes = (uint32_t)(reply->out.len + reply->err.len);
    if (consumed.bytes > 0) {
        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&relay->sending);

        /* If nmd has gone, its last replies may still be there to read. */
        session_send_nmd(relay->session, NMD_REQUEST(CONSUMED, consumed, &consumed), NULL);
    }
    return true;
}

static bool follow(Relay *relay, GError **error)
{
    for (;;) {
        g_autoptr(Nmd__Reply) reply = session_read_nmd(relay->session, error);

        if (reply == NULL || !pass_output(relay, reply, error))
            return false;
        if (reply->more)
            continue;
        if (reply->n_containers == 0)
            return error_set(error, NODE_ERROR_CORRUPT, "nmd did not report how the container ended");
        const Nmd__Container *container = reply->containers[0];
        if (container->exit_status < 0)
            return error_set(error, NODE_ERROR_FAILED, "%s failed with status %d: %s", container->id,
                             container->exit_status, container->diagnostics ? container->diagnostics : "");
        relay->session->exit_status = container->exit_status;
        return true;
    }
}

static bool run_container(Session *session, Nmd__Run *run, GError **error)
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
    return ok;
}

static void free_variable(void *data)
{
    Nmd__Variable *variable = data;

    g_free(variable->name);
    g_free(variable);
}

/* NAME=VALUE, or NAME for the caller's own value if there is one. A later setting replaces an earlier. */
static bool set_variable(GPtrArray *variables, const char *setting, GError **error)
{
    size_t length = strcspn(setting, "=");
    const char *value = setting[length] == '=' ? setting + length + 1 : g_getenv(setting);

    if (length == 0)
        return session_misuse(error, "--env: \"%s\" has no name", setting);
    if (value == NULL)
        return true;
    Nmd__Variable *variable = g_new(Nmd__Variable, 1);
    nmd__variable__init(variable);
    variable->name = g_strndup(setting, length);
    variable->value = (char *)value;
    for (unsigned i = variables->len; i-- > 0;) {
        if (strcmp(((Nmd__Variable *)variables->pdata[i])->name, variable->name) == 0)
            g_ptr_array_remove_index(variables, i);
    }
    g_ptr_array_add(variables, variable);
    return true;
}

static GPtrArray *get_variables(const Session *session, char **settings, GError **error)
{
    /* A node hands these down from its daemon, but another command may have started the private one. */
    static const char *const inherited[] = {"PATH", "LANG", "TZ", "JAVA_HOME", "HADOOP_HOME"};
    g_autoptr(GPtrArray) variables = g_ptr_array_new_with_free_func(free_variable);

    for (size_t i = 0; session_is_private(session) && i < G_N_ELEMENTS(inherited); i++)
        set_variable(variables, inherited[i], NULL);
    for (char **setting = settings; setting != NULL && *setting != NULL; setting++) {
        if (!set_variable(variables, *setting, error))
            return NULL;
    }
    return g_steal_pointer(&variables);
}

bool command_run(Session *session, GError **error)
{
    g_auto(Wanted) wanted = {0};
    g_auto(GStrv) settings = NULL;
    Nmd__Run run = NMD__RUN__INIT;
    const GOptionEntry options[] = {
        WANTED_OPTIONS(&wanted),
        OPTION_LIST("env", &settings, "Set a variable, or pass on your own", "NAME[=VALUE]"),
        {"memory", 0, 0, G_OPTION_ARG_INT64, &run.memory_mb, "Allocate this much memory", "MB"},
        {"vcores", 0, 0, G_OPTION_ARG_INT, &run.vcores, "Allocate this many cores", "N"},
        {NULL},
    };

    if (!session_parse(session, options, error) || !wanted_resolve(&wanted, NULL, error))
        return false;
    if (run.memory_mb < 0 || run.vcores < 0)
        return session_misuse(error, "--memory and --vcores cannot be negative");
    g_autoptr(GPtrArray) variables = get_variables(session, settings, error);
    if (variables == NULL)
        return false;

    run.argv = session->operands;
    run.n_argv = g_strv_length(session->operands);
    run.env = (Nmd__Variable **)variables->pdata;
    run.n_env = variables->len;
    run.links = (Nmd__Link **)wanted.links->pdata;
    run.n_links = wanted.links->len;
    run.has_memory_mb = run.memory_mb > 0;
    run.has_vcores = run.vcores > 0;
    run.user = wanted.user;
    run.has_credentials = wanted.credentials.data != NULL;
    run.credentials = wanted.credentials;
    return run_container(session, &run, error);
}
