#include "locfs/keeper/hidden.h"
#include "common/error.h"
#include "common/fd.h"
#include "locfs/keeper/grant.h"
#include "locfs/keeper/stock.h"
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define TRASH "trash"

int hidden_open_workers_dir(int parent, const char *name, const Account *worker, GError **error)
{
    auto_fd int old = place_open(parent, name);

    /* locfs.user may have changed. */
    if (old >= 0 && !place_give_tree(old, worker->uid, worker->gid, error))
        return -1;
    auto_fd int place = place_make(parent, name, (Ownership){worker->uid, worker->gid, S_IRWXU}, error);
    if (place < 0)
        return -1;
    int dir = openat(place, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        error_format_errno(error, "cannot open %s", name);
    return dir;
}

static int open_top(const Volume *volume, GError **error)
{
    return place_make_private(volume->fds[VOLUME_DIR], LOCFS_HIDDEN, error);
}

int hidden_open_area(const Volume *volume, const char *name, GError **error)
{
    auto_fd int top = open_top(volume, error);

    return top < 0 ? -1 : place_make_private(top, name, error);
}

int hidden_open_store(const Volume *volume, const Settings *settings, GError **error)
{
    auto_fd int top = open_top(volume, error);

    return top < 0 ? -1 : hidden_open_workers_dir(top, "store", settings->worker, error);
}

/* Names in the trash start with the helper that is deleting them. */
static char *new_trash_prefix(void)
{
    return g_strdup_printf("%d-", getpid());
}

/* Returns the new name, or NULL if it is still where it was, as on a full disk. */
static char *move_to_trash(int trash, int dir, const char *name)
{
    g_autofree char *prefix = new_trash_prefix();
    g_autofree char *unique = g_uuid_string_random();
    g_autofree char *new_name = g_strconcat(prefix, unique, NULL);

    return renameat(dir, name, trash, new_name) == 0 ? g_steal_pointer(&new_name) : NULL;
}

bool hidden_discard(const Volume *volume, int dir, const char *name, GError **error)
{
    auto_fd int trash = hidden_open_area(volume, TRASH, NULL);
    g_autofree char *moved = move_to_trash(trash, dir, name);

    return moved != NULL ? fd_remove_tree(trash, moved, error) : fd_remove_tree(dir, name, error);
}

static void remove_or_warn(const Volume *volume, int dir, const char *name)
{
    g_autoptr(GError) error = NULL;

    if (!fd_remove_tree(dir, name, &error))
        g_warning("%s: %s", volume->path, error->message);
}

void hidden_reclaim(const Volume *volume)
{
    int dir = volume->fds[VOLUME_DIR];
    auto_fd int trash = hidden_open_area(volume, TRASH, NULL);
    g_autofree char *ours = new_trash_prefix();
    g_autoptr(GPtrArray) doomed = place_list(trash);
    g_autoptr(GPtrArray) names = place_list(dir);

    for (unsigned i = doomed->len; i > 0; i--) {
        if (g_str_has_prefix(doomed->pdata[i - 1], ours))
            g_ptr_array_remove_index_fast(doomed, i - 1);
    }
    /* All move first, so that the stock NodeManager, if it returns, finds no half of a cache. */
    for (unsigned i = 0; i < names->len; i++) {
        if (!stock_owns_name(names->pdata[i]))
            continue;
        g_message("%s: deleting the stock NodeManager's %s", volume->path, (char *)names->pdata[i]);
        char *moved = move_to_trash(trash, dir, names->pdata[i]);
        if (moved != NULL)
            g_ptr_array_add(doomed, moved);
        else
            remove_or_warn(volume, dir, names->pdata[i]);
    }
    for (unsigned i = 0; i < doomed->len; i++)
        remove_or_warn(volume, trash, doomed->pdata[i]);
}
