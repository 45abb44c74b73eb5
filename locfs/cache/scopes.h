/* The caches of users and applications, and their native directories. */
#pragma once
#include "locfs/content/disks.h"

typedef struct Scopes Scopes;

/* Reference-counted. Any thread may read the first group. */
typedef struct Scope {
    Worker *worker;
    uint64_t id;
    char *user, *application;
    Account *owner;
    struct Scope *parent; /* an application's user's */

    bool confirmed; /* nmd has named this application since it attached */
    bool removing;
    atomic_bool closed;
    struct {
        GMutex lock;
        atomic_bool mounted;
    } disks[];
} Scope;

Scopes *scopes_new(Worker *worker);
/* Deletes in the background the directories of applications that are not known. Call once nmd has named its
 * own. */
void scopes_remove_strays(Scopes *scopes);

/* Mounts every known user's directory in the background, so that the cache can be browsed. */
void scopes_mount_users(Scopes *scopes);

Scope *scope_ref(Scope *scope);
void scope_unref(Scope *scope);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scope, scope_unref)

/* These return borrowed scopes. A new one can be mounted once the batch is committed. */
Scope *scopes_get_user(Scopes *scopes, const char *user, const Account *owner, GError **error);
Scope *scopes_get_application(Scopes *scopes, const char *id, const char *user, const Account *owner,
                              GError **error);
/* NULL for the public scope too. */
Scope *scopes_find(Scopes *scopes, uint64_t id);
Scope *scopes_find_application(Scopes *scopes, const char *id);
/* References to all applications, the closed ones that could not be removed included. */
GPtrArray *scopes_list_applications(Scopes *scopes);

/* Blocks. Both accept NULL, the public scope, which is always mounted. */
bool scope_mount(Scope *scope, const Disk *disk, GError **error);
bool scope_is_mounted(const Scope *scope, const Disk *disk);

/* Commits, and mounts on every good disk. A disk that fails or hangs is taken out. */
void scope_mount_everywhere(Scope *scope, DoneFunc done, void *data);

/* Removes an application that nobody holds anything of: its resources, its directories and its record. */
void scope_close(Scope *scope, DoneFunc done, void *data);

/* The path of a resource below its local dir. */
char *scopes_get_path(Scopes *scopes, const Tracker__Resource *resource);
void scopes_append_path(Scopes *scopes, const Tracker__Resource *resource, GString *path);
