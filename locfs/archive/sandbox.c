#include "locfs/archive/sandbox.h"
#include "common/error.h"
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef __has_feature
#define __has_feature(name) 0 /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#endif

/* AddressSanitizer reserves terabytes of address space, and reports on stderr. */
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#define SANITIZED true
#else
#define SANITIZED false
#endif

constexpr rlim_t MAX_MEMORY_BYTES = (rlim_t)2 << 30;
constexpr rlim_t MAX_CPU_S = 3600;

bool sandbox_keep_only(int fd)
{
    if (dup2(fd, SANDBOX_FD) < 0)
        return false;
    /* close_range came with Linux 5.9. */
    if (syscall(SYS_close_range, SANDBOX_FD + 1, ~0U, 0) < 0)
        for (long other = sysconf(_SC_OPEN_MAX) - 1; other > SANDBOX_FD; other--)
            close((int)other);

    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    bool done = null >= 0 && dup2(null, STDIN_FILENO) >= 0 && dup2(null, STDOUT_FILENO) >= 0 &&
                (SANITIZED || dup2(null, STDERR_FILENO) >= 0);
    if (null > SANDBOX_FD)
        close(null);
    return done;
}

/* Unlike a kill by process id, this cannot hit a stranger, and it works when the other side has crashed. */
static bool hang_on(int lifeline, GError **error)
{
    struct pollfd hangup = {.fd = lifeline};

    if (fcntl(lifeline, F_SETOWN, getpid()) < 0 || fcntl(lifeline, F_SETSIG, SIGKILL) < 0 ||
        fcntl(lifeline, F_SETFL, O_ASYNC) < 0)
        return error_set_errno(error, "cannot tie the indexer to locfs");
    return poll(&hangup, 1, 0) == 0 || error_set(error, NODE_ERROR_CANCELLED, "cancelled");
}

static bool lower_limit(int resource, rlim_t value)
{
    struct rlimit limit;

    if (getrlimit(resource, &limit) < 0)
        return false;
    limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, value);
    return setrlimit(resource, &limit) == 0;
}

static int add_rules(scmp_filter_ctx filter)
{
    static const int allowed[] = {
        SCMP_SYS(read),         SCMP_SYS(write),           SCMP_SYS(pread64),
        SCMP_SYS(pwrite64),     SCMP_SYS(preadv),          SCMP_SYS(pwritev),
        SCMP_SYS(ftruncate),    SCMP_SYS(shutdown),        SCMP_SYS(brk),
        SCMP_SYS(mmap),         SCMP_SYS(munmap),          SCMP_SYS(mremap),
        SCMP_SYS(mprotect),     SCMP_SYS(madvise),         SCMP_SYS(futex),
        SCMP_SYS(sched_yield),  SCMP_SYS(set_robust_list), SCMP_SYS(rseq),
        SCMP_SYS(rt_sigreturn), SCMP_SYS(rt_sigprocmask),  SCMP_SYS(restart_syscall),
        SCMP_SYS(sigaltstack),  SCMP_SYS(getpid),          SCMP_SYS(gettid),
        SCMP_SYS(getrandom),    SCMP_SYS(clock_gettime),   SCMP_SYS(sched_getaffinity),
        SCMP_SYS(exit),         SCMP_SYS(exit_group),
    };
    int status = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(clone), 1,
                                  SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD));

    for (size_t i = 0; status == 0 && i < G_N_ELEMENTS(allowed); i++)
        status = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0);
    return status;
}

bool sandbox_enter(int lifeline, GError **error)
{
    if (!hang_on(lifeline, error))
        return false;
    if (!lower_limit(RLIMIT_CORE, 0) || !lower_limit(RLIMIT_NOFILE, 0) ||
        !lower_limit(RLIMIT_CPU, MAX_CPU_S) || (!SANITIZED && !lower_limit(RLIMIT_AS, MAX_MEMORY_BYTES)))
        return error_set_errno(error, "cannot limit the indexer");

    /* ENOSYS makes the C library fall back from clone3, whose flags a filter cannot see, to clone. */
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    int status = filter != NULL ? add_rules(filter) : -ENOMEM;
    if (status == 0)
        status = seccomp_load(filter);
    seccomp_release(filter);
    errno = -status;
    return status == 0 || error_set_errno(error, "cannot confine the indexer with seccomp");
}
