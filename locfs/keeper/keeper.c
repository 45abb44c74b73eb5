#include "locfs/keeper/keeper.h"
#include "common/conf/layout.h"
#include "common/conf/service.h"
#include "common/error.h"
#include "common/fd.h"
#include "locfs/keeper/child.h"
#include "locfs/keeper/crew.h"
#include "locfs/keeper/device.h"
#include "locfs/keeper/handover.h"
#include "locfs/keeper/outcome.h"
#include "locfs/keeper/poison.h"
#include "proto/control/channel.h"
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    TICK_MS = CREW_BEAT_MS,
    /* A worker that is starting gets this many times locfs.worker.timeout-ms. */
    START_TIMEOUT_FACTOR = 6,
    /* For a worker to pass our answer on to its client, before it is told to end. */
    ANSWER_MS = 50,

    /* Crashes are in a row unless a worker lives this long. After the first few, each doubles a delay. */
    STABLE_MS = 10000,
    CRASHES_WITHOUT_DELAY = 3,
    FIRST_DELAY_MS = 100,
    MAX_DELAY_MS = 10000,
};

enum {
    WATCH_SIGNALS,
    WATCH_WORKER,
    WATCH_HELPER,
    WATCH_FIRST_VOLUME,
};

typedef struct {
    Estate *estate;
    const char *program;
    int signals;
    int previous; /* the binary to go back to, until a worker has become ready after an upgrade */

    Crew crew;
    int64_t start_at_ms, tick_at_ms;
    unsigned n_crashes;
    GArray *suspects;

    bool in_use; /* containers may be using the mounts */
    bool ending;
    GError *failure;
} Keeper;

static void stop_crew_gently(Keeper *keeper)
{
    crew_stop(&keeper->crew, keeper->estate->settings->worker_timeout_ms);
}

/* `crashed` is false if something outside ended or stopped the process, which is no reason to hold back. */
static void replace_crew(Keeper *keeper, bool crashed)
{
    bool was_ready = keeper->crew.ready;

    if (child_clock_ms() - keeper->crew.started_ms >= STABLE_MS && was_ready)
        keeper->n_crashes = 0;
    crew_stop(&keeper->crew, 0);
    if (!crashed)
        return;
    if (keeper->previous >= 0) {
        g_warning("the new version cannot start a worker, so the earlier one takes over again");
        handover_roll_back(keeper->estate, keeper->previous, keeper->program);
    }
    if (!keeper->in_use) {
        error_format(&keeper->failure, NODE_ERROR_FAILED, "the worker could not start");
        keeper->ending = true;
        return;
    }
    if (poison_search(keeper->estate, keeper->suspects))
        keeper->n_crashes = 0;
    else if (++keeper->n_crashes > CRASHES_WITHOUT_DELAY) {
        int delay_ms =
            MIN(FIRST_DELAY_MS << MIN(keeper->n_crashes - CRASHES_WITHOUT_DELAY - 1, 10U), MAX_DELAY_MS);

        g_warning("%u workers in a row have failed; the next starts in %d ms", keeper->n_crashes, delay_ms);
        keeper->start_at_ms = child_clock_ms() + delay_ms;
    }
}

static void start_crew(Keeper *keeper)
{
    g_autoptr(GError) error = NULL;

    if (!crew_start(&keeper->crew, keeper->estate, &error)) {
        g_warning("%s", error->message);
        replace_crew(keeper, true);
    }
}

static void on_ready(Keeper *keeper)
{
    g_message("worker %d is serving, version " VERSION, keeper->crew.worker);
    keeper->in_use = true;
    fd_clear(&keeper->previous);
    service_notify("READY=1", NULL, 0);
}

static void on_crew_status(Keeper *keeper, pid_t *member, int status)
{
    const char *role = member == &keeper->crew.worker ? "worker" : "helper";

    if (crew_receive(&keeper->crew) == CREW_READY)
        on_ready(keeper);
    if (WIFSTOPPED(status)) {
        g_warning("%s %d was stopped, and is replaced", role, *member);
        replace_crew(keeper, false);
        return;
    }
    if (WIFSIGNALED(status))
        g_warning("%s %d ended by signal %d (%s)", role, *member, WTERMSIG(status),
                  g_strsignal(WTERMSIG(status)));
    else
        g_warning("%s %d ended with status %d", role, *member, WEXITSTATUS(status));
    kill(-*member, SIGKILL);
    *member = 0;
    replace_crew(keeper, WIFSIGNALED(status) ? WTERMSIG(status) != SIGKILL && WTERMSIG(status) != SIGTERM
                                             : WEXITSTATUS(status) != 0);
}

