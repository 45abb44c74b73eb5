#include "common/error.h"
#include "nmd/launch/cgroup.h"
#include "nmd/messages.h"
#include "nmd/settings.h"
#include <mntent.h>
#include <unistd.h>

#define CGROUPS NM_KEY "linux-container-executor.cgroups."
#define MEMORY_KEY NM_KEY "resource.memory.enabled"
#define CPU_KEY NM_KEY "resource.cpu.enabled"
#define HANDLER_KEY NM_KEY "linux-container-executor.resources-handler.class"

enum {
    SHARES_PER_VCORE = 1024, /* v1 */
    MIN_SHARES = 2,
    MAX_SHARES = 262144,
    WEIGHT_PER_VCORE = 100, /* v2 */
    MIN_WEIGHT = 1,
    MAX_WEIGHT = 10000,
    PERIOD_US = 100000,
    MIN_QUOTA_US = 1000,
};

/* The node's directory for a controller, which is NULL if that is off. */
typedef struct {
    char *dir;
    bool is_v2;
} Controller;

struct NmCgroups {
    Controller memory, cpu;
    bool enforces_memory, is_strict;
    int64_t swappiness;
    double soft_percent, cpus;
};

static bool has_word(const char *text, const char *word)
{
    g_auto(GStrv) words = g_strsplit_set(text != NULL ? text : "", " \n", -1);

    return g_strv_contains((const char *const *)words, word);
}

static char *find_mount(const char *mounts, const char *name, bool *is_v2)
{
    FILE *table = setmntent(mounts, "re");
    char *found = NULL;

    for (const struct mntent *entry; table != NULL && found == NULL && (entry = getmntent(table)) != NULL;) {
        *is_v2 = g_str_equal(entry->mnt_type, "cgroup2");
        g_autofree char *offered = *is_v2 ? nm_cgroup_read(entry->mnt_dir, "cgroup.controllers") : NULL;

        if (has_word(offered, name) || (g_str_equal(entry->mnt_type, "cgroup") && hasmntopt(entry, name)))
            found = g_strdup(entry->mnt_dir);
    }
    if (table != NULL)
        endmntent(table);
    return found;
}

/* In v2 each ancestor must hand the controller down. */
static bool delegate(const char *mount, const char *dir, const char *name, GError **error)
{
    g_autofree char *enabled = nm_cgroup_read(dir, "cgroup.subtree_control");
    g_autofree char *parent = g_path_get_dirname(dir);
    g_autofree char *request = g_strconcat("+", name, NULL);

    return has_word(enabled, name) ||
           ((strlen(dir) <= strlen(mount) || delegate(mount, parent, name, error)) &&
            nm_cgroup_write(dir, "cgroup.subtree_control", request, error));
}

static bool open_controller(Controller *controller, const Conf *conf, const char *mounts, const char *name,
                            const char *key, GError **error)
{
    g_autofree char *mount = find_mount(mounts, name, &controller->is_v2);
    g_autofree char *hierarchy =
        g_canonicalize_filename(conf_get(conf, CGROUPS "hierarchy", "hadoop-yarn"), "/");
    g_autoptr(GError) cause = NULL;

    if (mount == NULL)
        return conf_reject(conf, key, error, "no cgroup file system with the %s controller is mounted", name);
    controller->dir = g_build_filename(mount, hierarchy, NULL);
    if (g_mkdir_with_parents(controller->dir, 0755) != 0 || access(controller->dir, W_OK) != 0)
        return conf_reject(conf, key, error, "cannot use the cgroup %s: %s", controller->dir,
                           g_strerror(errno));
    if (controller->is_v2 && !delegate(mount, controller->dir, name, &cause))
        return conf_reject(conf, key, error, "%s", cause->message);
    return true;
}

static Nmd__Cgroup *group_new(const char *parent, const char *id)
{
    g_autofree char *dir = g_build_filename(parent, id, NULL);
    Nmd__Cgroup group = NMD__CGROUP__INIT;

    group.dir = dir;
    return proto_copy(&group.base);
}

/* protobuf-c frees with free(), which GLib's allocations allow. Takes `value`. */
static void append(Nmd__Variable ***list, size_t *count, const char *name, char *value)
{
    Nmd__Variable *file = g_new(Nmd__Variable, 1);

    nmd__variable__init(file);
    file->name = g_strdup(name);
    file->value = value;
    *list = g_renew(Nmd__Variable *, *list, *count + 1);
    (*list)[(*count)++] = file;
}

static char *number(int64_t value)
{
    return g_strdup_printf("%" G_GINT64_FORMAT, value);
}

static void add_limit(Nmd__Cgroup *group, const char *name, char *value)
{
    append(&group->limits, &group->n_limits, name, value);
}

static void add_hint(Nmd__Cgroup *group, const char *name, char *value)
{
    append(&group->hints, &group->n_hints, name, value);
}

static void add_quota(Nmd__Cgroup *group, bool is_v2, double cpus)
{
    int64_t quota_us = MAX((int64_t)(cpus * PERIOD_US), MIN_QUOTA_US);

    if (is_v2) {
        add_limit(group, "cpu.max", g_strdup_printf("%" G_GINT64_FORMAT " %d", quota_us, PERIOD_US));
    } else {
        add_limit(group, "cpu.cfs_period_us", number(PERIOD_US));
        add_limit(group, "cpu.cfs_quota_us", number(quota_us));
    }
}

