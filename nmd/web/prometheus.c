/* /metrics, in Prometheus's text format. */
#include "nmd/shuffle/shuffle.h"
#include "nmd/web/cache_client.h"
#include "nmd/web/routes.h"

static void add_header(GString *out, const char *name, const char *help)
{
    const char *type = g_str_has_suffix(name, "_total") ? "counter" : "gauge";

    g_string_append_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void add(GString *out, const char *name, double value, const char *help)
{
    add_header(out, name, help);
    g_string_append_printf(out, "%s %.15g\n", name, value);
}

/* `labels` is name, value, ..., NULL. */
static void add_sample(GString *out, const char *name, const char *const *labels, double value)
{
    g_string_append(out, name);
    for (size_t i = 0; labels[i] != NULL; i += 2) {
        g_autofree char *text = g_utf8_make_valid(labels[i + 1], -1);
        g_string_append_printf(out, "%c%s=\"", i == 0 ? '{' : ',', labels[i]);
        for (const char *c = text; *c != '\0'; c++) {
            if (*c == '"' || *c == '\\' || *c == '\n')
                g_string_append_c(out, '\\');
            g_string_append_c(out, *c == '\n' ? 'n' : *c);
        }
        g_string_append_c(out, '"');
    }
    g_string_append_printf(out, "} %.15g\n", value);
}

/* The buckets are as in NmHistogram. */
static void add_buckets(GString *out, const char *name, const uint64_t *counts, size_t n_counts, double sum_s,
                        const char *help)
{
    uint64_t total = 0;

    g_string_append_printf(out, "# HELP %s %s\n# TYPE %s histogram\n", name, help, name);
    for (size_t i = 0; i < n_counts; i++) {
        total += counts[i];
        if (i + 1 < n_counts && i < 63)
            g_string_append_printf(out, "%s_bucket{le=\"%.15g\"} %ju\n", name,
                                   (double)((uint64_t)1 << i) / 1000, (uintmax_t)total);
    }
    g_string_append_printf(out, "%s_bucket{le=\"+Inf\"} %ju\n%s_sum %.15g\n%s_count %ju\n", name,
                           (uintmax_t)total, name, sum_s, name, (uintmax_t)total);
}

static void add_histogram(GString *out, const char *name, const NmHistogram *histogram, const char *help)
{
    add_buckets(out, name, histogram->counts, NM_HISTOGRAM_BUCKETS, (double)histogram->sum_ms / 1000, help);
}

static void add_counters(GString *out, const NmCounters *counters)
{
    const char *ended = "nmd_containers_ended_total";

    add(out, "nmd_containers_started_total", counters->started, "Containers accepted or recovered.");
    add_header(out, ended, "Containers that have ended.");
    add_sample(out, ended, (const char *[]){"result", "completed", NULL}, counters->completed);
    add_sample(out, ended, (const char *[]){"result", "failed", NULL}, counters->failed);
    add_sample(out, ended, (const char *[]){"result", "killed", NULL}, counters->killed);
    add(out, "nmd_localized_hit_bytes_total", counters->hit_bytes,
        "Source bytes of the resources that containers found in the cache.");
    add(out, "nmd_localized_miss_bytes_total", counters->missed_bytes,
        "Source bytes of the resources that they did not.");
    add_histogram(out, "nmd_container_launch_seconds", &counters->launch,
                  "From the start request to the first process.");
    add_histogram(out, "nmd_container_localization_seconds", &counters->localization,
                  "From the start request until every resource is ready.");
    add_histogram(out, "nmd_ended_container_blocked_seconds", &counters->blocked,
                  "How long the reads of each ended container waited for bytes.");
}

static void add_containers(GString *out, const NmNode *node)
{
    const char *blocked = "nmd_container_blocked_seconds_total";
    g_autoptr(GPtrArray) containers = nm_node_list_containers(node);
    unsigned live = 0;

    add_header(out, blocked, "How long reads of a live container's resources have waited for bytes.");
    for (unsigned i = 0; i < containers->len; i++) {
        const NmContainer *container = containers->pdata[i];
        if (container->state == NM_STATE_DONE)
            continue;
        live++;
        add_sample(
            out, blocked,
            (const char *[]){"container", container->id, "application", container->application->id, NULL},
            (double)container->blocked_us / 1e6);
    }
    add(out, "nmd_containers", live, "Containers that have not ended.");
}

static void add_dirs(GString *out, const NmNode *node)
{
    static const char *const names[][2] = {
        {"nmd_dir_healthy", "Whether the directory takes new work."},
        {"nmd_dir_size_bytes", "The size of the directory's disk."},
        {"nmd_dir_free_bytes", "The free space on the directory's disk."},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        add_header(out, names[i][0], names[i][1]);
        for (int is_log = 0; is_log <= 1; is_log++) {
            const NmDirs *dirs = is_log ? nm_node_get_log_dirs(node) : nm_node_get_local_dirs(node);
            for (const NmDir *dir = dirs->dirs; dir < dirs->dirs + dirs->count; dir++) {
                const double values[] = {dir->problem == NULL, dir->total_bytes, dir->free_bytes};
                add_sample(out, names[i][0],
                           (const char *[]){"kind", is_log ? "log" : "local", "path", dir->path, NULL},
                           values[i]);
            }
        }
    }
}

static json_t *add_node(NmSite *site, void *data)
{
    GString *out = data;
    g_autofree char *problem = nm_node_get_health_problem(site->node);
    NmLoad load = nm_node_get_load(site->node);
    NmShuffleMetrics shuffle;

    add(out, "nmd_healthy", problem == NULL, "Whether the node reports itself healthy.");
    add(out, "nmd_start_time_seconds", (double)nm_node_get_identity(site->node)->started_ms / 1000,
        "When nmd started.");
    add(out, "nmd_memory_bytes", (double)load.memory_mb * (1 << 20), "Memory offered to containers.");
    add(out, "nmd_allocated_memory_bytes", (double)load.allocated_memory_mb * (1 << 20),
        "Memory allocated to them.");
    add(out, "nmd_vcores", load.vcores, "Virtual cores offered to containers.");
    add(out, "nmd_allocated_vcores", load.allocated_vcores, "Virtual cores allocated to them.");
    add_dirs(out, site->node);
    add_containers(out, site->node);
    add_counters(out, site->counters);
    if (nm_shuffle_get_metrics(site->node, &shuffle)) {
        add(out, "nmd_shuffle_connections", shuffle.connections, "Open connections of reducers.");
        add(out, "nmd_shuffle_sent_bytes_total", shuffle.output_bytes, "Bytes of map outputs sent.");
        add(out, "nmd_shuffle_failures_total", shuffle.outputs_failed, "Map outputs that could not be sent.");
    }
    return json_true();
}

static void add_cache(GString *out, const Locfs__Status *status)
{
    add(out, "locfs_up", status != NULL, "Whether locfs answered.");
    if (status == NULL)
        return;
    add(out, "locfs_resources", status->resources, "Resources in the cache.");
    add(out, "locfs_stored_bytes", status->stored_bytes, "The cache's size on disk.");
    add(out, "locfs_target_bytes", status->target_bytes, "The size that eviction keeps it to.");
    add(out, "locfs_saved_bytes", status->saved_bytes, "Space saved by storing equal content once.");
    add(out, "locfs_hits_total", status->hits, "Requests for a resource that was cached.");
    add(out, "locfs_misses_total", status->misses, "Requests for one that was not.");
    add(out, "locfs_fetched_bytes_total", status->fetched_bytes, "Bytes fetched from sources.");
    add(out, "locfs_read_bytes_total", status->read_bytes,
        "Bytes given to the kernel, which serves repeated reads itself.");
    add(out, "locfs_evictions_total", status->evictions, "Resources evicted.");
    add_buckets(out, "locfs_blocked_read_seconds", status->blocked_reads, status->n_blocked_reads,
                (double)status->blocked_us / 1e6, "Reads that had to wait for bytes.");
}

void nm_prometheus_get(const NmVisit *visit)
{
    g_autoptr(GString) out = g_string_new(NULL);
    g_autoptr(Locfs__Status) status = nm_cache_get_status(visit->site->conf, NULL);

    add_cache(out, status);
    if (nm_site_ask(visit->site, add_node, out) != NULL)
        nm_http_reply(visit->http, 200, "text/plain; version=0.0.4; charset=utf-8", out->str);
    else
        nm_visit_reply_stopping(visit);
}
