#include "common/fd.h"
#include "tools/commands/commands.h"
#include "tools/text.h"
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOLLOW_INTERVAL_US (100 * G_TIME_SPAN_MILLISECOND)

typedef struct {
    const char *container;
    char **names; /* those asked for; may be empty */
    const Nmd__Reply *places;
    GHashTable *printed; /* path -> how many of its bytes, as an off_t */
    gboolean list;
} Logs;

/* A container owns its log directory, so a link there could name any of the caller's files. */
static int open_log(const char *path, struct stat *status)
{
    g_autofree char *dir = g_path_get_dirname(path);
    g_autofree char *application_dir = g_path_get_dirname(dir);
    auto_fd int application_fd = open(application_dir, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    auto_fd int dir_fd = application_fd < 0 ? -1
                                            : openat(application_fd, strrchr(dir, '/') + 1,
                                                     O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    auto_fd int fd =
        dir_fd < 0 ? -1
                   : openat(dir_fd, strrchr(path, '/') + 1, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0 || fstat(fd, status) != 0)
        return -1;
    errno = ELOOP;
    return S_ISREG(status->st_mode) && status->st_nlink == 1 ? fd_steal(&fd) : -1;
}

/* With no names: the two streams, also under such names as AppMaster.stderr and MapReduce's syslog. */
static bool is_chosen(const Logs *logs, const char *name)
{
    if (logs->names[0] != NULL)
        return g_strv_contains((const char *const *)logs->names, name);
    return logs->list || strstr(name, "stdout") != NULL || strstr(name, "stderr") != NULL ||
           g_str_has_prefix(name, "syslog") || strcmp(name, "prelaunch.err") == 0;
}

static bool print_news(Logs *logs, const char *path, GError **error)
{
    struct stat status;
    auto_fd int fd = open_log(path, &status);
    const char *name = strrchr(path, '/') + 1;
    char buffer[64 << 10];

    if (fd < 0)
        return errno == ENOENT || errno == ELOOP || error_set_errno(error, "cannot read %s", path);
    off_t *printed = g_hash_table_lookup(logs->printed, path);
    if (printed == NULL) {
        printed = g_new0(off_t, 1);
        g_hash_table_insert(logs->printed, g_strdup(path), printed);
    }
    if (logs->list) {
        text_say("%12jd  %s", (intmax_t)status.st_size, name);
        return true;
    }
    bool is_error =
        logs->names[0] == NULL && (strstr(name, "stderr") != NULL || g_str_has_suffix(name, ".err"));
    for (*printed = status.st_size < *printed ? 0 : *printed; *printed < status.st_size;) {
        ssize_t n = pread(fd, buffer, sizeof buffer, *printed);

        if (n <= 0)
            return n == 0 || error_set_errno(error, "cannot read %s", path);
        if (!fd_write(is_error ? STDERR_FILENO : STDOUT_FILENO, buffer, (size_t)n))
            return error_set_errno(error, "cannot write the output");
        *printed += n;
    }
    return true;
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static bool print_all_news(Logs *logs, GError **error)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);

    for (size_t i = 0; i < logs->places->n_log_dirs; i++) {
        const char *path = logs->places->log_dirs[i], *name = NULL;
        g_autoptr(GDir) dir = g_dir_open(path, 0, NULL);

        if (dir == NULL && errno != ENOENT)
            return error_set_errno(error, "cannot read %s", path);
        while (dir != NULL && (name = g_dir_read_name(dir)) != NULL) {
            if (is_chosen(logs, name))
                g_ptr_array_add(paths, g_build_filename(path, name, NULL));
        }
    }
    g_ptr_array_sort(paths, compare_paths);
    for (unsigned i = 0; i < paths->len; i++) {
        if (!print_news(logs, paths->pdata[i], error))
            return false;
    }
    return true;
}

static bool is_running(Session *session, char *container)
{
    Nmd__List list = NMD__LIST__INIT;

    list.container = container;
    g_autoptr(Answer) answer = session_ask_nmd(session, NMD_REQUEST(LIST, list, &list), NULL);
    return answer != NULL && answer->containers->len > 0 &&
           strcmp(((Nmd__Container *)answer->containers->pdata[0])->state, "DONE") != 0;
}

static gboolean has_name(void *path, void *value G_GNUC_UNUSED, void *name)
{
    return strcmp(strrchr(path, '/') + 1, name) == 0;
}

static bool check_all_were_found(const Logs *logs, GError **error)
{
    for (char **name = logs->names; *name != NULL; name++) {
        if (g_hash_table_find(logs->printed, has_name, *name) == NULL)
            return error_set(error, NODE_ERROR_NOT_FOUND, "%s has no log file \"%s\" (see nmctl logs --list)",
                             logs->container, *name);
    }
    return g_hash_table_size(logs->printed) > 0 ||
           error_set(error, NODE_ERROR_NOT_FOUND,
                     "%s has no logs on this node (if they were aggregated, use yarn logs)", logs->container);
}

bool command_logs(Session *session, GError **error)
{
    g_autoptr(GHashTable) printed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    Logs logs = {.printed = printed};
    Nmd__Logs request = NMD__LOGS__INIT;
    gboolean follow = false;
    const GOptionEntry options[] = {
        OPTION_FLAG("follow", 'f', &follow, "Keep printing until the container ends"),
        OPTION_FLAG("list", 'l', &logs.list, "Only list the files and their sizes"),
        {NULL},
    };

    if (!session_parse(session, options, error))
        return false;
    logs.container = request.container = session->operands[0];
    logs.names = session->operands + 1;
    for (bool again = true; again;) {
        again = follow && !logs.list && is_running(session, request.container);
        g_autoptr(Answer) answer = session_ask_nmd(session, NMD_REQUEST(LOGS, logs, &request), error);
        if (answer == NULL)
            return false;
        logs.places = answer->nmd;
        if (!print_all_news(&logs, error))
            return false;
        if (again)
            g_usleep(FOLLOW_INTERVAL_US);
    }
    return check_all_were_found(&logs, error);
}
