/* /jmx: stock's beans and attribute names, for the dashboards that read them. */
#include "nmd/shuffle/shuffle.h"
#include "nmd/web/cache_client.h"
#include "nmd/web/routes.h"
#include <string.h>

#define BEAN_PREFIX "Hadoop:service=NodeManager,name="
#define GB ((double)(1 << 30))

typedef struct {
    const char *name;
    double value;
} Attribute;

static json_t *new_bean(const char *name, const char *context, const NmSite *site)
{
    g_autofree char *full_name = g_strconcat(BEAN_PREFIX, name, NULL);

    return json_pack("{ss ss ss so}", "name", full_name, "modelerType", name, "tag.Context", context,
                     "tag.Hostname", nm_json_text(nm_node_get_identity(site->node)->host));
}

static void put_integers(json_t *bean, const Attribute *attributes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        json_object_set_new(bean, attributes[i].name, json_integer((json_int_t)attributes[i].value));
}

#define PUT_INTEGERS(bean, ...) \
    put_integers(bean, (Attribute[]){__VA_ARGS__}, sizeof((Attribute[]){__VA_ARGS__}) / sizeof(Attribute))

static double divide(double part, double whole)
{
    return whole > 0 ? part / whole : 0;
}

static int64_t round_up_to_gb(int64_t mb)
{
    return (mb + 1023) / 1024;
}

static void put_dirs(json_t *bean, const char *bad_name, const char *utilization_name, const NmDirs *dirs)
{
    double bad = 0, total_bytes = 0, used_bytes = 0;

    for (const NmDir *dir = dirs->dirs; dir < dirs->dirs + dirs->count; dir++) {
        if (dir->problem != NULL) {
            bad++;
        } else {
            total_bytes += (double)dir->total_bytes;
            used_bytes += (double)(dir->total_bytes - dir->free_bytes);
        }
    }
    PUT_INTEGERS(bean, {bad_name, bad}, {utilization_name, 100 * divide(used_bytes, total_bytes)});
}

static void put_counters(json_t *bean, const NmCounters *c)
{
    PUT_INTEGERS(bean, {"ContainersLaunched", c->started}, {"ContainersCompleted", c->completed},
                 {"ContainersFailed", c->failed}, {"ContainersKilled", c->killed},
                 {"ContainerLaunchDurationNumOps", c->spawn.count},
                 {"LocalizationDurationMillisNumOps", c->localization.count},
                 {"LocalizedCacheHitBytes", c->hit_bytes}, {"LocalizedCacheMissBytes", c->missed_bytes},
                 {"LocalizedCacheHitFiles", c->hit_files}, {"LocalizedCacheMissFiles", c->missed_files},
                 {"LocalizedCacheHitBytesRatio", 100 * divide(c->hit_bytes, c->hit_bytes + c->missed_bytes)},
                 {"LocalizedCacheHitFilesRatio", 100 * divide(c->hit_files, c->hit_files + c->missed_files)});
    json_object_set_new(bean, "ContainerLaunchDurationAvgTime",
                        json_real(divide(c->spawn.sum_ms, c->spawn.count)));
    json_object_set_new(bean, "LocalizationDurationMillisAvgTime",
                        json_real(divide(c->localization.sum_ms, c->localization.count)));
}

static void put_containers(json_t *bean, const NmNode *node)
{
    g_autoptr(GPtrArray) containers = nm_node_list_containers(node),
                         applications = nm_node_list_applications(node);
    unsigned in[NM_N_STATES] = {};

    for (unsigned i = 0; i < containers->len; i++)
        in[((const NmContainer *)containers->pdata[i])->state]++;
    unsigned starting = in[NM_STATE_NEW] + in[NM_STATE_LOCALIZING] + in[NM_STATE_SCHEDULED];
    PUT_INTEGERS(
        bean, {"ApplicationsRunning", applications->len}, {"ContainersIniting", starting},
        {"ContainersRunning", containers->len - starting - in[NM_STATE_DONE]},
        {"ContainersReIniting", in[NM_STATE_REINITIALIZING] + in[NM_STATE_REINITIALIZING_AWAITING_KILL]},
        {"ContainersPaused", 0});
}

static void put_load(json_t *bean, const NmLoad *load)
{
    PUT_INTEGERS(bean, {"AllocatedContainers", load->allocated},
                 {"AllocatedGB", round_up_to_gb(load->allocated_memory_mb)},
                 {"AllocatedVCores", load->allocated_vcores},
                 {"AvailableGB", (load->memory_mb - load->allocated_memory_mb) / 1024.0},
                 {"AvailableVCores", load->vcores - load->allocated_vcores},
                 {"AllocatedOpportunisticGB", round_up_to_gb(load->opportunistic_memory_mb)},
                 {"AllocatedOpportunisticVCores", load->opportunistic_vcores},
                 {"RunningOpportunisticContainers", load->opportunistic},
                 {"ContainersGuaranteedQueued", load->queued_guaranteed},
                 {"ContainersOpportunisticQueued", load->queued_opportunistic},
                 {"ContainerUsedMemGB", load->containers.physical_bytes / GB},
                 {"ContainerUsedVMemGB", load->containers.virtual_bytes / GB},
                 {"NodeUsedMemGB", load->machine.physical_bytes / GB},
                 {"NodeUsedVMemGB", load->machine.virtual_bytes / GB});
    json_object_update_new(bean,
                           json_pack("{sf sf sf}", "ContainerCpuUtilization", load->containers.cores,
                                     "NodeCpuUtilization", load->machine.cores, "NodeGpuUtilization", 0.0));
}

