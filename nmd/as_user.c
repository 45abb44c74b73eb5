#include "nmd/as_user.h"
#include "common/error.h"
#include "common/fd.h"
#include <errno.h>
#include <fcntl.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#if __has_include(<linux/openat2.h>)
#include <linux/openat2.h>
#endif

/* The C library's setgroups would change every thread. setfsuid reports no failure, so it is read back. */
static bool set_thread_identity(uid_t uid, gid_t gid, const gid_t *groups, size_t n_groups)
{
    if (syscall(SYS_setgroups, n_groups, groups) != 0)
        return false;
    setfsgid(gid);
    setfsuid(uid);
    errno = EPERM;
    return (gid_t)setfsgid((gid_t)-1) == gid && (uid_t)setfsuid((uid_t)-1) == uid;
}

bool nm_as_user_run(const Account *account, bool (*func)(void *data, GError **error), void *data,
                    GError **error)
{
    if (geteuid() != 0 || account->uid == 0)
        return func(data, error);
    gid_t groups[ACCOUNT_MAX_GROUPS];
    int n_groups = getgroups(ACCOUNT_MAX_GROUPS, groups);

    if (n_groups < 0)
        return error_set_errno(error, "cannot read nmd's groups");
    bool succeeded = set_thread_identity(account->uid, account->gid, account->groups, account->n_groups)
                         ? func(data, error)
                         : error_set_errno(error, "cannot act as user %s", account->name);

    if (!set_thread_identity(0, getegid(), groups, (size_t)n_groups))
        g_error("cannot stop acting as user %s", account->name);
    return succeeded;
}

typedef struct {
    const Account *account;
    const char *base, *relative;
    int flags, fd;
} Target;

/* The whole walk in one call, which halves the shuffle's cost for a small map output. It needs Linux 5.6. */
static int open_parent_at_once(int base, const char *relative, const char **name)
{
#if defined(SYS_openat2) && __has_include(<linux/openat2.h>)
    const char *slash = strrchr(relative, '/');

    if (slash != NULL && strstr(relative, "..") == NULL) {
        g_autofree char *parent = g_strndup(relative, (size_t)(slash - relative));
        struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                               .resolve = RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH};

        *name = slash + 1;
        return (int)syscall(SYS_openat2, base, parent, &how, sizeof how);
    }
#else
    (void)base, (void)relative, (void)name;
#endif
    errno = ENOSYS;
    return -1;
}

/* Opens the directory that holds the target, and sets *name to its last part. */
static int open_parent(const Target *target, const char **name, GError **error)
{
    auto_fd int dir = open(target->base, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int parent = dir >= 0 ? open_parent_at_once(dir, target->relative, name) : -1;

    if (parent >= 0)
        return parent;
    if (errno == ENOENT)
        fd_clear(&dir);
    *name = target->relative;
    while (dir >= 0) {
        const char *end = strchrnul(*name, '/');
        g_autofree char *part = g_strndup(*name, (size_t)(end - *name));

        if (g_str_equal(part, "..")) {
            errno = EACCES;
            break;
        }
        if (*end == '\0')
            return fd_steal(&dir);
        auto_fd int outer = fd_steal(&dir);

        dir = openat(outer, part, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        *name = end + 1;
    }
    error_format_errno(error, "cannot open %s/%s", target->base, target->relative);
    return -1;
}

static bool open_target(void *data, GError **error)
{
    Target *target = data;
    const char *name = NULL;
    auto_fd int dir = open_parent(target, &name, error);
    struct stat status;

    if (dir < 0)
        return false;
    auto_fd int fd = openat(dir, name, target->flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0640);

    if (fd < 0 && errno == ELOOP)
        return error_set(error, NODE_ERROR_DENIED, "%s/%s is a symbolic link", target->base,
                         target->relative);
    if (fd < 0 || fstat(fd, &status) != 0)
        return error_set_errno(error, "cannot open %s/%s", target->base, target->relative);
    if ((target->flags & O_DIRECTORY) == 0 && !S_ISREG(status.st_mode))
        return error_set(error, NODE_ERROR_DENIED, "%s/%s is not a regular file", target->base,
                         target->relative);
    if (status.st_uid != target->account->uid)
        return error_set(error, NODE_ERROR_DENIED, "%s/%s does not belong to %s", target->base,
                         target->relative, target->account->name);
    target->fd = fd_steal(&fd);
    return true;
}

int nm_as_user_open(const Account *account, const char *base, const char *relative, int flags, GError **error)
{
    Target target = {account, base, relative, flags, -1};

    return nm_as_user_run(account, open_target, &target, error) ? target.fd : -1;
}

static bool remove_target(void *data, GError **error)
{
    g_autoptr(GError) cause = NULL;
    const char *name = NULL;
    auto_fd int dir = open_parent(data, &name, &cause);

    if (dir >= 0)
        return fd_remove_tree(dir, name, error);
    if (error_is(cause, NODE_ERROR_NOT_FOUND))
        return true;
    g_propagate_error(error, g_steal_pointer(&cause));
    return false;
}

bool nm_as_user_remove(const Account *account, const char *base, const char *relative, GError **error)
{
    Target target = {account, base, relative, 0, -1};

    return nm_as_user_run(account, remove_target, &target, error);
}
