#include "locfs/keeper/device.h"
#include "common/error.h"
#include "common/fd.h"
#include "locfs/keeper/local_dir.h"
#include "locfs/keeper/mount_table.h"
#include "locfs/keeper/place.h"
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mount.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum {
    /* A reply is spliced only if it fits one pipe, of at most 1 MiB, beside its header and some slack. */
    MAX_READ_KB = 992,
    READ_AHEAD_KB = MAX_READ_KB,
    /* Reads that wait for a slow source count against this, and must leave room for the rest. */
    MAX_BACKGROUND = 16384,

    /* From Linux 6.9, which is later than the headers that we may be built with. */
    NOTIFY_RESEND = 7,
    FLAGS2_HAS_RESEND = 1 << (39 - 32),
};

#define WANTED_FLAGS                                                                                   \
    (FUSE_ASYNC_READ | FUSE_ASYNC_DIO | FUSE_BIG_WRITES | FUSE_DO_READDIRPLUS | FUSE_PARALLEL_DIROPS | \
     FUSE_MAX_PAGES | FUSE_CACHE_SYMLINKS)
#define NEEDED_FLAGS (FUSE_NO_OPEN_SUPPORT | FUSE_NO_OPENDIR_SUPPORT)

static int open_device(GError **error)
{
    int device = open("/dev/fuse", O_RDWR | O_CLOEXEC);

    if (device < 0)
        error_format(error, NODE_ERROR_UNSUPPORTED, "cannot open /dev/fuse: %s (%s)", g_strerror(errno),
                     errno == EACCES || errno == EPERM
                         ? "run locfs as root, or allow access with `chmod 666 /dev/fuse`"
                         : "load the driver with `modprobe fuse`; in a container, pass `--device /dev/fuse`");
    return device;
}

static bool mount_device(int device, int dir, const char *source, GError **error)
{
    g_autofree char *options =
        g_strdup_printf("fd=%d,rootmode=40000,user_id=%u,group_id=%u,default_permissions,allow_other", device,
                        geteuid(), getegid());

    if (place_mount(source, dir, LOCFS_MOUNT_TYPE, MS_NOSUID | MS_NODEV | MS_NOATIME, options))
        return true;
    if (errno == EPERM || errno == EACCES)
        return error_set(error, NODE_ERROR_DENIED,
                         "not permitted to mount (run locfs as root, in a container with `--cap-add "
                         "SYS_ADMIN`; `nmctl run` without --conf needs no root)");
    return error_set_errno(error, "the kernel refused the mount");
}

static int open_root(int dir, const char *source, GError **error)
{
    g_autofree char *path = place_get_path(dir);
    auto_fd int root = path == NULL ? -1 : open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    g_autoptr(GPtrArray) table = root < 0 ? NULL : mount_table_read(NULL);
    const MountEntry *entry = table == NULL ? NULL : mount_table_find(table, path);

    if (entry == NULL || !g_str_equal(entry->source, source) || !place_is_on(root, entry->device)) {
        error_format(error, NODE_ERROR_FAILED, "the directory was moved while it was being mounted");
        return -1;
    }
    return fd_steal(&root);
}

/* libfuse would tie the size of reads to that of writes, and so need a buffer of 1 MiB for each thread. */
static bool negotiate(int device, bool use_resend, Ledger *ledger, GError **error)
{
    const struct fuse_init_in *offer = &ledger->init.body;
    g_autofree char *request = g_malloc0(FUSE_MIN_READ_BUFFER);

    if (read(device, request, FUSE_MIN_READ_BUFFER) < 0)
        return error_set_errno(error, "cannot read from /dev/fuse");
    memcpy(&ledger->init, request, sizeof ledger->init);
    if (ledger->init.header.opcode != FUSE_INIT || (offer->flags & NEEDED_FLAGS) != NEEDED_FLAGS)
        return error_set(error, NODE_ERROR_UNSUPPORTED,
                         "this kernel's FUSE, version %u.%u, is too old (7.29, from Linux 5.1, is needed)",
                         offer->major, offer->minor);
    ledger->uses_journal = !use_resend || (offer->flags2 & FLAGS2_HAS_RESEND) == 0;

    const struct {
        struct fuse_out_header header;
        struct fuse_init_out body;
    } reply = {{.len = sizeof reply, .unique = ledger->init.header.unique},
               {.major = FUSE_KERNEL_VERSION,
                .minor = FUSE_KERNEL_MINOR_VERSION,
                .max_readahead = offer->max_readahead,
                .flags = offer->flags & WANTED_FLAGS,
                .max_background = MAX_BACKGROUND,
                .congestion_threshold = MAX_BACKGROUND / 4 * 3,
                .max_write = LEDGER_MAX_WRITE,
                .time_gran = 1,
                .max_pages = (uint16_t)(MAX_READ_KB * 1024 / getpagesize())}};

    return fd_write(device, &reply, sizeof reply) || error_set_errno(error, "cannot write to /dev/fuse");
}

/* INIT can only lower it, and only root may write here. */
static void raise_read_ahead(int root)
{
    PlaceStatus status;

    if (!place_examine(root, &status))
        return;
    g_autofree char *path =
        g_strdup_printf("/sys/class/bdi/%u:%u/read_ahead_kb", major(status.device), minor(status.device));
    g_autofree char *value = g_strdup_printf("%d", READ_AHEAD_KB);
    auto_fd int fd = open(path, O_WRONLY | O_CLOEXEC);

    if (fd < 0 || !fd_write(fd, value, strlen(value)))
        g_debug("cannot write to %s: %s", path, g_strerror(errno));
}

int device_mount(int dir, const char *source, bool use_resend, Ledger *ledger, int *root, GError **error)
{
    auto_fd int device = open_device(error);

    if (device < 0 || !mount_device(device, dir, source, error))
        return -1;
    *root = open_root(dir, source, error);
    if (*root < 0)
        return -1;
    /* Were it shared, each mount below it would appear once more in every bind of it. */
    bool is_private = place_mount(NULL, *root, NULL, MS_PRIVATE, NULL) ||
                      error_set_errno(error, "cannot make the mount private");
    if (!is_private || !negotiate(device, use_resend, ledger, error)) {
        place_detach(*root, MNT_FORCE);
        fd_clear(root);
        return -1;
    }
    raise_read_ahead(*root);
    return fd_steal(&device);
}

bool device_resend(int device, GError **error)
{
    const struct fuse_out_header notice = {.len = sizeof notice, .error = NOTIFY_RESEND};

    return fd_write(device, &notice, sizeof notice) || device_is_dead(device) ||
           error_set_errno(error, "cannot have the kernel resend its requests");
}

void device_fail_request(int device, uint64_t unique, int number)
{
    const struct fuse_out_header reply = {.len = sizeof reply, .error = -number, .unique = unique};

    /* It fails only if nobody waits for the answer. */
    fd_write(device, &reply, sizeof reply);
}

bool device_is_dead(int device)
{
    struct pollfd entry = {.fd = device};

    return poll(&entry, 1, 0) > 0 && (entry.revents & POLLERR) != 0;
}