static bool open_cpu(NmCgroups *cgroups, const Conf *conf, const char *mounts, const char *key,
                     GError **error)
{
    g_autoptr(GError) cause = NULL;
    int64_t percent = 0;

    cgroups->is_strict = conf_get_bool(conf, CGROUPS "strict-resource-usage", false);
    if (!nm_settings_count_cpus(conf, &cgroups->cpus, &percent, error) ||
        !open_controller(&cgroups->cpu, conf, mounts, "cpu", key, error))
        return false;
    Nmd__Cgroup *all = group_new(cgroups->cpu.dir, NULL);

    if (percent < 100)
        add_quota(all, cgroups->cpu.is_v2, cgroups->cpus);
    else
        add_hint(all, cgroups->cpu.is_v2 ? "cpu.max" : "cpu.cfs_quota_us",
                 g_strdup(cgroups->cpu.is_v2 ? "max" : "-1"));
    bool configured = nm_cgroup_configure(&all, 1, &cause);

    nm_message_free(all);
    return configured || conf_reject(conf, key, error, "%s", cause->message);
}

static bool open_memory(NmCgroups *cgroups, const Conf *conf, const char *mounts, GError **error)
{
    cgroups->enforces_memory = conf_get_bool(conf, NM_KEY "resource.memory.enforced", true);
    cgroups->soft_percent = 90;
    return conf_get_int(conf, NM_KEY "resource.memory.cgroups.swappiness", 0, 100, &cgroups->swappiness,
                        error) &&
           conf_get_double(conf, NM_KEY "resource.memory.cgroups.soft-limit-percentage", 0, 100,
                           &cgroups->soft_percent, error) &&
           open_controller(&cgroups->memory, conf, mounts, "memory", MEMORY_KEY, error);
}

NmCgroups *nm_cgroups_new(const Conf *conf, const char *mounts, GError **error)
{
    g_autoptr(NmCgroups) cgroups = g_new0(NmCgroups, 1);
    bool has_handler = g_str_has_suffix(conf_get(conf, HANDLER_KEY, ""), ".CgroupsLCEResourcesHandler");

    if (conf_get_bool(conf, MEMORY_KEY, false) && !open_memory(cgroups, conf, mounts, error))
        return NULL;
    if ((has_handler || conf_get_bool(conf, CPU_KEY, false)) &&
        !open_cpu(cgroups, conf, mounts, has_handler ? HANDLER_KEY : CPU_KEY, error))
        return NULL;
    return g_steal_pointer(&cgroups);
}

void nm_cgroups_free(NmCgroups *cgroups)
{
    g_free(cgroups->memory.dir);
    g_free(cgroups->cpu.dir);
    g_free(cgroups);
}

static void plan_memory(const NmCgroups *cgroups, const Nmd__Allocation *allocation, Nmd__Cgroup *group)
{
    int64_t bytes = allocation->memory_mb << 20;
    int64_t soft_bytes =
        allocation->opportunistic ? 0 : (int64_t)((double)bytes * cgroups->soft_percent / 100);

    if (bytes == 0 || !cgroups->enforces_memory)
        return;
    if (cgroups->memory.is_v2) {
        add_limit(group, "memory.max", number(bytes));
        add_hint(group, "memory.low", number(soft_bytes));
        add_hint(group, "memory.swap.max",
                 g_strdup(cgroups->swappiness == 0 && !allocation->opportunistic ? "0" : "max"));
    } else {
        add_limit(group, "memory.limit_in_bytes", number(bytes));
        add_hint(group, "memory.soft_limit_in_bytes", number(soft_bytes));
        add_hint(group, "memory.swappiness", number(allocation->opportunistic ? 100 : cgroups->swappiness));
    }
}

static void plan_cpu(const NmCgroups *cgroups, const Nmd__Allocation *allocation, int node_vcores,
                     Nmd__Cgroup *group)
{
    int64_t vcores = allocation->opportunistic ? 0 : MAX(allocation->vcores, 1);

    if (cgroups->cpu.is_v2)
        add_limit(group, "cpu.weight", number(CLAMP(vcores * WEIGHT_PER_VCORE, MIN_WEIGHT, MAX_WEIGHT)));
    else
        add_limit(group, "cpu.shares", number(CLAMP(vcores * SHARES_PER_VCORE, MIN_SHARES, MAX_SHARES)));
    if (cgroups->is_strict && allocation->vcores > 0)
        add_quota(group, cgroups->cpu.is_v2,
                  cgroups->cpus * allocation->vcores / MAX(node_vcores, allocation->vcores));
}

GPtrArray *nm_cgroups_plan(const NmCgroups *cgroups, const char *id, const Nmd__Allocation *allocation,
                           int node_vcores)
{
    GPtrArray *groups = g_ptr_array_new_with_free_func(nm_message_free);

    if (cgroups->memory.dir != NULL) {
        g_ptr_array_add(groups, group_new(cgroups->memory.dir, id));
        plan_memory(cgroups, allocation, groups->pdata[0]);
    }
    if (cgroups->cpu.dir != NULL) {
        if (g_strcmp0(cgroups->cpu.dir, cgroups->memory.dir) != 0)
            g_ptr_array_add(groups, group_new(cgroups->cpu.dir, id));
        plan_cpu(cgroups, allocation, node_vcores, groups->pdata[groups->len - 1]);
    }
    return groups;
}