static void reap(Keeper *keeper)
{
    int status = 0;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        if (pid == keeper->crew.worker)
            on_crew_status(keeper, &keeper->crew.worker, status);
        else if (pid == keeper->crew.helper)
            on_crew_status(keeper, &keeper->crew.helper, status);
    }
}

static void answer_worker(const Keeper *keeper, const GError *refusal)
{
    outcome_send(keeper->crew.worker_socket, refusal, 0, NULL, 0);
    if (refusal == NULL)
        g_usleep(ANSWER_MS * 1000UL);
}

static void upgrade(Keeper *keeper, bool worker_asked)
{
    g_autoptr(GError) error = NULL;
    bool possible = handover_check(keeper->program, keeper->estate->conf, &error);

    if (worker_asked)
        answer_worker(keeper, error);
    if (!possible) {
        g_warning("%s", error->message);
        return;
    }
    g_message("upgrading to %s", keeper->program);
    stop_crew_gently(keeper);
    handover_upgrade(keeper->estate, keeper->program);
}

static void hear_signal(Keeper *keeper)
{
    struct signalfd_siginfo signal;

    if (read(keeper->signals, &signal, sizeof signal) != sizeof signal || signal.ssi_signo == SIGCHLD)
        return;
    if (signal.ssi_signo == SIGUSR2)
        upgrade(keeper, false);
    else
        keeper->ending = true;
}

static void hear_worker(Keeper *keeper)
{
    CrewMessage message = crew_receive(&keeper->crew);

    if (message == CREW_READY) {
        on_ready(keeper);
    } else if (message == CREW_UPGRADE) {
        upgrade(keeper, true);
    } else if (message == CREW_SHUTDOWN) {
        answer_worker(keeper, NULL);
        keeper->ending = true;
    }
}

static void lose_volume(Keeper *keeper, Volume *volume)
{
    g_warning("%s: the mount has been removed or covered", volume->path);
    stop_crew_gently(keeper);
    volume_release(volume, keeper->estate->settings,
                   g_error_new_literal(NODE_ERROR, NODE_ERROR_DISK, "the mount has been removed or covered"));
    handover_store_volume(volume);
}

static void hear_helper(Keeper *keeper)
{
    unsigned index = 0;
    ssize_t size = recv(keeper->crew.helper_socket, &index, sizeof index, MSG_DONTWAIT);

    if (size == 0)
        fd_clear(&keeper->crew.helper_socket);
    else if (size == sizeof index)
        lose_volume(keeper, &keeper->estate->volumes[index]);
}

static void report_volume(const Volume *volume)
{
    if (volume->state == VOLUME_MOUNTED) {
        g_message("%s: mounted", volume->path);
        handover_store_volume(volume);
    } else {
        g_warning("cannot mount %s: %s", volume->path, volume->problem->message);
    }
}

static void hear_volume(Keeper *keeper, Volume *volume)
{
    g_autofree char *earlier_problem = g_strdup(volume->problem->message);

    volume_hear_child(volume, keeper->estate->settings);
    if (volume->state == VOLUME_CHECKED)
        estate_admit(keeper->estate, volume);
    if (volume->problem != NULL && g_str_equal(volume->problem->message, earlier_problem))
        return;
    report_volume(volume);
    /* A worker learns of the volumes when it starts. */
    if (volume->state == VOLUME_MOUNTED)
        stop_crew_gently(keeper);
}

/* Counting ticks, not time, spares a worker that was suspended together with us. */
static void check_worker(Keeper *keeper)
{
    Crew *crew = &keeper->crew;
    int64_t limit_ms = keeper->estate->settings->worker_timeout_ms * (crew->ready ? 1 : START_TIMEOUT_FACTOR);

    crew->silent_ms += TICK_MS;
    if (crew->silent_ms > limit_ms) {
        g_warning("worker %d has not answered for %" G_GINT64_FORMAT " ms, and is replaced", crew->worker,
                  limit_ms);
        replace_crew(keeper, !crew->ready);
    } else if (crew->silent_ms > 2L * TICK_MS && child_has_ended(crew->worker)) {
        g_warning("worker %d has ended, but for a thread that waits in the kernel", crew->worker);
        replace_crew(keeper, false);
    }
}

static void tick(Keeper *keeper)
{
    Estate *estate = keeper->estate;

    keeper->tick_at_ms = child_clock_ms() + TICK_MS;
    if (keeper->crew.worker > 0)
        check_worker(keeper);
    for (Volume *volume = estate->volumes; volume < estate->volumes + estate->n_volumes; volume++) {
        if (volume->state == VOLUME_MOUNTED && device_is_dead(volume->fds[VOLUME_DEVICE]))
            lose_volume(keeper, volume);
        else if (volume->state == VOLUME_DOWN && child_clock_ms() >= volume->retry_at_ms)
            volume_check(volume, estate->settings);
    }
}

