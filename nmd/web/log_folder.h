/* One container's local logs, as a visitor may see them. These functions block. */
#pragma once
#include "nmd/web/site.h"
#include <sys/stat.h>

typedef struct {
    const char *container; /* borrowed */
    char *application;
    GStrv log_dirs;
    Account *account; /* NULL if the application is gone: it is then the owner of its directory */
    bool application_is_live, container_is_running;
} NmLogFolder;

/* NULL if the text is not a container's id. The caller frees the result. */
char *nm_log_folder_get_application_id(const char *container);

/* Fails with NODE_ERROR_INVALID for a malformed id, _DENIED by the application's ACL, _NOT_FOUND if the
 * container has not started or its application left nothing here, and _UNAVAILABLE while nmd stops. *folder
 * must be cleared either way. */
bool nm_log_folder_find(const NmVisit *visit, const char *container, NmLogFolder *folder, GError **error);
void nm_log_folder_clear(NmLogFolder *folder);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(NmLogFolder, nm_log_folder_clear)

/* Regular files, as REST's containerLogInfo rows, sorted by name. */
json_t *nm_log_folder_list(const NmLogFolder *folder);

/* Opens only a regular file of the container's user, through no symlink. Returns -1 on failure. */
int nm_log_folder_open(const NmLogFolder *folder, const char *name, struct stat *status, GError **error);

/* The HTTP status for an error of the functions above. */
unsigned nm_log_folder_get_status(const GError *error);

/* As stock prints a file's time. The caller frees the result. */
char *nm_log_format_time(time_t time);
