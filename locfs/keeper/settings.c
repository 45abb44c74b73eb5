#include "locfs/keeper/settings.h"
#include "common/conf/layout.h"
#include "common/error.h"
#include "locfs/keeper/place.h"
#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#define USER_KEY "locfs.user"
#define LOCAL_DIRS_KEY "yarn.nodemanager.local-dirs"
#define GROUP_KEY "yarn.nodemanager.linux-container-executor.group"
#define LOCAL_USER_KEY "yarn.nodemanager.linux-container-executor.nonsecure-mode.local-user"

enum {
    /* In a range that Debian and systemd both leave unassigned. */
    SPARE_UID = 65529,
    MAX_RETRY_MS = 5000,
    DAY_MS = 24 * 3600 * 1000,
};

static void read_privileges(Settings *settings)
{
    g_autofree char *map = NULL;
    uint64_t n_uids = 0;

    if (!g_file_get_contents("/proc/self/uid_map", &map, NULL, NULL))
        n_uids = UINT32_MAX;
    /* Each line is: first uid inside, first uid outside, count. */
    char *at = map;
    for (unsigned field = 1; at != NULL && at[strspn(at, " \n")] != '\0'; field++) {
        uint64_t number = g_ascii_strtoull(at, &at, 10);

        n_uids += field % 3 == 0 ? number : 0;
    }
    settings->in_user_namespace = n_uids != UINT32_MAX;
    settings->single_user = n_uids == 1 || geteuid() != 0;
}

static Account *find_worker_account(const Conf *conf, GError **error)
{
    const char *name = conf_get(conf, USER_KEY, NULL);
    const struct passwd *entry = getpwnam(name != NULL ? name : "locfs");

    if (entry != NULL)
        return account_new(entry->pw_name, entry->pw_uid, entry->pw_gid, NULL, 0);
    if (name != NULL) {
        conf_reject(conf, USER_KEY, error, "there is no account \"%s\"", name);
        return NULL;
    }
    if (getpwuid(SPARE_UID) != NULL || getgrgid(SPARE_UID) != NULL) {
        conf_reject(conf, USER_KEY, error, "must name an account, since the spare id %d is taken", SPARE_UID);
        return NULL;
    }
    return account_new("locfs", SPARE_UID, SPARE_UID, NULL, 0);
}

static bool read_worker_account(Settings *settings, const Conf *conf, GError **error)
{
    if (settings->single_user) {
        settings->worker = account_from_uid(geteuid(), getegid());
        return true;
    }
    settings->worker = find_worker_account(conf, error);
    if (settings->worker == NULL)
        return false;

    uid_t uid = settings->worker->uid;
    const struct passwd *local_user = getpwnam(conf_get(conf, LOCAL_USER_KEY, "nobody"));

    if (uid == 0 || settings->worker->gid == 0)
        return conf_reject(conf, USER_KEY, error, "must not be root, or have root's group");
    if ((settings->node != NULL && uid == settings->node->uid) ||
        (settings->linux_executor && local_user != NULL && uid == local_user->pw_uid))
        return conf_reject(conf, USER_KEY, error,
                           "containers run as %s, and could then read the whole cache (name another account)",
                           settings->worker->name);
    return true;
}

static bool read_accounts(Settings *settings, const Conf *conf, GError **error)
{
    if (settings->single_user || conf_get(conf, "nmd.user", NULL) != NULL) {
        settings->node = account_of_node(conf, error);
        if (settings->node == NULL)
            return false;
    }
    settings->linux_executor = account_uses_linux_executor(conf);
    settings->executor_gid = settings->node != NULL ? settings->node->gid : getegid();

    const char *group_name = settings->linux_executor ? conf_get(conf, GROUP_KEY, NULL) : NULL;
    if (group_name != NULL) {
        const struct group *group = getgrnam(group_name);

        if (group == NULL)
            return conf_reject(conf, GROUP_KEY, error, "there is no group \"%s\"", group_name);
        settings->executor_gid = group->gr_gid;
    }
    return read_worker_account(settings, conf, error);
}

/* The mounts would hide whatever the node keeps inside a local dir. */
static bool check_not_hidden(const Settings *settings, const Conf *conf, const char *key, GError **error)
{
    g_auto(GStrv) paths = layout_get_dirs(conf, key, NULL);

    for (char **path = paths; path != NULL && *path != NULL; path++) {
        for (char **dir = settings->local_dirs; *dir != NULL; dir++) {
            if (place_path_below(*path, *dir) != NULL ||
                (g_str_equal(*path, *dir) && !g_str_equal(key, LOCAL_DIRS_KEY)))
                return conf_reject(conf, key, error, "%s lies in the local dir %s, whose mount would hide it",
                                   *path, *dir);
        }
    }
    return true;
}

static bool read_dirs(Settings *settings, const Conf *conf, GError **error)
{
    settings->state_dir = layout_get_state_dir(conf, "locfs");
    settings->local_dirs = layout_get_dirs(conf, LOCAL_DIRS_KEY, error);
    return settings->local_dirs != NULL && check_not_hidden(settings, conf, LOCAL_DIRS_KEY, error) &&
           check_not_hidden(settings, conf, "yarn.nodemanager.log-dirs", error) &&
           check_not_hidden(settings, conf, "yarn.nodemanager.recovery.dir", error);
}

Settings *settings_read(const Conf *conf, GError **error)
{
    g_autoptr(Settings) settings = g_new0(Settings, 1);

    settings->worker_timeout_ms = 10000;
    settings->disk_timeout_ms = 10000;
    settings->disk_retry_ms = MAX_RETRY_MS;
    settings->use_resend = conf_get_bool(conf, "locfs.fuse.resend", true);
    read_privileges(settings);
    if (!read_dirs(settings, conf, error) || !read_accounts(settings, conf, error) ||
        !conf_get_int(conf, "locfs.worker.timeout-ms", 500, DAY_MS, &settings->worker_timeout_ms, error) ||
        !conf_get_int(conf, "locfs.disk.timeout-ms", 100, DAY_MS, &settings->disk_timeout_ms, error) ||
        !conf_get_int(conf, "yarn.nodemanager.disk-health-checker.interval-ms", 0, INT64_MAX,
                      &settings->disk_retry_ms, error))
        return NULL;
    settings->disk_retry_ms = MIN(settings->disk_retry_ms, MAX_RETRY_MS);
    return g_steal_pointer(&settings);
}

void settings_free(Settings *settings)
{
    g_strfreev(settings->local_dirs);
    g_free(settings->state_dir);
    g_clear_pointer(&settings->worker, account_unref);
    g_clear_pointer(&settings->node, account_unref);
    g_free(settings);
}

bool settings_check_account(const Settings *settings, uid_t uid, GError **error)
{
    if (settings->single_user && uid != settings->worker->uid)
        return error_set(error, NODE_ERROR_DENIED, "locfs does not run as root, so it cannot act as uid %u",
                         uid);
    /* The system calls take -1 to mean "as before", which would be root. */
    if (uid == (uid_t)-1 || (!settings->single_user && uid == settings->worker->uid))
        return error_set(error, NODE_ERROR_DENIED, "uid %u is reserved for locfs itself (" USER_KEY ")", uid);
    return true;
}
