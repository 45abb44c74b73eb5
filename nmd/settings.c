#include "nmd/settings.h"
#include "common/conf/accounts.h"
#include "common/conf/disk.h"
#include "common/conf/layout.h"
#include <unistd.h>

enum {
    DEFAULT_MEMORY_MB = 8192,
    DEFAULT_VCORES = 8,
};

/* A core is counted by the first of its threads. */
static unsigned count_cores(void)
{
    unsigned count = 0;

    for (long cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); cpu++) {
        g_autofree char *path =
            g_strdup_printf("/sys/devices/system/cpu/cpu%ld/topology/thread_siblings_list", cpu);
        g_autofree char *siblings = NULL;

        if (g_file_get_contents(path, &siblings, NULL, NULL) && g_ascii_strtoll(siblings, NULL, 10) == cpu)
            count++;
    }
    return count > 0 ? count : g_get_num_processors();
}

bool nm_settings_count_cpus(const Conf *conf, double *cpus, int64_t *percent, GError **error)
{
    bool logical = conf_get_bool(conf, NM_KEY "resource.count-logical-processors-as-cores", false);

    *percent = 100;
    if (!conf_get_int(conf, NM_KEY "resource.percentage-physical-cpu-limit", 1, G_MAXINT, percent, error))
        return false;
    *percent = MIN(*percent, 100);
    *cpus = (logical ? (double)sysconf(_SC_NPROCESSORS_ONLN) : count_cores()) * (double)*percent / 100;
    return true;
}

static bool detect_capacity(const Conf *conf, int64_t *memory_mb, int64_t *vcores, GError **error)
{
    int64_t machine_mb = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) >> 20, reserved_mb = -1, percent = 0;
    double multiplier = 1, cpus = 0;

    if (!conf_get_int(conf, NM_KEY "resource.system-reserved-memory-mb", -1, machine_mb - 1, &reserved_mb,
                      error) ||
        !conf_get_double(conf, NM_KEY "resource.pcores-vcores-multiplier", 0.001, 1000, &multiplier, error) ||
        !nm_settings_count_cpus(conf, &cpus, &percent, error))
        return false;
    *memory_mb = reserved_mb >= 0 ? machine_mb - reserved_mb : machine_mb * 4 / 5;
    *vcores = MAX(1, (int64_t)(cpus * multiplier + 0.5));
    return true;
}

static bool read_capacity(NmSettings *settings, const Conf *conf, GError **error)
{
    int64_t memory_mb = DEFAULT_MEMORY_MB, vcores = DEFAULT_VCORES;

    settings->memory_mb = settings->vcores = -1;
    if (!conf_get_int(conf, NM_KEY "resource.memory-mb", -1, G_MAXINT, &settings->memory_mb, error) ||
        !conf_get_int(conf, NM_KEY "resource.cpu-vcores", -1, G_MAXINT, &settings->vcores, error))
        return false;
    if (conf_get_bool(conf, NM_KEY "resource.detect-hardware-capabilities", false) &&
        !detect_capacity(conf, &memory_mb, &vcores, error))
        return false;
    settings->memory_mb = settings->memory_mb < 0 ? memory_mb : settings->memory_mb;
    settings->vcores = settings->vcores < 0 ? vcores : settings->vcores;
    return true;
}

static bool read_queue(NmSettings *settings, const Conf *conf, GError **error)
{
    const char *key = NM_KEY "opportunistic-containers-queue-policy";
    const char *policy = conf_get(conf, key, "BY_QUEUE_LEN");

    settings->queues_by_resources = g_str_equal(policy, "BY_RESOURCES");
    if (!settings->queues_by_resources && !g_str_equal(policy, "BY_QUEUE_LEN"))
        return conf_reject(conf, key, error, "\"%s\" is neither BY_QUEUE_LEN nor BY_RESOURCES", policy);
    if (!conf_get_int(conf, NM_KEY "opportunistic-containers-max-queue-length", G_MININT, G_MAXINT,
                      &settings->max_queued, error))
        return false;
    settings->max_queued = settings->queues_by_resources ? 0 : MAX(settings->max_queued, 0);
    return true;
}

static bool read_launch(NmSettings *settings, const Conf *conf, GError **error)
{
    g_auto(GStrv) own_environment = g_get_environ();

    nm_environment_rules_read(&settings->environment, conf, own_environment);
    settings->home_dir = conf_get(conf, NM_KEY "user-home-dir", "/home/");
    settings->stderr_pattern = conf_get(conf, NM_KEY "container.stderr.pattern", "{*stderr*,*STDERR*}");
    settings->debug_info = conf_get_bool(conf, NM_KEY "log-container-debug-info.enabled", true);
    settings->stderr_bytes = 4096;
    settings->max_diagnostics = 10000;
    settings->kill_delay_ms = 250;
    settings->min_retry_interval_ms = 1000;
    return conf_get_int(conf, NM_KEY "container.stderr.tail.bytes", 0, 16 << 20, &settings->stderr_bytes,
                        error) &&
           conf_get_int(conf, NM_KEY "container-diagnostics-maximum-size", 0, G_MAXINT,
                        &settings->max_diagnostics, error) &&
           conf_get_int(conf, NM_KEY "container-executor.os.sched.priority.adjustment", -40, 40,
                        &settings->niceness, error) &&
           conf_get_int(conf, NM_KEY "sleep-delay-before-sigkill.ms", 0, G_MAXINT, &settings->kill_delay_ms,
                        error) &&
           conf_get_int(conf, NM_KEY "container-retry-minimum-interval-ms", 0, G_MAXINT,
                        &settings->min_retry_interval_ms, error) &&
           conf_get_int(conf, NM_KEY "delete.debug-delay-sec", -1, G_MAXINT, &settings->deletion_delay_s,
                        error);
}

