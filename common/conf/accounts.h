/* Which Unix account runs whose containers. Look-ups can block, so keep them off main loops. */
#pragma once
#include "common/conf/conf.h"
#include <sys/types.h>

enum {
    ACCOUNT_MAX_GROUPS = 1024
};

/* Reference-counted and immutable. */
typedef struct {
    char *name;
    uid_t uid;
    gid_t gid;
    size_t n_groups;
    gid_t *groups;
} Account;

Account *account_new(const char *name, uid_t uid, gid_t gid, const gid_t *groups, size_t n_groups);
Account *account_from_name(const char *name, GError **error);
/* A uid without a passwd entry is named by its number, and has `gid` alone. */
Account *account_from_uid(uid_t uid, gid_t gid);
Account *account_ref(const Account *account);
void account_unref(Account *account);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Account, account_unref)

/* nmd.user, which owns PUBLIC resources and stands for stock's daemon user. If it is unset that is the
 * calling user, unless the caller is root, which is an error. */
Account *account_of_node(const Conf *conf, GError **error);

/* The account that runs a submitter's containers and owns the submitter's resources: the node's under the
 * default executor, else by the LinuxContainerExecutor's settings and container-executor.cfg. */
Account *account_of_submitter(const Conf *conf, const char *submitter, GError **error);

bool account_uses_linux_executor(const Conf *conf);
/* For start-up: whether container-executor.cfg is safe and well-formed. */
bool account_check_rules(const Conf *conf, GError **error);

/* Whether a user or application name is safe as one component of a path. */
bool account_name_is_safe(const char *name);
