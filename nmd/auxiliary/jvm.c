#include "nmd/auxiliary/jvm.h"
#include "common/error.h"
#include "common/fd.h"
#include <errno.h>
#include <glib-unix.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    MAX_BACKLOG = 16 << 20,
    MAX_LINE = 1 << 20,
};

struct NmJvm {
    const NmJvmHandlers *handlers;
    void *data;
    GPid pid; /* 0 once it is reaped */
    int socket;
    unsigned child_watch, reader, writer;
    GString *input, *output;
    bool finishing, killed;
};

void nm_jvm_kill(NmJvm *jvm)
{
    if (jvm->pid > 0 && !jvm->killed)
        kill(-jvm->pid, SIGKILL);
    jvm->killed = true;
}

static void deliver_lines(NmJvm *jvm)
{
    char *start = jvm->input->str;

    for (char *end; (end = strchr(start, '\n')) != NULL; start = end + 1) {
        *end = '\0';
        g_auto(GStrv) words = g_strsplit(start, " ", -1);

        if (words[0] != NULL)
            jvm->handlers->on_line(words, jvm->data);
    }
    g_string_erase(jvm->input, 0, start - jvm->input->str);
}

static gboolean on_readable(int fd, GIOCondition, void *data)
{
    NmJvm *jvm = data;
    char buffer[16384];
    ssize_t count = recv(fd, buffer, sizeof buffer, MSG_DONTWAIT);

    if (count > 0) {
        g_string_append_len(jvm->input, buffer, count);
        deliver_lines(jvm);
    }
    if (jvm->input->len > MAX_LINE) {
        g_warning("auxiliary services: their JVM sent a line of over %d bytes", MAX_LINE);
        nm_jvm_kill(jvm);
    } else if (count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR))) {
        return G_SOURCE_CONTINUE;
    }
    jvm->reader = 0;
    return G_SOURCE_REMOVE;
}

static gboolean on_writable(int fd, GIOCondition, void *data)
{
    NmJvm *jvm = data;
    ssize_t count = send(fd, jvm->output->str, jvm->output->len, MSG_DONTWAIT | MSG_NOSIGNAL);

    /* Any other failure means that the JVM is on its way out. */
    if (count >= 0 || (errno != EAGAIN && errno != EINTR))
        g_string_erase(jvm->output, 0, count);
    if (jvm->output->len > 0)
        return G_SOURCE_CONTINUE;
    if (jvm->finishing)
        shutdown(fd, SHUT_WR);
    jvm->writer = 0;
    return G_SOURCE_REMOVE;
}

static void write_soon(NmJvm *jvm)
{
    if (jvm->writer == 0)
        jvm->writer = g_unix_fd_add(jvm->socket, G_IO_OUT, on_writable, jvm);
}

void nm_jvm_send(NmJvm *jvm, const char *format, ...)
{
    va_list arguments;

    if (jvm->killed || jvm->finishing)
        return;
    if (jvm->output->len > MAX_BACKLOG) {
        g_warning("auxiliary services: their JVM has stopped reading events, and is killed");
        nm_jvm_kill(jvm);
        return;
    }
    va_start(arguments, format);
    g_string_append_vprintf(jvm->output, format, arguments);
    va_end(arguments);
    g_string_append_c(jvm->output, '\n');
    write_soon(jvm);
}

void nm_jvm_finish(NmJvm *jvm)
{
    jvm->finishing = true;
    write_soon(jvm);
}

static void on_child_exit(GPid, int status, void *data)
{
    NmJvm *jvm = data;
    g_autofree char *how = WIFSIGNALED(status) ? g_strdup_printf("was killed by signal %d", WTERMSIG(status))
                                               : g_strdup_printf("exited with code %d", WEXITSTATUS(status));

    jvm->pid = 0;
    jvm->child_watch = 0;
    jvm->handlers->on_exit(how, jvm->data);
}

NmJvm *nm_jvm_start(const NmJvmCommand *command, const NmJvmHandlers *handlers, void *data, GError **error)
{
    int ends[2];
    GPid pid = 0;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        error_format_errno(error, "cannot make a socket pair");
        return NULL;
    }

    auto_fd int ours = ends[0];
    auto_fd int theirs = ends[1];
    if (!nm_jvm_command_spawn(command, theirs, &pid, error))
        return NULL;

    NmJvm *jvm = g_new(NmJvm, 1);
    *jvm = (NmJvm){
        handlers, data, pid, fd_steal(&ours), .input = g_string_new(NULL), .output = g_string_new(NULL)};
    jvm->child_watch = g_child_watch_add(pid, on_child_exit, jvm);
    jvm->reader = g_unix_fd_add(jvm->socket, G_IO_IN, on_readable, jvm);
    return jvm;
}

void nm_jvm_free(NmJvm *jvm)
{
    nm_jvm_kill(jvm);
    g_clear_handle_id(&jvm->child_watch, g_source_remove);
    g_clear_handle_id(&jvm->reader, g_source_remove);
    g_clear_handle_id(&jvm->writer, g_source_remove);
    fd_clear(&jvm->socket);
    g_string_free(jvm->input, true);
    g_string_free(jvm->output, true);
    g_free(jvm);
}
