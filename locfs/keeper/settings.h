/* The keeper's part of the configuration, and the privileges that it was started with. */
#pragma once
#include "common/conf/accounts.h"

typedef struct {
    GStrv local_dirs;
    char *state_dir;

    /* Only our own uid exists for us, so there is no other account to become or to give files to. */
    bool single_user;
    bool in_user_namespace;

    Account *worker;
    Account *node; /* nmd.user, or NULL if the configuration names none */
    bool linux_executor;
    gid_t executor_gid; /* the group of users' directories under the LinuxContainerExecutor */

    int64_t worker_timeout_ms, disk_timeout_ms, disk_retry_ms;
    bool use_resend;
} Settings;

Settings *settings_read(const Conf *conf, GError **error);
void settings_free(Settings *settings);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Settings, settings_free)

/* Fails if files cannot be owned or opened as this account, or if it is the worker's. */
bool settings_check_account(const Settings *settings, uid_t uid, GError **error);
