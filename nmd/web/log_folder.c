#include "nmd/web/log_folder.h"
#include "common/error.h"
#include "common/fd.h"
#include "nmd/as_user.h"
#include <dirent.h>
#include <fcntl.h>
#include <string.h>

enum {
    MAX_FILES = 10000
};

char *nm_log_folder_get_application_id(const char *container)
{
    g_autoptr(GRegex) form = g_regex_new(
        "\\Acontainer_(?:e\\d{1,9}_)?(\\d{1,19}_\\d{1,10})_\\d{1,10}_\\d{1,19}\\z", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;

    return g_regex_match(form, container, 0, &match)
               ? g_match_info_expand_references(match, "application_\\1", NULL)
               : NULL;
}

/* Fills in the folder, and answers with what else the node knows. */
static json_t *look_up(NmSite *site, void *data)
{
    NmLogFolder *folder = data;
    const NmApplication *application = nm_node_find_application(site->node, folder->application);
    const NmPastApplication *past =
        application == NULL ? nm_history_find_application(site->history, folder->application) : NULL;
    const NmContainer *container = nm_node_find_container(site->node, folder->container);
    json_t *facts = json_object();

    folder->log_dirs = nm_dirs_get_readable(nm_node_get_log_dirs(site->node));
    folder->application_is_live = application != NULL;
    folder->container_is_running = container != NULL && container->state == NM_STATE_RUNNING;
    if (application != NULL && application->account != NULL)
        folder->account = account_ref(application->account);
    if (application != NULL || past != NULL) {
        json_object_set_new(facts, "user", nm_json_text(past != NULL ? past->user : application->user));
        json_object_set_new(facts, "acl",
                            nm_json_text(past != NULL ? past->view_acl : application->record->view_acl));
    }
    if (container != NULL && container->state <= NM_STATE_SCHEDULED)
        json_object_set_new(facts, "early_state", json_string(nm_container_get_state_name(container)));
    return facts;
}

/* Only nmd can create this directory, and it gives it to the user that runs the containers. */
static Account *find_owner(const NmLogFolder *folder)
{
    for (char **dir = folder->log_dirs; *dir != NULL; dir++) {
        g_autofree char *path = g_build_filename(*dir, folder->application, NULL);
        struct stat status;
        if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode))
            return account_from_uid(status.st_uid, status.st_gid);
    }
    return NULL;
}

bool nm_log_folder_find(const NmVisit *visit, const char *container, NmLogFolder *folder, GError **error)
{
    *folder =
        (NmLogFolder){.container = container, .application = nm_log_folder_get_application_id(container)};
    if (folder->application == NULL)
        return error_set(error, NODE_ERROR_INVALID, "invalid container id, %s", container);
    g_autoptr(json_t) facts = nm_site_ask(visit->site, look_up, folder);
    if (facts == NULL)
        return error_set(error, NODE_ERROR_UNAVAILABLE, "The node is stopping.");

    const char *owner = nm_json_get_text(facts, "user"),
               *early_state = nm_json_get_text(facts, "early_state");
    if (folder->account == NULL)
        folder->account = find_owner(folder);
    if (owner == NULL && folder->account == NULL)
        return error_set(error, NODE_ERROR_NOT_FOUND,
                         "Unknown container. Container either has not started or has already completed or "
                         "doesn't belong to this node at all.");
    if (!nm_visit_may_view(visit, owner != NULL ? owner : folder->account->name,
                           nm_json_get_text(facts, "acl")))
        return error_set(error, NODE_ERROR_DENIED,
                         "User [%s] is not authorized to view the logs for application %s", visit->user,
                         folder->application);
    if (early_state != NULL)
        return error_set(error, NODE_ERROR_NOT_FOUND, "Container is not yet running. Current state is %s",
                         early_state);
    return true;
}

void nm_log_folder_clear(NmLogFolder *folder)
{
    g_free(folder->application);
    g_strfreev(folder->log_dirs);
    g_clear_pointer(&folder->account, account_unref);
}

char *nm_log_format_time(time_t time)
{
    char text[64] = "";
    struct tm local;

    if (localtime_r(&time, &local) == NULL || strftime(text, sizeof text, "%a %b %d %T %z %Y", &local) == 0)
        return g_strdup("N/A");
    return g_strdup(text);
}

static void add_files(int dir_fd, GTree *rows)
{
    DIR *dir = fdopendir(dir_fd);
    const struct dirent *entry = NULL;
    struct stat status;

    if (dir == NULL) {
        fd_clear(&dir_fd);
        return;
    }
    while (g_tree_nnodes(rows) < MAX_FILES && (entry = readdir(dir)) != NULL) {
        if (fstatat(dir_fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status.st_mode))
            continue;
        g_autofree char *size = g_strdup_printf("%jd", (intmax_t)status.st_size),
                        *time = nm_log_format_time(status.st_mtime);
        g_tree_insert(rows, g_strdup(entry->d_name),
                      json_pack("{so ss ss}", "fileName", nm_json_text(entry->d_name), "fileSize", size,
                                "lastModifiedTime", time));
    }
    closedir(dir);
}

static int compare_names(const void *a, const void *b, void *)
{
    return strcmp(a, b);
}

static void free_row(void *row)
{
    json_decref(row);
}

static gboolean append_row(void *, void *row, void *array)
{
    json_array_append(array, row);
    return false;
}

json_t *nm_log_folder_list(const NmLogFolder *folder)
{
    g_autoptr(GTree) rows = g_tree_new_full(compare_names, NULL, g_free, free_row);
    g_autofree char *relative = g_build_filename(folder->application, folder->container, NULL);
    json_t *array = json_array();

    for (char **dir = folder->log_dirs; folder->account != NULL && *dir != NULL; dir++) {
        int fd = nm_as_user_open(folder->account, *dir, relative, O_RDONLY | O_DIRECTORY, NULL);
        if (fd >= 0)
            add_files(fd, rows);
    }
    g_tree_foreach(rows, append_row, array);
    return array;
}

int nm_log_folder_open(const NmLogFolder *folder, const char *name, struct stat *status, GError **error)
{
    g_autofree char *relative = g_build_filename(folder->application, folder->container, name, NULL);

    for (char **dir = folder->log_dirs; folder->account != NULL && *dir != NULL; dir++) {
        auto_fd int fd = nm_as_user_open(folder->account, *dir, relative, O_RDONLY, NULL);
        if (fd >= 0 && fstat(fd, status) == 0)
            return fd_steal(&fd);
    }
    error_format(error, NODE_ERROR_NOT_FOUND, "Cannot find this log on the local disk.");
    return -1;
}

unsigned nm_log_folder_get_status(const GError *error)
{
    return error_is(error, NODE_ERROR_INVALID)     ? 400
           : error_is(error, NODE_ERROR_DENIED)    ? 403
           : error_is(error, NODE_ERROR_NOT_FOUND) ? 404
                                                   : 503;
}
