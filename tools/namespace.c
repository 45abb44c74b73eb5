#include "tools/namespace.h"
#include "common/error.h"
#include "common/fd.h"
#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool write_setting(const char *path, const char *text)
{
    auto_fd int fd = open(path, O_WRONLY | O_CLOEXEC);

    return fd >= 0 && fd_write(fd, text, strlen(text));
}

static bool enter_user_namespace(void)
{
    g_autofree char *uid_map = g_strdup_printf("%u %u 1", geteuid(), geteuid());
    g_autofree char *gid_map = g_strdup_printf("%u %u 1", getegid(), getegid());

    return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && write_setting("/proc/self/setgroups", "deny") &&
           write_setting("/proc/self/uid_map", uid_map) && write_setting("/proc/self/gid_map", gid_map);
}

bool namespace_enter(bool *in_user_namespace, GError **error)
{
    *in_user_namespace = geteuid() != 0;
    if (*in_user_namespace && !enter_user_namespace())
        return error_set_errno(error,
                               "cannot create a user namespace (run as root, or allow them: see the sysctls "
                               "user.max_user_namespaces and kernel.apparmor_restrict_unprivileged_userns)");
    if (!*in_user_namespace && unshare(CLONE_NEWNS) != 0)
        return error_set_errno(error, "cannot create a mount namespace (in Docker, add --cap-add SYS_ADMIN "
                                      "--device /dev/fuse)");
    /* Later mounts outside still appear here, so that sources on them can be read. */
    if (mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) != 0)
        return error_set_errno(error, "cannot detach the mount namespace from its parent");
    return true;
}

void namespace_keep_capabilities(void)
{
    static const unsigned long needed[] = {
        CAP_SYS_ADMIN, CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH, CAP_CHOWN, CAP_FOWNER, CAP_FSETID,
        CAP_SETUID,    CAP_SETGID,       CAP_SETPCAP,         CAP_KILL,  CAP_MKNOD};
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

    /* If any of this fails, locfs says what it cannot do. */
    if (syscall(SYS_capget, &header, sets) != 0)
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(needed); i++)
        sets[0].inheritable |= 1U << needed[i];
    syscall(SYS_capset, &header, sets);
    for (size_t i = 0; i < G_N_ELEMENTS(needed); i++)
        prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, needed[i], 0UL, 0UL);
}
