#include "nmd/launch/parent.h"
#include "common/error.h"
#include "common/fd.h"
#include "nmd/as_user.h"
#include "nmd/container.h"
#include "nmd/launch/cgroup.h"
#include "nmd/launch/child.h"
#include "nmd/launch/log_tails.h"
#include "nmd/launch/process_table.h"
#include "nmd/messages.h"
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    N_STREAMS = 2,
    CHUNK_BYTES = 64 << 10,
    WINDOW_BYTES = 1 << 20,
    KILL_REPEAT_MS = 50,
    /* A process that SIGKILL cannot reach sleeps in the kernel, and will run no more code of its own. */
    KILL_PATIENCE_MS = 10000,
    SIGNAL_STATUS = 128,
};

typedef struct {
    int pipe, log;
    const char *name;
} Stream;

typedef struct {
    const Nmd__Launch *launch;
    Account *account;
    int listener, nmd, signals, record, failure;
    Nmd__Leader leader;
    bool leader_has_ended;
    int code;
    int64_t kill_at_ms; /* 0 until the container is told to end */
    Stream streams[N_STREAMS];
    bool is_streaming;
    size_t unconsumed_bytes;
} Parent;

static int64_t monotonic_ms(void)
{
    return g_get_monotonic_time() / G_TIME_SPAN_MILLISECOND;
}

/* A failure shows when the connection is next read. */
static void report(const Parent *parent, const Nmd__Report *message)
{
    if (parent->nmd >= 0)
        channel_write(parent->nmd, &message->base, NULL);
}

static Nmd__Report describe(Parent *parent, Nmd__Exit *exit)
{
    Nmd__Report message = NMD__REPORT__INIT;

    message.leader = &parent->leader;
    message.exit = exit;
    return message;
}

/* The file starts with the message's length, so a shorter message can follow a failed write. */
static bool record(Parent *parent, Nmd__Exit *exit)
{
    Nmd__Report message = describe(parent, exit);
    size_t size = nmd__report__get_packed_size(&message);
    g_autofree uint32_t *bytes = g_malloc(sizeof *bytes + size);

    bytes[0] = GUINT32_TO_BE((uint32_t)size);
    nmd__report__pack(&message, (uint8_t *)(bytes + 1));
    return fd_write_at(parent->record, bytes, sizeof *bytes + size, 0);
}

Nmd__Report *nm_parent_read_record(const char *path)
{
    auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
    Nmd__Report *message = fd < 0 ? NULL : channel_read(fd, &nmd__report__descriptor, NULL);

    if (message != NULL && message->leader == NULL)
        NM_CLEAR_MESSAGE(&message);
    return message;
}

static void signal_group(const Parent *parent, int number)
{
    pid_t pid = (pid_t)parent->leader.pid;

    /* The group does not exist until the child has begun to run. */
    if (!parent->leader_has_ended && kill(-pid, number) != 0)
        kill(pid, number);
}

/* The list comes first: once the group is signalled, its children start to change parents. */
static void signal_all(const Parent *parent, int number)
{
    g_autoptr(GArray) table = nm_process_table_read();
    g_autoptr(GPtrArray) descendants = nm_process_table_find_descendants(table, getpid());
    pid_t leader = parent->leader_has_ended ? -1 : (pid_t)parent->leader.pid;

    signal_group(parent, number);
    for (unsigned i = 0; i < descendants->len; i++) {
        const NmProcessInfo *process = descendants->pdata[i];

        if (process->group != leader && process->pid != leader)
            kill(process->pid, number);
    }
    if (number == SIGKILL)
        nm_cgroup_kill(parent->launch->cgroups, parent->launch->n_cgroups);
}

static void terminate(Parent *parent)
{
    if (parent->kill_at_ms != 0)
        return;
    signal_all(parent, SIGTERM);
    parent->kill_at_ms = monotonic_ms() + parent->launch->kill_delay_ms;
}

static void kill_now(Parent *parent)
{
    Nmd__Report answer = NMD__REPORT__INIT;

    signal_all(parent, SIGKILL);
    parent->kill_at_ms = monotonic_ms();
    NM_SET(answer, killed, true);
    report(parent, &answer);
}

static void lose_nmd(Parent *parent)
{
    fd_clear(&parent->nmd);
    parent->is_streaming = false;
    if (!parent->launch->outlives_nmd)
        terminate(parent);
}

static void obey(Parent *parent)
{
    Nmd__Command *command = channel_read(parent->nmd, &nmd__command__descriptor, NULL);

    if (command == NULL) {
        lose_nmd(parent);
        return;
    }
    if (command->has_signal)
        signal_group(parent, command->signal);
    if (command->terminate)
        terminate(parent);
    if (command->kill)
        kill_now(parent);
    parent->unconsumed_bytes -= MIN(command->consumed, parent->unconsumed_bytes);
    nm_cgroup_configure(command->cgroups, command->n_cgroups, NULL);
    nm_message_free(command);
}

