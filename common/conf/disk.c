#include "common/conf/disk.h"
#include "common/error.h"
#include "common/fd.h"
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define KEY(name) "yarn.nodemanager.disk-health-checker." name

static bool read_percentages(const Conf *conf, DiskLimits *limits, GError **error)
{
    double full = 90;

    if (!conf_get_double(conf, KEY("max-disk-utilization-per-disk-percentage"), 0, G_MAXDOUBLE, &full, error))
        return false;
    double recovered = full;
    if (!conf_get_double(conf, KEY("disk-utilization-watermark-low-per-disk-percentage"), 0, G_MAXDOUBLE,
                         &recovered, error))
        return false;
    if (conf_get_bool(conf, KEY("disk-utilization-threshold.enabled"), true)) {
        limits->full_percent = MIN(full, 100);
        limits->recovered_percent = MIN(recovered, limits->full_percent);
    }
    return true;
}

static bool read_free_space(const Conf *conf, DiskLimits *limits, GError **error)
{
    int64_t least = 0;
    int64_t recovered = 0;

    if (!conf_get_int(conf, KEY("min-free-space-per-disk-mb"), INT64_MIN, INT64_MAX, &least, error) ||
        !conf_get_int(conf, KEY("min-free-space-per-disk-watermark-high-mb"), INT64_MIN, INT64_MAX,
                      &recovered, error))
        return false;
    if (conf_get_bool(conf, KEY("disk-free-space-threshold.enabled"), true)) {
        limits->min_free_mb = least;
        limits->recovered_free_mb = MAX(recovered, least);
    }
    return true;
}

bool disk_limits_read(const Conf *conf, DiskLimits *limits, GError **error)
{
    *limits = (DiskLimits){.enabled = conf_get_bool(conf, KEY("enable"), true),
                           .interval_ms = 120000,
                           .full_percent = 100,
                           .recovered_percent = 100,
                           .min_healthy_fraction = 0.25};
    return conf_get_int(conf, KEY("interval-ms"), 1, INT32_MAX, &limits->interval_ms, error) &&
           conf_get_double(conf, KEY("min-healthy-disks"), 0, 1, &limits->min_healthy_fraction, error) &&
           read_percentages(conf, limits, error) && read_free_space(conf, limits, error);
}

static bool check_space(int dir_fd, const DiskLimits *limits, bool was_full, GError **error)
{
    struct statvfs disk;

    if (fstatvfs(dir_fd, &disk) < 0)
        return error_set_errno(error, "cannot measure the disk");
    if (disk.f_blocks == 0) /* a file system without a size, such as ramfs */
        return true;

    double max_percent = was_full ? limits->recovered_percent : limits->full_percent;
    int64_t min_mb = was_full ? limits->recovered_free_mb : limits->min_free_mb;

    if (100 - 100 * (double)disk.f_bavail / (double)disk.f_blocks > max_percent)
        return error_set(error, NODE_ERROR_NO_SPACE, "used space above threshold of %.1f%%", max_percent);
    if ((int64_t)(disk.f_bavail * disk.f_frsize >> 20) < min_mb)
        return error_set(error, NODE_ERROR_NO_SPACE, "free space below limit of %" PRId64 "MB", min_mb);
    return true;
}

/* The file has no name where the file system allows that, so a crash leaves nothing behind. */
static int open_probe_file(int dir_fd)
{
    int fd = openat(dir_fd, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);

    if (fd >= 0 || errno != EOPNOTSUPP)
        return fd;
    g_autofree char *name = g_strdup_printf(".probe-%08x", g_random_int());
    fd = openat(dir_fd, name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
    if (fd >= 0 && unlinkat(dir_fd, name, 0) < 0)
        fd_clear(&fd);
    return fd;
}

bool disk_probe(int dir_fd, const DiskLimits *limits, bool was_full, GError **error)
{
    if (!check_space(dir_fd, limits, was_full, error))
        return false;

    auto_fd int fd = open_probe_file(dir_fd);
    if (fd < 0 || !fd_write(fd, "", 1))
        return error_set_errno(error, "cannot write to the disk");
    return true;
}
