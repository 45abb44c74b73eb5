#include "locfs/keeper/session.h"
#include "common/error.h"
#include "common/fd.h"
#include "locfs/keeper/device.h"
#include "locfs/keeper/journal.h"
#include "locfs/keeper/turns.h"
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    /* All but writes, which are refused anyway, fit in this much of an inbox. */
    RESIDENT_INBOX_BYTES = 8192
};

typedef struct Session {
    struct Session *next;
    struct fuse_session *fuse;
    int device;
    Ledger *ledger;
    atomic_uint n_threads;
    Turns turns;

    Journal *journal; /* NULL if the kernel resends */
    GMutex peek_lock;
    int peek_pipe[2];
} Session;

/* libfuse gives its output hooks the device, but no data of ours. */
static Session *_Atomic sessions;

static Session *find_session(int device)
{
    Session *session = sessions;

    while (session->device != device)
        session = session->next;
    return session;
}

static void note_answer(Session *session, uint64_t unique)
{
    int number = errno;

    journal_remove(session->journal, unique);
    errno = number;
}

static ssize_t write_reply(int device, struct iovec *pieces, int count, void *)
{
    const struct fuse_out_header *header = pieces[0].iov_base;
    ssize_t result = writev(device, pieces, count);

    note_answer(find_session(device), header->unique);
    return result;
}

static uint64_t peek_unique(Session *session, int pipe)
{
    struct fuse_out_header header = {};

    g_mutex_lock(&session->peek_lock);
    ssize_t size = tee(pipe, session->peek_pipe[1], sizeof header, SPLICE_F_NONBLOCK);
    if (size > 0)
        fd_read(session->peek_pipe[0], &header, (size_t)size);
    g_mutex_unlock(&session->peek_lock);
    return header.unique;
}

static ssize_t splice_reply(int pipe, off_t *pipe_offset, int device, off_t *device_offset, size_t size,
                            unsigned flags, void *)
{
    Session *session = find_session(device);
    uint64_t unique = peek_unique(session, pipe);
    ssize_t result = splice(pipe, pipe_offset, device, device_offset, size, flags);

    note_answer(session, unique);
    return result;
}

static ssize_t read_request(int device, void *buffer, size_t size, void *)
{
    return read(device, buffer, size);
}

static void process(const Session *session, struct fuse_in_header *request)
{
    const struct fuse_buf buffer = {.mem = request, .size = request->len};

    fuse_session_process_buf(session->fuse, &buffer);
}

static void replay_journal(Session *session, Inbox *inbox)
{
    g_autoptr(GArray) slots = journal_list(session->journal);

    inbox->is_in_journal = true;
    for (unsigned i = 0; i < slots->len; i++) {
        const Slot *slot = &g_array_index(slots, Slot, i);

        /* Only overlong names and attempts to write are ever cut short. */
        if (slot->header.len > sizeof slot->header + sizeof slot->body) {
            device_fail_request(session->device, slot->header.unique,
                                slot->header.opcode == FUSE_LOOKUP ? ENAMETOOLONG : EROFS);
            journal_remove(session->journal, slot->header.unique);
            continue;
        }
        inbox->header = slot->header;
        memcpy(inbox->body, slot->body, sizeof slot->body);
        process(session, &inbox->header);
    }
}

static bool add_thread(Session *session, GError **error);

/* False once the mount is gone. */
static bool receive(Session *session, Inbox *inbox)
{
    ssize_t size = 0;

    inbox->header.unique = 0;
    inbox->is_in_journal = false;
    turns_begin(&session->turns, session->device);
    do {
        inbox->header.unique = 0;
        if (session->journal != NULL)
            journal_await_room(session->journal);
        size = read(session->device, inbox, sizeof inbox->header + sizeof inbox->body);
    } while (size <= 0 && (errno == EINTR || errno == EAGAIN || errno == ENOENT));
    if (size <= 0) {
        inbox->header.unique = 0;
        if (errno != ENODEV)
            g_error("cannot read from /dev/fuse: %s", g_strerror(errno));
    }
    turns_end(&session->turns, session->device);
    return size > 0;
}