static void welcome_nmd(Parent *parent)
{
    int fd = accept4(parent->listener, NULL, NULL, SOCK_CLOEXEC);
    Nmd__Report message = describe(parent, NULL);

    if (fd < 0)
        return;
    lose_nmd(parent);
    parent->nmd = fd;
    report(parent, &message);
}

/* Returns whether there may be more. A full log disk does not stop the output on its way to nmctl. */
static bool copy_output(Parent *parent, Stream *stream)
{
    uint8_t bytes[CHUNK_BYTES];
    ssize_t size = stream->pipe < 0 ? -1 : read(stream->pipe, bytes, sizeof bytes);
    Nmd__Report message = NMD__REPORT__INIT;

    if (size == 0)
        fd_clear(&stream->pipe);
    if (size <= 0)
        return false;
    if (stream->log < 0) {
        g_autofree char *path =
            g_build_filename(parent->launch->application, parent->launch->id, stream->name, NULL);

        stream->log =
            nm_as_user_open(parent->account, parent->launch->log_root, path, O_WRONLY | O_APPEND, NULL);
    }
    fd_write(stream->log, bytes, (size_t)size);
    if (parent->is_streaming) {
        message.has_out = stream == &parent->streams[0];
        message.has_err = !message.has_out;
        message.out = message.err = (ProtobufCBinaryData){(size_t)size, bytes};
        report(parent, &message);
        parent->unconsumed_bytes += (size_t)size;
    }
    return true;
}

/* Returns whether any descendant is left. */
static bool reap(Parent *parent)
{
    int status = 0;
    pid_t pid;

    while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
        if (pid == (pid_t)parent->leader.pid && !parent->leader_has_ended) {
            parent->leader_has_ended = true;
            parent->code = WIFSIGNALED(status) ? SIGNAL_STATUS + WTERMSIG(status) : WEXITSTATUS(status);
        }
    }
    return pid == 0;
}

static void wait_for_events(Parent *parent, int timeout_ms)
{
    bool has_room = !parent->is_streaming || parent->unconsumed_bytes < WINDOW_BYTES;
    struct pollfd fds[] = {{has_room ? parent->streams[0].pipe : -1, POLLIN},
                           {has_room ? parent->streams[1].pipe : -1, POLLIN},
                           {parent->nmd, POLLIN},
                           {parent->listener, POLLIN},
                           {parent->signals, POLLIN}};
    struct signalfd_siginfo info;

    if (poll(fds, G_N_ELEMENTS(fds), timeout_ms) <= 0)
        return;
    for (size_t i = 0; i < N_STREAMS; i++) {
        if (fds[i].revents != 0)
            copy_output(parent, &parent->streams[i]);
    }
    if (fds[N_STREAMS].revents != 0)
        obey(parent);
    else if (fds[N_STREAMS + 1].revents != 0)
        welcome_nmd(parent);
    if (fds[N_STREAMS + 2].revents != 0)
        fd_read(parent->signals, &info, sizeof info);
}

static void supervise(Parent *parent)
{
    int64_t next_kill_ms = 0;

    while (reap(parent)) {
        if (parent->leader_has_ended)
            terminate(parent);
        if (parent->kill_at_ms == 0) {
            wait_for_events(parent, -1);
            continue;
        }
        int64_t now_ms = monotonic_ms();

        /* The machine may have been too busy to try, so giving up takes one kill at least. */
        if (next_kill_ms > parent->kill_at_ms + KILL_PATIENCE_MS && now_ms >= next_kill_ms)
            return;
        if (now_ms >= MAX(parent->kill_at_ms, next_kill_ms)) {
            signal_all(parent, SIGKILL);
            next_kill_ms = now_ms + KILL_REPEAT_MS;
        }
        wait_for_events(parent, (int)(MAX(parent->kill_at_ms, next_kill_ms) - now_ms));
    }
}

/* Returns the writing end. The container must own it to reopen it as /dev/stdout. */
static int open_pipe(const Parent *parent, int *reader)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    *reader = ends[0];
    if (fcntl(ends[0], F_SETFL, O_NONBLOCK) != 0 ||
        (parent->account->uid != geteuid() &&
         fchown(ends[1], parent->account->uid, parent->account->gid) != 0))
        fd_clear(&ends[1]);
    return ends[1];
}

