#include "nmd/launch/cgroup.h"
#include "common/error.h"
#include "common/fd.h"
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

bool nm_cgroup_write(const char *dir, const char *name, const char *value, GError **error)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);
    auto_fd int fd = open(path, O_WRONLY | O_CLOEXEC);

    return (fd >= 0 && fd_write(fd, value, strlen(value))) ||
           error_set_errno(error, "cannot write %s to %s", value, path);
}

char *nm_cgroup_read(const char *dir, const char *name)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);
    char *text = NULL;

    return g_file_get_contents(path, &text, NULL, NULL) ? text : NULL;
}

bool nm_cgroup_configure(Nmd__Cgroup *const *groups, size_t n_groups, GError **error)
{
    for (size_t i = 0; i < n_groups; i++) {
        const Nmd__Cgroup *group = groups[i];

        if (mkdir(group->dir, 0755) != 0 && errno != EEXIST)
            return error_set_errno(error, "cannot create the cgroup %s", group->dir);
        for (size_t j = 0; j < group->n_limits; j++) {
            if (!nm_cgroup_write(group->dir, group->limits[j]->name, group->limits[j]->value, error))
                return false;
        }
        for (size_t j = 0; j < group->n_hints; j++)
            nm_cgroup_write(group->dir, group->hints[j]->name, group->hints[j]->value, NULL);
    }
    return true;
}

bool nm_cgroup_enter(Nmd__Cgroup *const *groups, size_t n_groups, GError **error)
{
    if (!nm_cgroup_configure(groups, n_groups, error))
        return false;
    for (size_t i = 0; i < n_groups; i++) {
        if (!nm_cgroup_write(groups[i]->dir, "cgroup.procs", "0", error))
            return false;
    }
    return true;
}

void nm_cgroup_kill(Nmd__Cgroup *const *groups, size_t n_groups)
{
    for (size_t i = 0; i < n_groups; i++) {
        if (nm_cgroup_write(groups[i]->dir, "cgroup.kill", "1", NULL))
            continue;
        g_autofree char *members = nm_cgroup_read(groups[i]->dir, "cgroup.procs");
        char *at = members;

        for (int64_t pid; at != NULL && (pid = g_ascii_strtoll(at, &at, 10)) > 0;)
            kill((pid_t)pid, SIGKILL);
    }
}

bool nm_cgroup_remove(Nmd__Cgroup *const *groups, size_t n_groups)
{
    bool removed = true;

    for (size_t i = 0; i < n_groups; i++) {
        if (rmdir(groups[i]->dir) != 0 && errno == EBUSY)
            removed = false;
    }
    return removed;
}

/* The number after `label` in the first of these files that exists. */
static uint64_t read_number(const char *dir, const char *const *names, const char *label)
{
    for (; *names != NULL; names++) {
        g_autofree char *text = nm_cgroup_read(dir, *names);
        const char *at = text == NULL ? NULL : strstr(text, label);

        if (at != NULL)
            return g_ascii_strtoull(at + strlen(label), NULL, 10);
    }
    return 0;
}

uint64_t nm_cgroup_get_oom_bytes(Nmd__Cgroup *const *groups, size_t n_groups)
{
    static const char *const events[] = {"memory.events", "memory.oom_control", NULL};
    static const char *const peaks[] = {"memory.peak", "memory.max_usage_in_bytes", "memory.max", NULL};

    for (size_t i = 0; i < n_groups; i++) {
        if (read_number(groups[i]->dir, events, "oom_kill ") > 0)
            return read_number(groups[i]->dir, peaks, "");
    }
    return 0;
}
