#include "nmd/logs/local.h"
#include "common/error.h"
#include "common/fd.h"
#include "nmd/as_user.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

/* NULL is a pattern that is unset. */
typedef struct {
    bool in_use;
    GRegex *include, *exclude;
} Filter;

typedef struct {
    const NmLocalLogs *logs;
    const char *container;
    Filter final, rolled;
    NmLogVisit visit;
    void *data;
} Search;

static void search_clear(Search *search)
{
    g_clear_pointer(&search->final.include, g_regex_unref);
    g_clear_pointer(&search->final.exclude, g_regex_unref);
    g_clear_pointer(&search->rolled.include, g_regex_unref);
    g_clear_pointer(&search->rolled.exclude, g_regex_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Search, search_clear)

/* An unset pattern points to its default, which Hadoop does not apply. */
static bool compile(const char *pattern, const char *unset, GRegex **regex, GError **error)
{
    g_autoptr(GError) cause = NULL;

    if (pattern == unset || pattern[0] == '\0')
        return true;

    g_autofree char *valid = g_utf8_make_valid(pattern, -1);
    *regex = g_regex_new(valid, 0, 0, &cause);
    return *regex != NULL || error_set(error, NODE_ERROR_INVALID, "bad log pattern: %s", cause->message);
}

static bool compile_filters(Search *search, const Yarn__LogAggregationContext *context, GError **error)
{
    static const Yarn__LogAggregationContext unset = YARN__LOG_AGGREGATION_CONTEXT__INIT;

    if (context == NULL)
        return true;
    if (search->final.in_use &&
        (!compile(context->include_pattern, unset.include_pattern, &search->final.include, error) ||
         !compile(context->exclude_pattern, unset.exclude_pattern, &search->final.exclude, error)))
        return false;
    return !search->rolled.in_use ||
           (compile(context->rolled_logs_include_pattern, unset.rolled_logs_include_pattern,
                    &search->rolled.include, error) &&
            compile(context->rolled_logs_exclude_pattern, unset.rolled_logs_exclude_pattern,
                    &search->rolled.exclude, error));
}

static bool passes(const Filter *filter, const char *name)
{
    g_autofree char *valid = g_utf8_make_valid(name, -1);

    return filter->in_use && (filter->include == NULL || g_regex_match(filter->include, valid, 0, NULL)) &&
           (filter->exclude == NULL || !g_regex_match(filter->exclude, valid, 0, NULL));
}

/* *fd stays -1 for what is gone, and for a file that is not the user's to upload. A directory that is closed
 * to the user may hold real logs, so that is an error. */
static bool open_if_allowed(const NmLocalLogs *logs, const char *log_dir, const char *path, int flags,
                            int *fd, GError **error)
{
    g_autoptr(GError) cause = NULL;

    *fd = nm_as_user_open(logs->account, log_dir, path, O_RDONLY | flags, &cause);
    if (error_is(cause, NODE_ERROR_DENIED) && flags != O_DIRECTORY) {
        g_warning("%s: not aggregated: %s", logs->application, cause->message);
    } else if (*fd < 0 && !error_is(cause, NODE_ERROR_NOT_FOUND)) {
        g_propagate_error(error, g_steal_pointer(&cause));
        return false;
    }
    return true;
}

static char *version_of(const char *log_dir, const char *path, const struct stat *status)
{
    return g_strdup_printf("%s/%s %" PRIu64 " %" PRId64 " %" PRId64 ".%ld", log_dir, path,
                           (uint64_t)status->st_ino, (int64_t)status->st_size,
                           (int64_t)status->st_mtim.tv_sec, status->st_mtim.tv_nsec);
}

static bool visit_file(const Search *search, const char *log_dir, const char *name, GError **error)
{
    g_autofree char *path = g_build_filename(search->logs->application, search->container, name, NULL);
    auto_fd int fd = -1;
    struct stat status;

    if (!open_if_allowed(search->logs, log_dir, path, 0, &fd, error))
        return false;
    if (fd < 0)
        return true;
    if (fstat(fd, &status) != 0)
        return error_set_errno(error, "cannot examine %s/%s", log_dir, path);

    g_autofree char *version = version_of(log_dir, path, &status);
    int64_t modified_ms =
        CLAMP(status.st_mtim.tv_sec, 0, G_MAXUINT32) * 1000 + status.st_mtim.tv_nsec / 1000000;

    return search->visit(&(NmLogFile){search->container, name, fd, status.st_size, modified_ms},
                         &(NmLogOrigin){log_dir, path, version}, search->data, error);
}

/* Takes fd. */
static bool read_names(const Search *search, int fd, GPtrArray *names)
{
    DIR *listing = fdopendir(fd);
    const struct dirent *entry = NULL;

    if (listing == NULL) {
        fd_clear(&fd);
        return false;
    }
    for (errno = 0; (entry = readdir(listing)) != NULL; errno = 0) {
        if (entry->d_type != DT_DIR && !g_str_equal(entry->d_name, ".") &&
            !g_str_equal(entry->d_name, "..") &&
            (passes(&search->final, entry->d_name) || passes(&search->rolled, entry->d_name)))
            g_ptr_array_add(names, g_strdup(entry->d_name));
    }

    int cause = errno;
    closedir(listing);
    errno = cause;
    return cause == 0;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static bool visit_dir(const Search *search, const char *log_dir, GError **error)
{
    g_autofree char *path = g_build_filename(search->logs->application, search->container, NULL);
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    int fd = -1;

    if (!open_if_allowed(search->logs, log_dir, path, O_DIRECTORY, &fd, error))
        return false;
    if (fd >= 0 && !read_names(search, fd, names))
        return error_set_errno(error, "cannot list %s/%s", log_dir, path);
    g_ptr_array_sort(names, compare_names);
    for (unsigned i = 0; i < names->len; i++) {
        if (!visit_file(search, log_dir, g_ptr_array_index(names, i), error))
            return false;
    }
    return true;
}

bool nm_local_logs_visit(const NmLocalLogs *logs, const char *container, NmLogPatterns patterns,
                         NmLogVisit visit, void *data, GError **error)
{
    g_auto(Search) search = {.logs = logs,
                             .container = container,
                             .final.in_use = patterns & NM_LOG_PATTERNS_FINAL,
                             .rolled.in_use = patterns & NM_LOG_PATTERNS_ROLLED,
                             .visit = visit,
                             .data = data};

    if (!compile_filters(&search, logs->context, error))
        return false;
    for (char *const *dir = logs->log_dirs; *dir != NULL; dir++) {
        if (!visit_dir(&search, *dir, error))
            return false;
    }
    return true;
}

GPtrArray *nm_local_logs_list_containers(const NmLocalLogs *logs)
{
    GPtrArray *ids = g_ptr_array_new_with_free_func(g_free);

    for (char *const *dir = logs->log_dirs; *dir != NULL; dir++) {
        auto_fd int fd =
            nm_as_user_open(logs->account, *dir, logs->application, O_RDONLY | O_DIRECTORY, NULL);
        g_autofree char *path = fd_path(fd, NULL);
        g_autoptr(GDir) listing = fd >= 0 ? g_dir_open(path, 0, NULL) : NULL;

        for (const char *name; listing != NULL && (name = g_dir_read_name(listing)) != NULL;) {
            if (g_regex_match_simple("\\Acontainer_(e\\d+_)?\\d+_\\d+_\\d+_\\d+\\z", name, G_REGEX_RAW, 0))
                g_ptr_array_add(ids, g_strdup(name));
        }
    }
    return ids;
}

void nm_local_logs_delete(const NmLocalLogs *logs, const NmLogOrigin *origin)
{
    auto_fd int fd = nm_as_user_open(logs->account, origin->log_dir, origin->path, O_RDONLY, NULL);
    g_autoptr(GError) error = NULL;
    struct stat status;

    if (fd < 0 || fstat(fd, &status) != 0)
        return;

    g_autofree char *version = version_of(origin->log_dir, origin->path, &status);
    if (g_str_equal(version, origin->version) &&
        !nm_as_user_remove(logs->account, origin->log_dir, origin->path, &error))
        g_warning("%s: cannot delete an uploaded log: %s", logs->application, error->message);
}