[[noreturn]] static void run_child(const Parent *parent, int out, int err, int failure)
{
    g_autoptr(GError) error = NULL;

    if (out >= 0) {
        dup2(out, STDOUT_FILENO);
        dup2(err, STDERR_FILENO);
    }
    /* A child that hangs before exec must not make its parent's sockets look alive. */
    close(parent->listener);
    close(parent->nmd);
    nm_child_exec(parent->launch, &error);
    fd_write(failure, error->message, MIN(strlen(error->message), PIPE_BUF));
    _exit(1);
}

static bool start(Parent *parent, GError **error)
{
    bool streams = parent->launch->streams_output;
    auto_fd int failure = open_pipe(parent, &parent->failure);
    auto_fd int out = streams ? open_pipe(parent, &parent->streams[0].pipe) : -1;
    auto_fd int err = streams ? open_pipe(parent, &parent->streams[1].pipe) : -1;
    sigset_t child_signal;

    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    (void)signal(SIGCHLD, SIG_DFL);
    parent->signals = signalfd(-1, &child_signal, SFD_CLOEXEC);
    if (failure < 0 || (streams && (out < 0 || err < 0)) || parent->signals < 0 ||
        prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0)
        return error_set_errno(error, "cannot prepare a process");
    /* Without a record, a later nmd takes the container for one that never ran. */
    parent->record = open(parent->launch->record_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (parent->record < 0 || !record(parent, NULL))
        return error_set_errno(error, "cannot write %s", parent->launch->record_path);
    pid_t pid = fork();

    if (pid == 0)
        run_child(parent, out, err, failure);
    if (pid < 0)
        return error_set_errno(error, "cannot start a process");
    parent->leader.pid = (uint32_t)pid;
    parent->leader.start_ticks = nm_ticks_now();
    record(parent, NULL);
    return true;
}

static char *read_launch_error(const Parent *parent)
{
    char text[PIPE_BUF];
    ssize_t size = read(parent->failure, text, sizeof text);

    return size > 0 ? g_utf8_make_valid(text, size) : NULL;
}

/* Takes launch_error. */
static void finish(Parent *parent, char *launch_error)
{
    const Nmd__Launch *launch = parent->launch;
    uint64_t oom_bytes = nm_cgroup_get_oom_bytes(launch->cgroups, launch->n_cgroups);
    Nmd__Exit exit = NMD__EXIT__INIT;
    Nmd__Report message = describe(parent, &exit);

    exit.error = launch_error;
    exit.code = launch_error != NULL ? NM_EXIT_LAUNCH_FAILED : parent->code;
    if (oom_bytes > 0)
        NM_SET(exit, oom_bytes, oom_bytes);
    if (exit.code > 0 && exit.code != NM_EXIT_SIGKILL && exit.code != NM_EXIT_SIGTERM &&
        !launch->streams_output)
        exit.log_tails = nm_log_tails_read(launch, parent->account);
    nm_cgroup_remove(launch->cgroups, launch->n_cgroups);
    if (!record(parent, &exit)) {
        /* The disk is full, but the code alone fits into the block that the file has. */
        Nmd__Exit brief = exit;

        brief.log_tails = brief.error = NULL;
        record(parent, &brief);
    }
    for (size_t i = 0; i < N_STREAMS; i++) {
        while (copy_output(parent, &parent->streams[i]))
            continue;
    }
    report(parent, &message);
    g_free(exit.log_tails);
    g_free(launch_error);
}

static void run(Parent *parent)
{
    g_autoptr(GError) error = NULL;

    parent->leader.pid_space = parent->launch->pid_space;
    parent->leader.parent_pid = (uint32_t)getpid();
    parent->leader.cgroups = parent->launch->cgroups;
    parent->leader.n_cgroups = parent->launch->n_cgroups;
    if (!start(parent, &error)) {
        finish(parent, g_strdup(error->message));
        return;
    }
    Nmd__Report message = describe(parent, NULL);

    report(parent, &message);
    supervise(parent);
    finish(parent, read_launch_error(parent));
}

void nm_parent_run(int listener, void (*set_title)(const char *id))
{
    int nmd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    Nmd__Command *command = nmd < 0 ? NULL : channel_read(nmd, &nmd__command__descriptor, NULL);

    if (command != NULL && command->launch != NULL) {
        g_autoptr(Account) account = account_from_message(command->launch->account);
        Parent parent = {.launch = command->launch,
                         .account = account,
                         .listener = listener,
                         .nmd = nmd,
                         .record = -1,
                         .leader = NMD__LEADER__INIT,
                         .code = NM_EXIT_SIGKILL,
                         .streams = {{-1, -1, NM_STDOUT_NAME}, {-1, -1, NM_STDERR_NAME}},
                         .is_streaming = command->launch->streams_output};

        set_title(command->launch->id);
        run(&parent);
    }
    nm_message_free(command);
}
