#include "locfs/archive/indexer_child.h"
#include "common/error.h"
#include "common/fd.h"
#include "locfs/archive/reader.h"
#include "locfs/archive/sandbox.h"
#include <locale.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static void reply(int socket, const Index *index, const GError *error)
{
    size_t size = index != NULL ? 0 : strlen(error->message);
    const void *bytes = index != NULL ? g_bytes_get_data(index_get_bytes(index), &size) : error->message;
    JobReply header = {
        .failed = index == NULL, .code = index != NULL ? 0 : (uint32_t)error->code, .size = size};

    if (fd_write(socket, &header, sizeof header))
        fd_write(socket, bytes, size);
}

static char *get_string(GVariant *job, size_t position)
{
    g_autoptr(GVariant) maybe = g_variant_get_child_value(job, position);
    g_autoptr(GVariant) text = g_variant_get_maybe(maybe);

    return text != NULL ? g_variant_dup_bytestring(text, NULL) : NULL;
}

static Index *run_job(GVariant *job, const int *fds, GError **error)
{
    g_autofree char *jar_name = get_string(job, 2), *pattern = get_string(job, 3);
    IndexerOptions options = {.jar_name = jar_name, .pattern = pattern};
    gboolean is_stream = false;
    uint32_t format = 0;

    g_variant_get(job, "(bum*m*ttx)", &is_stream, &format, NULL, NULL, &options.size,
                  &options.max_expanded_bytes, &options.default_mtime_ns);
    options.format = format;
    bool is_zip = format == ARCHIVE_ZIP || format == ARCHIVE_JAR;
    g_autoptr(GTimeZone) zone = is_zip ? g_time_zone_new_local() : NULL;

    if (!sandbox_enter(fds[JOB_LIFELINE], error))
        return NULL;
    if (!is_zip)
        return archive_read_tar(&options, fds[JOB_SOCKET], fds[JOB_BLOB], error);
    if (is_stream)
        return archive_read_zip_stream(&options, zone, fds[JOB_SOCKET], fds[JOB_BLOB], error);
    return archive_read_zip(&options, zone, fds[JOB_BLOB], error);
}

static void start_child(const void *request, size_t size, const int *fds)
{
    g_autoptr(GError) error = NULL;
    pid_t child = fork();

    if (child == 0) {
        close(SANDBOX_FD);
        GVariant *job = g_variant_new_from_data(G_VARIANT_TYPE(JOB_TYPE), request, size, false, NULL, NULL);
        Index *index = run_job(job, fds, &error);
        reply(fds[JOB_SOCKET], index, error);
        _exit(0);
    }
    if (child < 0) {
        error_format_errno(&error, "cannot start a process to index the archive");
        reply(fds[JOB_SOCKET], NULL, error);
    }
}

void indexer_child_serve(int socket)
{
    /* Signals meant for locfs's process group must not end this process before locfs itself. */
    static const int ignored[] = {SIGCHLD, SIGPIPE, SIGXFSZ, SIGINT, SIGTERM, SIGHUP};
    void *request = g_malloc(JOB_MAX_BYTES);

    if (!sandbox_keep_only(socket))
        _exit(1);
    for (size_t i = 0; i < G_N_ELEMENTS(ignored); i++)
        (void)signal(ignored[i], SIG_IGN);
    /* In a UTF-8 locale libarchive would normalize names. */
    (void)setlocale(LC_ALL, "C");
    prctl(PR_SET_NAME, "locfs-indexer");

    for (;;) {
        int fds[JOB_N_FDS];
        size_t n_fds = JOB_N_FDS;
        ssize_t size = fd_receive(SANDBOX_FD, request, JOB_MAX_BYTES, fds, &n_fds);
        if (size <= 0)
            _exit(size < 0);
        if (n_fds == JOB_N_FDS)
            start_child(request, (size_t)size, fds);
        for (size_t i = 0; i < n_fds; i++)
            close(fds[i]);
    }
}
