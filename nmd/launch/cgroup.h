/* Containers' control groups, v2 or v1. nmd decides on the limits, and the container's parent applies them.
 */
#pragma once
#include "common/conf/conf.h"
#include "proto/nmd_store.pb-c.h"

typedef struct NmCgroups NmCgroups;

/* Prepares the node's hierarchy for the controllers that the configuration turns on, if any. Fails, naming
 * the key, if one cannot be used. `mounts` is a file in the form of /proc/self/mounts. */
NmCgroups *nm_cgroups_new(const Conf *conf, const char *mounts, GError **error);
void nm_cgroups_free(NmCgroups *cgroups);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(NmCgroups, nm_cgroups_free)

/* The container's groups, as an array of Nmd__Cgroup that may be empty. */
GPtrArray *nm_cgroups_plan(const NmCgroups *cgroups, const char *id, const Nmd__Allocation *allocation,
                           int node_vcores);

/* The rest take such an array, and block. */
bool nm_cgroup_configure(Nmd__Cgroup *const *groups, size_t n_groups, GError **error);
/* Configures them, and moves the calling process in. */
bool nm_cgroup_enter(Nmd__Cgroup *const *groups, size_t n_groups, GError **error);
void nm_cgroup_kill(Nmd__Cgroup *const *groups, size_t n_groups);
/* False while one still has a process. */
bool nm_cgroup_remove(Nmd__Cgroup *const *groups, size_t n_groups);
/* The highest use of memory if the kernel has killed a process at the limit, else 0. */
uint64_t nm_cgroup_get_oom_bytes(Nmd__Cgroup *const *groups, size_t n_groups);

bool nm_cgroup_write(const char *dir, const char *name, const char *value, GError **error);
/* NULL if there is no such file. */
char *nm_cgroup_read(const char *dir, const char *name);
