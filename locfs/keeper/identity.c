#include "locfs/keeper/identity.h"
#include "common/error.h"
#include <errno.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef struct {
    struct __user_cap_data_struct words[_LINUX_CAPABILITY_U32S_3];
} Capabilities;

static bool transfer_capabilities(long call, Capabilities *capabilities)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};

    return syscall(call, &header, capabilities->words) == 0;
}

/* libc's wrappers would change every thread. With `keep`, the real and saved ids stay as they are. */
static bool set_ids(const Account *account, bool keep)
{
    uid_t other_uid = keep ? (uid_t)-1 : account->uid;
    gid_t other_gid = keep ? (gid_t)-1 : account->gid;

    return syscall(SYS_setgroups, account->n_groups, account->groups) == 0 &&
           syscall(SYS_setresgid, other_gid, account->gid, other_gid) == 0 &&
           syscall(SYS_setresuid, other_uid, account->uid, other_uid) == 0;
}

bool identity_become_worker(const Settings *settings, GError **error)
{
    Capabilities none = {};

    return ((settings->single_user || set_ids(settings->worker, false)) &&
            transfer_capabilities(SYS_capset, &none) && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0) ||
           error_set_errno(error, "cannot become the user %s", settings->worker->name);
}

bool identity_run_as(const Settings *settings, const Account *account, void (*work)(void *data), void *data,
                     GError **error)
{
    Capabilities before;

    if (!transfer_capabilities(SYS_capget, &before))
        return error_set_errno(error, "cannot read our capabilities");

    Capabilities during = before;
    for (size_t i = 0; i < G_N_ELEMENTS(during.words) && account->uid != 0; i++)
        during.words[i].effective = 0;
    bool changed =
        ((settings->single_user || set_ids(account, true)) && transfer_capabilities(SYS_capset, &during)) ||
        error_set_errno(error, "cannot act as uid %u", account->uid);
    if (changed)
        work(data);

    const Account ourselves = {.uid = getuid(), .gid = getgid()};
    if (!transfer_capabilities(SYS_capset, &before) || !(settings->single_user || set_ids(&ourselves, true)))
        g_error("cannot regain our privileges: %s", g_strerror(errno));
    return changed;
}
