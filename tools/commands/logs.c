#include "common/fd.h"
#include "tools/commands/commands.h"
#include "tools/log_file.h"
#include "tools/text.h"
#include <errno.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    const char *container;
    char **names; /* those asked for; may be empty */
    const Nmd__Reply *places;
    GHashTable *printed; /* path -> how many of its bytes, as an off_t */
    gboolean list;
} Logs;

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
    g_autoptr(GError) problem = NULL;
    struct stat status;
    auto_fd int fd = log_file_open(path, &status, &problem);
    const char *name = strrchr(path, '/') + 1;

    if (fd < 0)
        return problem == NULL || error_set(error, NODE_ERROR_FAILED, "%s", problem->message);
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
    return log_file_copy(fd, &status, printed, is_error ? STDERR_FILENO : STDOUT_FILENO, error);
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
        g_autoptr(GError) failure = NULL;
        g_autoptr(GDir) dir = g_dir_open(path, 0, &failure);

        if (dir == NULL && !g_error_matches(failure, G_FILE_ERROR, G_FILE_ERROR_NOENT))
            return error_set(error, NODE_ERROR_FAILED, "%s", failure->message);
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

static gboolean has_name(void *path, void *, void *name)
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
            g_usleep(LOG_FILE_FOLLOW_US);
    }
    return check_all_were_found(&logs, error);
}