typedef struct {
    Session *session;
    unsigned index;
} Start;

static void *serve(void *data)
{
    g_autofree Start *start = data;
    Session *session = start->session;
    Inbox *inbox = &session->ledger->inboxes[start->index];

    /* If the kernel must fault a page in while SIGKILL is pending, it fails the request with EIO. */
    memset(inbox, 0, RESIDENT_INBOX_BYTES);
    mlock(inbox, RESIDENT_INBOX_BYTES);
    if (start->index == 0 && session->journal != NULL)
        replay_journal(session, inbox);
    while (receive(session, inbox)) {
        if (session->journal != NULL)
            journal_add(session->journal, inbox);
        if (session->turns.n_waiting == 0)
            add_thread(session, NULL);
        process(session, &inbox->header);
    }
    return NULL;
}

static bool add_thread(Session *session, GError **error)
{
    unsigned index = session->n_threads;

    if (index == LEDGER_MAX_THREADS ||
        !atomic_compare_exchange_strong(&session->n_threads, &index, index + 1))
        return true;

    Start *start = g_new(Start, 1);
    *start = (Start){session, index};
    GThread *thread = g_thread_try_new("fuse", serve, start, error);
    if (thread == NULL) {
        g_free(start);
        return false;
    }
    g_thread_unref(thread);
    return true;
}

/* The keeper has answered the kernel. This settles only what libfuse does by itself. */
static void on_init(void *, struct fuse_conn_info *connection)
{
    connection->want = connection->capable & FUSE_CAP_SPLICE_WRITE;
}

static bool attach_with_journal(Session *session, GError **error)
{
    static const struct fuse_custom_io hooks = {
        .writev = write_reply, .read = read_request, .splice_send = splice_reply};

    session->journal = journal_new(session->ledger);
    if (pipe2(session->peek_pipe, O_CLOEXEC) != 0)
        return error_set_errno(error, "cannot make a pipe");
    return fuse_session_custom_io(session->fuse, &hooks, session->device) == 0 ||
           error_set(error, NODE_ERROR_FAILED, "libfuse refused the device");
}

static bool attach_with_resend(Session *session, GError **error)
{
    g_autofree char *path = g_strdup_printf("/dev/fd/%d", session->device);

    for (unsigned i = 0; i < LEDGER_MAX_THREADS; i++) {
        if (session->ledger->inboxes[i].header.unique != 0)
            session->ledger->inboxes[i].header.unique = 0;
    }
    if (fuse_session_mount(session->fuse, path) != 0)
        return error_set(error, NODE_ERROR_FAILED, "libfuse refused the device");
    return device_resend(session->device, error);
}

struct fuse_session *session_start(int device, Ledger *ledger, const struct fuse_lowlevel_ops *ops,
                                   void *userdata, GError **error)
{
    char *arguments[] = {"locfs", NULL};
    struct fuse_args args = FUSE_ARGS_INIT(1, arguments);
    struct fuse_lowlevel_ops all_ops = *ops;
    Session *session = g_new0(Session, 1);

    all_ops.init = on_init;
    session->device = device;
    session->ledger = ledger;
    g_mutex_init(&session->peek_lock);
    session->next = sessions;
    sessions = session;
    session->fuse = fuse_session_new(&args, &all_ops, sizeof all_ops, userdata);
    fuse_opt_free_args(&args);
    if (session->fuse == NULL) {
        error_format(error, NODE_ERROR_FAILED, "libfuse cannot start a session");
        return NULL;
    }
    if (!(ledger->uses_journal ? attach_with_journal : attach_with_resend)(session, error))
        return NULL;
    process(session, &ledger->init.header);
    return add_thread(session, error) ? session->fuse : NULL;
}