/* The heap's figures are the process's resident memory, and nothing is ever collected. */
static void put_process(json_t *bean)
{
    g_autofree char *status = NULL;
    const char *memory = NULL, *threads = NULL;

    if (!g_file_get_contents("/proc/self/status", &status, NULL, NULL) ||
        (memory = strstr(status, "VmRSS:")) == NULL || (threads = strstr(status, "Threads:")) == NULL)
        return;
    double resident_mb = g_ascii_strtod(memory + strlen("VmRSS:"), NULL) / 1024;
    json_object_update_new(bean, json_pack("{ss sf sf sf sf sf sf sf}", "tag.ProcessName", "NodeManager",
                                           "MemHeapUsedM", resident_mb, "MemHeapCommittedM", resident_mb,
                                           "MemHeapMaxM", -1.0, "MemMaxM", -1.0, "MemNonHeapUsedM", 0.0,
                                           "MemNonHeapCommittedM", 0.0, "MemNonHeapMaxM", -1.0));
    PUT_INTEGERS(bean, {"ThreadsRunnable", g_ascii_strtod(threads + strlen("Threads:"), NULL)}, {"GcCount"},
                 {"GcTimeMillis"}, {"GcNumWarnThresholdExceeded"}, {"GcNumInfoThresholdExceeded"},
                 {"GcTotalExtraSleepTime"}, {"ThreadsNew"}, {"ThreadsBlocked"}, {"ThreadsWaiting"},
                 {"ThreadsTimedWaiting"}, {"ThreadsTerminated"});
}

static json_t *describe_beans(NmSite *site, void *cache_status)
{
    const Locfs__Status *cache = cache_status;
    json_t *node = new_bean("NodeManagerMetrics", "yarn", site),
           *process = new_bean("JvmMetrics", "jvm", site);
    json_t *beans = json_pack("[oo]", node, process);
    NmLoad load = nm_node_get_load(site->node);
    NmShuffleMetrics shuffle;

    put_load(node, &load);
    put_containers(node, site->node);
    put_counters(node, site->counters);
    put_dirs(node, "BadLocalDirs", "GoodLocalDirsDiskUtilizationPerc", nm_node_get_local_dirs(site->node));
    put_dirs(node, "BadLogDirs", "GoodLogDirsDiskUtilizationPerc", nm_node_get_log_dirs(site->node));
    if (cache != NULL)
        PUT_INTEGERS(node, {"CacheSizeBeforeClean", cache->stored_bytes});
    put_process(process);
    if (nm_shuffle_get_metrics(site->node, &shuffle)) {
        json_t *bean = new_bean("ShuffleMetrics", "mapred", site);
        PUT_INTEGERS(
            bean, {"ShuffleConnections", shuffle.connections}, {"ShuffleOutputBytes", shuffle.output_bytes},
            {"ShuffleOutputsFailed", shuffle.outputs_failed}, {"ShuffleOutputsOK", shuffle.outputs_ok});
        json_array_append_new(beans, bean);
    }
    return beans;
}

/* An ObjectName pattern is domain:key=value,... in any order. It names every key, unless one item is "*". */
static bool matches(const char *pattern, const char *name)
{
    g_auto(GStrv) halves = g_strsplit(pattern, ":", 2);
    g_auto(GStrv) have = g_strsplit(strchr(name, ':') + 1, ",", -1);
    g_auto(GStrv) wanted = g_strsplit(halves[1], ",", -1);
    bool is_open = g_strv_contains((const char *const *)wanted, "*");

    for (char **item = wanted; *item != NULL; item++)
        if (!g_pattern_match_simple(*item, have[0]) && !g_pattern_match_simple(*item, have[1]))
            return false;
    return g_pattern_match_simple(halves[0], "Hadoop") &&
           (is_open || g_strv_length(wanted) == g_strv_length(have));
}

static json_t *select_beans(json_t *beans, const char *pattern, const char *attribute)
{
    json_t *chosen = json_array();

    for (size_t i = 0; i < json_array_size(beans); i++) {
        json_t *bean = json_array_get(beans, i);
        if (!matches(pattern, nm_json_get_text(bean, "name")))
            continue;
        if (attribute == NULL)
            json_array_append(chosen, bean);
        else if (json_object_get(bean, attribute) != NULL)
            json_array_append_new(chosen, json_pack("{sO sO sO}", "name", json_object_get(bean, "name"),
                                                    "modelerType", json_object_get(bean, "modelerType"),
                                                    attribute, json_object_get(bean, attribute)));
    }
    return chosen;
}

void nm_jmx_get(const NmVisit *visit)
{
    const char *get = nm_http_get_parameter(visit->http, "get"),
               *query = nm_http_get_parameter(visit->http, "qry");
    g_auto(GStrv) parts = g_strsplit(get != NULL ? get : query != NULL ? query : "*:*", "::", 2);

    if (parts[0] == NULL || strchr(parts[0], ':') == NULL || !g_str_is_ascii(parts[0]) ||
        (get != NULL) != (parts[1] != NULL)) {
        nm_http_reply(visit->http, 400, HTTP_TEXT,
                      "Use qry=DOMAIN:KEY=VALUE,... or get=DOMAIN:KEY=VALUE,...::ATTRIBUTE\n");
        return;
    }
    g_autoptr(Locfs__Status) cache = nm_cache_get_status(visit->site->conf, NULL);
    g_autoptr(json_t) beans = nm_site_ask(visit->site, describe_beans, cache);
    if (beans == NULL) {
        nm_visit_reply_stopping(visit);
        return;
    }
    json_t *chosen = select_beans(beans, parts[0], parts[1]);
    nm_visit_reply_json(visit, get != NULL && json_array_size(chosen) == 0 ? 404 : 200,
                        json_pack("{so}", "beans", chosen));
}