static bool read_monitor(NmSettings *settings, const Conf *conf, GError **error)
{
    /* As on stock, "enforced" leaves the limits to cgroups, even where there are none. */
    bool polls = !conf_get_bool(conf, NM_KEY "resource.memory.enforced", true);

    settings->checks_physical = polls && conf_get_bool(conf, NM_KEY "pmem-check-enabled", true);
    settings->checks_virtual = polls && conf_get_bool(conf, NM_KEY "vmem-check-enabled", true);
    settings->counts_anonymous_only =
        conf_get_bool(conf, NM_KEY "container-monitor.procfs-tree.smaps-based-rss.enabled", false);
    settings->monitor_interval_ms = 3000;
    settings->virtual_ratio = 2.1;
    if (!conf_get_int(conf, NM_KEY "resource-monitor.interval-ms", G_MININT, G_MAXINT,
                      &settings->monitor_interval_ms, error) ||
        !conf_get_int(conf, NM_KEY "container-monitor.interval-ms", G_MININT, G_MAXINT,
                      &settings->monitor_interval_ms, error) ||
        !conf_get_double(conf, NM_KEY "vmem-pmem-ratio", 0.99, 1e6, &settings->virtual_ratio, error))
        return false;
    if (settings->monitor_interval_ms < 0 || !conf_get_bool(conf, NM_KEY "container-monitor.enabled", true))
        settings->monitor_interval_ms = 0;
    return true;
}

static bool read_log_limits(NmSettings *settings, const Conf *conf, GError **error)
{
    if (!conf_get_bool(conf, NM_KEY "container-log-monitor.enable", false))
        return true;
    settings->log_check_interval_ms = 60000;
    settings->max_log_dir_bytes = 1000000000;
    settings->max_log_bytes = 10000000000;
    return conf_get_int(conf, NM_KEY "container-log-monitor.interval-ms", 1, G_MAXINT,
                        &settings->log_check_interval_ms, error) &&
           conf_get_int(conf, NM_KEY "container-log-monitor.dir-size-limit-bytes", 0, G_MAXINT64,
                        &settings->max_log_dir_bytes, error) &&
           conf_get_int(conf, NM_KEY "container-log-monitor.total-size-limit-bytes", 0, G_MAXINT64,
                        &settings->max_log_bytes, error);
}

static bool read_log_dir_mode(NmSettings *settings, const Conf *conf, GError **error)
{
    const char *key = NM_KEY "default-container-executor.log-dirs.permissions";
    const char *mode = settings->linux_executor ? "2750" : conf_get(conf, key, "710");

    return g_ascii_string_to_unsigned(mode, 8, 0, 07777, &settings->log_dir_mode, NULL) ||
           conf_reject(conf, key, error, "\"%s\" is not an octal mode", mode);
}

static bool read_dirs(NmSettings *settings, const Conf *conf, GError **error)
{
    DiskLimits limits;

    settings->locfs_timeout_ms = 120000;
    if (!disk_limits_read(conf, &limits, error) ||
        !conf_get_int(conf, "nmd.locfs.timeout-ms", 1, G_MAXINT, &settings->locfs_timeout_ms, error))
        return false;
    settings->min_healthy_fraction = limits.min_healthy_fraction;
    settings->local_dirs = layout_get_dirs(conf, NM_KEY "local-dirs", error);
    if (settings->local_dirs != NULL)
        settings->log_dirs = layout_get_dirs(conf, NM_KEY "log-dirs", error);
    return settings->log_dirs != NULL;
}

bool nm_settings_read(NmSettings *settings, const Conf *conf, GError **error)
{
    settings->recovery = conf_get_bool(conf, NM_KEY "recovery.enabled", false);
    settings->supervised = conf_get_bool(conf, NM_KEY "recovery.supervised", false);
    settings->linux_executor = account_uses_linux_executor(conf);
    return read_dirs(settings, conf, error) && read_capacity(settings, conf, error) &&
           read_queue(settings, conf, error) && read_launch(settings, conf, error) &&
           read_monitor(settings, conf, error) && read_log_limits(settings, conf, error) &&
           read_log_dir_mode(settings, conf, error);
}

void nm_settings_clear(NmSettings *settings)
{
    g_strfreev(settings->local_dirs);
    g_strfreev(settings->log_dirs);
    nm_environment_rules_clear(&settings->environment);
}
