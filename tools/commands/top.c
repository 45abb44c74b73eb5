#include "common/cancel.h"
#include "tools/choice.h"
#include "tools/commands/commands.h"
#include "tools/text.h"
#include "tools/views.h"
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#define ENTER_SCREEN "\033[?1049h\033[?25l"
#define LEAVE_SCREEN "\033[?25h\033[?1049l"

enum {
    MAX_ROWS = 200
};

/* For the signal handler, which must give the terminal back even while a daemon is slow to answer. */
static struct termios saved_terminal;
static volatile sig_atomic_t reading_keys;

static void leave_screen(void)
{
    [[maybe_unused]] ssize_t written = write(STDOUT_FILENO, LEAVE_SCREEN, sizeof LEAVE_SCREEN - 1);

    if (reading_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &saved_terminal);
}

static void on_signal(int)
{
    leave_screen();
    _exit(0);
}

static void enter_screen(GString *out)
{
    struct sigaction action = {.sa_handler = on_signal};

    reading_keys = tcgetattr(STDIN_FILENO, &saved_terminal) == 0;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGQUIT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (reading_keys) {
        struct termios keys = saved_terminal;

        keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        keys.c_cc[VSUSP] = _POSIX_VDISABLE;
        tcsetattr(STDIN_FILENO, TCSANOW, &keys);
    }
    text_flush(g_string_append(out, ENTER_SCREEN));
}

/* Those that are being fetched, then the most held, then the latest. */
static int compare_activity(const void *left, const void *right)
{
    const Locfs__Resource *a = *(void *const *)left, *b = *(void *const *)right;
    int a_busy = a->n_holders > 0 && view_get_percent_fetched(a) < 100;
    int b_busy = b->n_holders > 0 && view_get_percent_fetched(b) < 100;

    if (a_busy != b_busy)
        return b_busy - a_busy;
    if (a->n_holders != b->n_holders)
        return a->n_holders < b->n_holders ? 1 : -1;
    return (a->last_use_ms < b->last_use_ms) - (a->last_use_ms > b->last_use_ms);
}

static void append_tables(GString *frame, Session *session, const NodeStatus *status, unsigned rows)
{
    Nmd__List list = NMD__LIST__INIT;
    g_autoptr(Answer) running =
        status->nmd ? session_ask_nmd(session, NMD_REQUEST(LIST, list, &list), NULL) : NULL;
    g_autoptr(Answer) cached = status->locfs ? choice_list(session, NULL, NULL) : NULL;

    if (running != NULL) {
        g_ptr_array_set_size(running->containers, (int)MIN(running->containers->len, rows / 2));
        g_autoptr(Table) table = view_containers(running->containers);
        table_append_to(table, g_string_append_c(frame, '\n'));
    }
    if (cached != NULL) {
        g_ptr_array_sort(cached->resources, compare_activity);
        g_ptr_array_set_size(cached->resources, (int)MIN(cached->resources->len, rows));
        g_autoptr(Table) table = view_resources(cached->resources);
        table_append_to(table, g_string_append_c(frame, '\n'));
    }
}

typedef struct {
    int64_t time_us;
    uint64_t fetched_bytes, read_bytes;
} Sample;

static void append_rates(GString *frame, const Locfs__Status *locfs, Sample *last)
{
    Sample now = {g_get_monotonic_time(), locfs->fetched_bytes, locfs->read_bytes};
    double seconds = (double)(now.time_us - last->time_us + 1) / G_USEC_PER_SEC;

    /* A new worker counts from zero. */
    if (last->time_us == 0 || now.fetched_bytes < last->fetched_bytes || now.read_bytes < last->read_bytes)
        *last = now;
    text_append_size(g_string_append(frame, "now         "),
                     (uint64_t)((double)(now.fetched_bytes - last->fetched_bytes) / seconds));
    text_append_size(g_string_append(frame, "/s fetched, "),
                     (uint64_t)((double)(now.read_bytes - last->read_bytes) / seconds));
    g_string_append(frame, "/s read\n");
    *last = now;
}

static void draw(Session *session, GString *out, bool on_screen, Sample *last)
{
    g_auto(NodeStatus) status = {};
    g_autoptr(GString) frame = g_string_new(NULL);
    unsigned columns = 0, rows = MAX_ROWS;

    text_get_terminal(STDOUT_FILENO, &columns, &rows);
    node_status_read(&status, session);
    view_append_status(frame, &status);
    if (status.locfs != NULL)
        append_rates(frame, status.locfs, last);
    append_tables(frame, session, &status, rows);
    if (on_screen) {
        text_append_screen(g_string_append(out, "\033[H"), frame->str, columns, rows);
        g_string_append(out, "\033[J");
    } else {
        g_string_append(out, frame->str);
    }
    text_flush(out);
}

/* False when the user has had enough. */
static bool wait_for_next_frame(int64_t interval_ms)
{
    char key = 'q';

    if (!cancel_wait(NULL, reading_keys ? STDIN_FILENO : -1, POLLIN, (int)MIN(interval_ms, G_MAXINT), NULL) ||
        !reading_keys)
        return true;
    return read(STDIN_FILENO, &key, 1) == 1 && key != 'q';
}

bool command_top(Session *session, GError **error)
{
    g_autofree char *interval = NULL;
    g_autoptr(GString) out = g_string_new(NULL);
    int64_t interval_ms = 1000;
    unsigned columns = 0, rows = 0;
    Sample last = {};
    const GOptionEntry options[] = {
        OPTION_TEXT("interval", &interval, "Time between updates (default: 1s)", "TIME"),
        {NULL},
    };

    if (!session_parse(session, options, error) ||
        (interval != NULL && !session_parse_duration("--interval", interval, &interval_ms, error)) ||
        !session_open(session, error))
        return false;
    if (!text_get_terminal(STDOUT_FILENO, &columns, &rows)) {
        draw(session, out, false, &last);
        return true;
    }
    enter_screen(out);
    do
        draw(session, out, true, &last);
    while (wait_for_next_frame(MAX(interval_ms, 50)));
    leave_screen();
    return true;
}
