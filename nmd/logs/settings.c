#include "nmd/logs/settings.h"

#define FORMATS_KEY "yarn.log-aggregation.file-formats"
#define COMPRESSION_KEY "yarn.nodemanager.log-aggregation.compression-type"
#define POLICY_KEY "yarn.nodemanager.log-aggregation.policy.class"

enum {
    DEFAULT_ROLLED_FILES = 30
};

static const int64_t max_seconds = G_MAXINT64 / 4000;

/* A negative number of seconds becomes -1. */
static bool read_seconds(const Conf *conf, const char *key, int64_t fallback_s, int64_t *value_ms,
                         GError **error)
{
    int64_t seconds = fallback_s;

    if (!conf_get_int(conf, key, G_MININT64, G_MAXINT64, &seconds, error))
        return false;
    *value_ms = seconds < 0 ? -1 : MIN(seconds, max_seconds) * 1000;
    return true;
}

static bool read_delays(NmLogSettings *settings, const Conf *conf, GError **error)
{
    int64_t retain_ms = 0, debug_ms = 0;

    if (!read_seconds(conf, "yarn.nodemanager.log.retain-seconds", 10800, &retain_ms, error) ||
        !read_seconds(conf, "yarn.nodemanager.delete.debug-delay-sec", 0, &debug_ms, error))
        return false;
    settings->retain_ms = debug_ms < 0 ? -1 : MAX(retain_ms, 0) + debug_ms;
    settings->cleanup_ms =
        conf_get_bool(conf, "yarn.log-aggregation.enable-local-cleanup", true) ? debug_ms : -1;
    return true;
}

static bool read_format(NmLogSettings *settings, const Conf *conf, const char *name, GError **error)
{
    g_autofree char *key = g_strdup_printf("yarn.log-aggregation.file-controller.%s.class", name);
    const char *java_class =
        conf_get(conf, key, g_str_equal(name, "TFile") ? nm_log_format_tfile.java_class : "");
    const char *compression = conf_get(conf, COMPRESSION_KEY, "none");

    if (g_str_equal(java_class, nm_log_format_tfile.java_class))
        settings->format = &nm_log_format_tfile;
    else if (g_str_equal(java_class, nm_log_format_indexed.java_class))
        settings->format = &nm_log_format_indexed;
    else
        return conf_reject(conf, key, error, "must be Hadoop's controller for TFile or for IndexedFormat");
    settings->compress = g_str_equal(compression, "gz");
    return settings->compress || g_str_equal(compression, "none") ||
           conf_reject(conf, COMPRESSION_KEY, error, "only none and gz are supported");
}

static void read_root(NmLogSettings *settings, const Conf *conf, const char *name)
{
    g_autofree char *own_key = g_strdup_printf("yarn.log-aggregation.%s.remote-app-log-dir", name);

    settings->root_key =
        g_strdup(conf_get(conf, own_key, "")[0] != '\0' ? own_key : "yarn.nodemanager.remote-app-log-dir");
    settings->root_url = conf_get(conf, settings->root_key, "/tmp/logs");
    settings->root_group = conf_get(conf, "yarn.nodemanager.remote-app-log-dir.groupname", NULL);
}

static char *read_suffix(const Conf *conf, const char *name)
{
    g_autofree char *key = g_strdup_printf("yarn.log-aggregation.%s.remote-app-log-dir-suffix", name);
    g_autofree char *lower = g_ascii_strdown(name, -1);

    if (conf_get(conf, key, "")[0] != '\0')
        return g_strdup(conf_get(conf, key, ""));
    return g_strconcat(conf_get(conf, "yarn.nodemanager.remote-app-log-dir-suffix", "logs"), "-", lower,
                       NULL);
}

static bool read_rolling(NmLogSettings *settings, const Conf *conf, GError **error)
{
    int64_t interval_ms = 0, minimum_ms = 0, files = DEFAULT_ROLLED_FILES;

    if (!read_seconds(conf, "yarn.nodemanager.log-aggregation.roll-monitoring-interval-seconds", -1,
                      &interval_ms, error) ||
        !read_seconds(conf, "yarn.nodemanager.log-aggregation.roll-monitoring-interval-seconds.min", 3600,
                      &minimum_ms, error) ||
        !conf_get_int(conf, "yarn.nodemanager.log-aggregation.num-log-files-per-app", G_MININT, G_MAXINT,
                      &files, error))
        return false;
    if (conf_get_bool(conf, "yarn.nodemanager.log-aggregation.debug-enabled", false))
        minimum_ms = 0;
    settings->roll_interval_ms = interval_ms > 0 ? MAX(interval_ms, minimum_ms) : 0;
    settings->max_rolled_files = files > 0 ? files : DEFAULT_ROLLED_FILES;
    return true;
}

static bool read_policy(NmLogSettings *settings, const Conf *conf, GError **error)
{
    const char *java_class = conf_get(conf, POLICY_KEY, NULL);

    nm_log_policy_set_parameters(&settings->policy,
                                 conf_get(conf, "yarn.nodemanager.log-aggregation.policy.parameters", ""));
    return java_class == NULL || nm_log_policy_set_class(&settings->policy, java_class) ||
           conf_reject(conf, POLICY_KEY, error, "only Hadoop's own policies are supported");
}

bool nm_log_settings_read(NmLogSettings *settings, const Conf *conf, GError **error)
{
    if (!read_delays(settings, conf, error))
        return false;
    settings->aggregate = conf_get_bool(conf, "yarn.log-aggregation-enable", false);
    if (!settings->aggregate)
        return true;

    g_auto(GStrv) formats = conf_get_list(conf, FORMATS_KEY, "TFile");
    if (formats[0] == NULL)
        return conf_reject(conf, FORMATS_KEY, error, "names no format");
    read_root(settings, conf, formats[0]);
    settings->suffix = read_suffix(conf, formats[0]);
    return read_format(settings, conf, formats[0], error) && read_rolling(settings, conf, error) &&
           read_policy(settings, conf, error) &&
           read_seconds(conf, "nmd.log-aggregation.retry-seconds", 300, &settings->retry_ms, error);
}

void nm_log_settings_clear(NmLogSettings *settings)
{
    g_free(settings->root_key);
    g_free(settings->suffix);
}

NameNode *nm_log_settings_find_root(const NmLogSettings *settings, const Conf *conf, Hdfs *hdfs, char **path,
                                    GError **error)
{
    g_autoptr(GError) cause = NULL;
    NameNode *namenode = hdfs_resolve(hdfs, settings->root_url, path, &cause);

    if (namenode == NULL)
        conf_reject(conf, settings->root_key, error, "logs can be aggregated only to HDFS: %s",
                    cause->message);
    return namenode;
}