static void await_event(Keeper *keeper)
{
    unsigned n_watches = WATCH_FIRST_VOLUME + keeper->estate->n_volumes;
    g_autofree struct pollfd *watches = g_new(struct pollfd, n_watches);
    int64_t until_ms =
        keeper->crew.worker > 0 ? keeper->tick_at_ms : MIN(keeper->tick_at_ms, keeper->start_at_ms);
    int64_t timeout_ms = until_ms - child_clock_ms();

    watches[WATCH_SIGNALS] = (struct pollfd){keeper->signals, POLLIN};
    watches[WATCH_WORKER] = (struct pollfd){keeper->crew.worker_socket, POLLIN};
    watches[WATCH_HELPER] = (struct pollfd){keeper->crew.helper_socket, POLLIN};
    for (unsigned i = WATCH_FIRST_VOLUME; i < n_watches; i++)
        watches[i] = (struct pollfd){keeper->estate->volumes[i - WATCH_FIRST_VOLUME].child_socket, POLLIN};
    if (poll(watches, n_watches, (int)MAX(timeout_ms, 0)) <= 0)
        return;

    /* One at a time, since handling it can close the others. */
    unsigned first = 0;
    while (watches[first].revents == 0)
        first++;
    if (first == WATCH_SIGNALS)
        hear_signal(keeper);
    else if (first == WATCH_WORKER)
        hear_worker(keeper);
    else if (first == WATCH_HELPER)
        hear_helper(keeper);
    else
        hear_volume(keeper, &keeper->estate->volumes[first - WATCH_FIRST_VOLUME]);
}

static bool watch_signals(Keeper *keeper, GError **error)
{
    static const int numbers[] = {SIGTERM, SIGINT, SIGUSR2, SIGCHLD};
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        sigaddset(&set, numbers[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    /* Whoever started us may have ignored the first, which would leave no child to wait for. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    sigaction(SIGHUP, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    keeper->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    return keeper->signals >= 0 || error_set_errno(error, "cannot watch for signals");
}

static bool set_up(Keeper *keeper, GError **error)
{
    Estate *estate = keeper->estate;

    handover_receive(estate);
    keeper->in_use = estate_count(estate, VOLUME_MOUNTED) > 0;
    /* With mounts taken over, readers are waiting, so other disks join later. */
    if (!keeper->in_use && !estate_mount(estate, error))
        return false;
    for (const Volume *volume = estate->volumes; volume < estate->volumes + estate->n_volumes; volume++) {
        if (!keeper->in_use)
            report_volume(volume);
        else if (volume->state == VOLUME_MOUNTED)
            g_message("%s: took over the mount", volume->path);
    }
    if (estate->listener < 0) {
        g_autofree char *path = layout_get_socket(estate->conf, "locfs");

        estate->listener = channel_listen(path, error);
        handover_store_listener(estate->listener);
    }
    return estate->listener >= 0;
}

static void tear_down(Keeper *keeper)
{
    Estate *estate = keeper->estate;

    service_notify("STOPPING=1", NULL, 0);
    stop_crew_gently(keeper);
    estate_unmount(estate);
    for (unsigned i = 0; i < estate->n_volumes; i++)
        handover_store_volume(&estate->volumes[i]);
    handover_store_listener(-1);
    unlinkat(estate->state_dir, "socket", 0);
    reap(keeper);
}

bool keeper_run(const Conf *conf, const char *program, GError **error)
{
    g_autoptr(Estate) estate = estate_new(conf, error);
    g_autoptr(GArray) suspects = g_array_new(false, false, sizeof(Suspect));
    Keeper keeper = {estate, program, -1, handover_take_previous(), CREW_NONE, .suspects = suspects};

    if (estate == NULL)
        return false;
    keeper.ending = !watch_signals(&keeper, &keeper.failure) || !set_up(&keeper, &keeper.failure);
    while (!keeper.ending) {
        if (keeper.crew.worker == 0 && child_clock_ms() >= keeper.start_at_ms)
            start_crew(&keeper);
        await_event(&keeper);
        reap(&keeper);
        if (child_clock_ms() >= keeper.tick_at_ms)
            tick(&keeper);
    }
    tear_down(&keeper);
    fd_clear(&keeper.signals);
    if (keeper.failure == NULL)
        return true;
    g_propagate_error(error, keeper.failure);
    return false;
}
