#include "locfs/keeper/crew.h"
#include "common/fd.h"
#include "locfs/keeper/child.h"
#include "locfs/keeper/helper.h"
#include "locfs/keeper/outcome.h"
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* Forks a child that has, of each volume, the two descriptors named, and the four others given. */
static pid_t fork_member(const char *name, const Estate *estate, const VolumeFd of_volumes[2],
                         const int others[4], GError **error)
{
    g_autoptr(GArray) keep = g_array_new(false, false, sizeof(int));

    g_array_append_vals(keep, others, 4);
    for (unsigned i = 0; i < estate->n_volumes; i++) {
        g_array_append_val(keep, estate->volumes[i].fds[of_volumes[0]]);
        g_array_append_val(keep, estate->volumes[i].fds[of_volumes[1]]);
    }
    return child_fork(name, (const int *)(void *)keep->data, keep->len, error);
}

static bool start_worker(Crew *crew, const Estate *estate, int to_helper, GError **error)
{
    pid_t keeper = getpid();
    auto_fd int to_keeper = -1;

    if (!outcome_make_pair(&crew->worker_socket, &to_keeper, error))
        return false;
    pid_t pid = fork_member("locfs-worker", estate, (VolumeFd[]){VOLUME_DEVICE, VOLUME_DEVICE},
                            (int[]){to_keeper, to_helper, estate->tracker_dir, estate->listener}, error);
    if (pid == 0)
        exit(crew_run_worker(estate, keeper, to_keeper, to_helper));
    crew->worker = MAX(pid, 0);
    return pid > 0;
}

/* It waits on the mounts, so it must not hold their devices open. */
static bool start_helper(Crew *crew, const Estate *estate, int to_worker, GError **error)
{
    auto_fd int to_keeper = -1;

    if (!outcome_make_pair(&crew->helper_socket, &to_keeper, error))
        return false;
    pid_t pid = fork_member("locfs-helper", estate, (VolumeFd[]){VOLUME_DIR, VOLUME_ROOT},
                            (int[]){to_keeper, to_worker, -1, -1}, error);
    if (pid == 0)
        helper_run(estate, to_worker, to_keeper);
    crew->helper = MAX(pid, 0);
    return pid > 0;
}

bool crew_start(Crew *crew, const Estate *estate, GError **error)
{
    auto_fd int to_helper = -1;
    auto_fd int to_worker = -1;

    crew->started_ms = child_clock_ms();
    return outcome_make_pair(&to_helper, &to_worker, error) && start_worker(crew, estate, to_helper, error) &&
           start_helper(crew, estate, to_worker, error);
}

CrewMessage crew_receive(Crew *crew)
{
    auto_fd int socket = -1;
    size_t n_fds = 1;
    char message = 0;

    if (poll(&(struct pollfd){crew->worker_socket, POLLIN}, 1, 0) <= 0)
        return 0;
    if (fd_receive(crew->worker_socket, &message, sizeof message, &socket, &n_fds) <= 0)
        fd_clear(&crew->worker_socket);
    crew->silent_ms = 0;
    crew->ready = crew->ready || message == CREW_READY;
    if (message == CREW_GUARD) {
        fd_clear(&crew->guarded_socket);
        crew->guarded_socket = fd_steal(&socket);
    }
    return (CrewMessage)message;
}

static void kill_with_group(pid_t pid)
{
    if (pid > 0) {
        kill(pid, SIGKILL);
        kill(-pid, SIGKILL);
    }
}

void crew_stop(Crew *crew, int64_t grace_ms)
{
    if (grace_ms > 0 && crew->worker > 0 && kill(crew->worker, SIGTERM) == 0 &&
        !child_await_end(crew->worker, grace_ms))
        g_warning("worker %d did not end in time, and is killed", crew->worker);
    kill_with_group(crew->worker);
    kill_with_group(crew->helper);
    /* Until a killed thread has run, it can still take a request, which nobody would then answer. */
    while ((crew->worker > 0 && child_is_active(crew->worker)) ||
           (crew->helper > 0 && child_is_active(crew->helper)))
        child_await_news();
    while (crew_receive(crew) != 0)
        continue;
    if (crew->guarded_socket >= 0)
        shutdown(crew->guarded_socket, SHUT_RDWR);
    fd_clear(&crew->guarded_socket);
    fd_clear(&crew->worker_socket);
    fd_clear(&crew->helper_socket);
    *crew = CREW_NONE;
}
