/* Samples what containers and the machine use, and applies the limits on memory that need polling. */
#include "nmd/core.h"
#include "nmd/launch/process_table.h"
#include <unistd.h>

enum {
    MAX_DUMPED_PROCESSES = 50,
    CPU_FIELDS = 7, /* of /proc/stat's first line, in which the fourth and fifth are idle time */
};

typedef struct {
    NmContainer *container;
    pid_t parent_pid;
    NmUsage usage;
    NmUsage aged; /* of processes that the last poll saw too */
    uint64_t cpu_ticks;
    GString *dump;
} Sample;

struct NmMonitor {
    NmNode *node;
    guint source;
    bool is_sampling;
    GArray *samples;
    uint64_t now_ticks, last_ticks, busy_ticks;
    NmUsage machine;
};

/* As Hadoop writes sizes: "256 MB", "537.6 MB". */
static char *format_bytes(uint64_t bytes)
{
    static const char *const prefixes[] = {"", "K", "M", "G", "T", "P"};
    size_t power = 0;
    char number[G_ASCII_DTOSTR_BUF_SIZE];

    while (power + 1 < G_N_ELEMENTS(prefixes) && bytes >> (10 * (power + 1)) > 0)
        power++;
    uint64_t unit = (uint64_t)1 << (10 * power);

    g_ascii_formatd(number, sizeof number, bytes % unit == 0 ? "%.0f" : "%.1f", (double)bytes / (double)unit);
    return g_strdup_printf("%s %sB", number, prefixes[power]);
}

static NmUsage get_limits(const NmContainer *container)
{
    uint64_t bytes = (uint64_t)container->start->allocation->memory_mb << 20;
    double virtual_bytes = (double)bytes * nm_container_get_node(container)->settings.virtual_ratio;

    return (NmUsage){bytes, (uint64_t)MIN(virtual_bytes, (double)G_MAXINT64)};
}

char *nm_monitor_describe_excess(const NmContainer *container, const NmUsage *usage, bool is_virtual)
{
    NmUsage limits = get_limits(container);
    uint64_t used = is_virtual ? usage->virtual_bytes : usage->physical_bytes;
    uint64_t limit = is_virtual ? limits.virtual_bytes : limits.physical_bytes;
    g_autofree char *physical = format_bytes(usage->physical_bytes);
    g_autofree char *physical_limit = format_bytes(limits.physical_bytes);
    g_autofree char *virtual = format_bytes(usage->virtual_bytes);
    g_autofree char *virtual_limit = format_bytes(limits.virtual_bytes);

    return g_strdup_printf("Container [pid=%d,containerID=%s] is running %" G_GUINT64_FORMAT
                           "B beyond the '%s' memory limit. Current usage: %s of %s physical memory used; "
                           "%s of %s virtual memory used. Killing container.",
                           container->pid, container->id, used - MIN(used, limit),
                           is_virtual ? "VIRTUAL" : "PHYSICAL", physical, physical_limit, virtual,
                           virtual_limit);
}

static void sample_tree(const NmMonitor *monitor, const GArray *table, Sample *sample)
{
    g_autoptr(GPtrArray) tree = nm_process_table_find_descendants(table, sample->parent_pid);
    NmProcessInfo parent;

    if (nm_process_info_read(sample->parent_pid, &parent))
        sample->cpu_ticks = parent.reaped_ticks;
    for (unsigned i = 0; i < tree->len; i++) {
        const NmProcessInfo *process = tree->pdata[i];
        uint64_t resident = monitor->node->settings.counts_anonymous_only
                                ? nm_process_read_anonymous_bytes(process->pid)
                                : process->resident_bytes;

        sample->cpu_ticks += process->own_ticks + process->reaped_ticks;
        sample->usage.physical_bytes += resident;
        sample->usage.virtual_bytes += process->virtual_bytes;
        if (process->start_ticks < monitor->last_ticks) {
            sample->aged.physical_bytes += resident;
            sample->aged.virtual_bytes += process->virtual_bytes;
        }
        if (i < MAX_DUMPED_PROCESSES)
            g_string_append_printf(
                sample->dump, "\t|- %d %d (%s) %" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT "\n", process->pid,
                process->parent, process->name, process->virtual_bytes, resident);
    }
}

static double to_cores(const NmMonitor *monitor, uint64_t ticks, uint64_t earlier_ticks)
{
    return (double)(ticks - MIN(ticks, earlier_ticks)) /
           (double)MAX(monitor->now_ticks - monitor->last_ticks, 1);
}

static uint64_t read_meminfo_bytes(const char *text, const char *label)
{
    const char *at = strstr(text, label);

    return at == NULL ? 0 : g_ascii_strtoull(at + strlen(label), NULL, 10) << 10;
}

static void sample_machine(NmMonitor *monitor)
{
    g_autofree char *memory = NULL;
    g_autofree char *stat = NULL;
    uint64_t busy_ticks = 0;

    if (!g_file_get_contents("/proc/meminfo", &memory, NULL, NULL) ||
        !g_file_get_contents("/proc/stat", &stat, NULL, NULL) || !g_str_has_prefix(stat, "cpu"))
        return;
    char *at = stat + strlen("cpu");

    for (int field = 1; field <= CPU_FIELDS; field++) {
        uint64_t ticks = g_ascii_strtoull(at, &at, 10);

        busy_ticks += field == 4 || field == 5 ? 0 : ticks;
    }
    monitor->machine.physical_bytes =
        read_meminfo_bytes(memory, "MemTotal:") - read_meminfo_bytes(memory, "MemAvailable:");
    monitor->machine.virtual_bytes = monitor->machine.physical_bytes +
                                     read_meminfo_bytes(memory, "SwapTotal:") -
                                     read_meminfo_bytes(memory, "SwapFree:");
    monitor->machine.cores =
        monitor->busy_ticks == 0 ? 0 : to_cores(monitor, busy_ticks, monitor->busy_ticks);
    monitor->busy_ticks = busy_ticks;
}

static void take_samples(void *data)
{
    NmMonitor *monitor = data;
    g_autoptr(GArray) table = monitor->samples->len > 0 ? nm_process_table_read() : NULL;

    monitor->last_ticks = monitor->now_ticks;
    monitor->now_ticks = nm_ticks_now();
    for (unsigned i = 0; i < monitor->samples->len; i++)
        sample_tree(monitor, table, &g_array_index(monitor->samples, Sample, i));
    sample_machine(monitor);
}

/* A process that has just forked counts twice for a moment, so young ones get twice the limit. */
static bool is_over(uint64_t all, uint64_t aged, uint64_t limit)
{
    return limit > 0 && (all / 2 > limit || aged > limit);
}

static void enforce_limits(NmContainer *container, const Sample *sample)
{
    const NmSettings *settings = &nm_container_get_node(container)->settings;
    NmUsage limits = get_limits(container);
    bool is_virtual = settings->checks_virtual &&
                      is_over(sample->usage.virtual_bytes, sample->aged.virtual_bytes, limits.virtual_bytes);

    if (!is_virtual &&
        !(settings->checks_physical &&
          is_over(sample->usage.physical_bytes, sample->aged.physical_bytes, limits.physical_bytes)))
        return;
    g_autofree char *excess = nm_monitor_describe_excess(container, &sample->usage, is_virtual);
    g_autofree char *text =
        g_strdup_printf("%s\nDump of the process-tree for %s :\n"
                        "\t|- PID PPID CMD_NAME VMEM_USAGE(BYTES) RSSMEM_USAGE(BYTES)\n%s",
                        excess, container->id, sample->dump->str);

    g_message("%s: %s", container->id, excess);
    nm_container_stop(container, is_virtual ? NM_EXIT_OVER_VIRTUAL_MEMORY : NM_EXIT_OVER_PHYSICAL_MEMORY,
                      text);
}

static void apply_samples(void *data)
{
    NmMonitor *monitor = data;

    for (unsigned i = 0; i < monitor->samples->len; i++) {
        const Sample *sample = &g_array_index(monitor->samples, Sample, i);
        NmContainer *container = sample->container;

        if (container->priv->parent_pid != sample->parent_pid)
            continue;
        bool has_baseline = container->priv->cpu_ticks > 0 || !container->priv->is_adopted;

        container->usage = sample->usage;
        container->usage.cores =
            has_baseline ? to_cores(monitor, sample->cpu_ticks, container->priv->cpu_ticks) : 0;
        container->priv->cpu_ticks = sample->cpu_ticks;
        if (container->state != NM_STATE_KILLING)
            enforce_limits(container, sample);
    }
    g_array_set_size(monitor->samples, 0);
    monitor->node->machine_usage = monitor->machine;
    monitor->is_sampling = false;
}

static gboolean poll_containers(void *data)
{
    NmMonitor *monitor = data;

    if (monitor->is_sampling)
        return G_SOURCE_CONTINUE;
    for (const GList *link = monitor->node->scheduler.allocated.head; link != NULL; link = link->next) {
        NmContainer *container = link->data;

        if (container->priv->parent_pid == 0)
            continue;
        Sample sample = {nm_container_ref(container), container->priv->parent_pid,
                         .dump = g_string_new(NULL)};

        g_array_append_val(monitor->samples, sample);
    }
    monitor->is_sampling = true;
    pool_submit(monitor->node->pool, "monitor", 1, 0, take_samples, apply_samples, monitor);
    return G_SOURCE_CONTINUE;
}

static void sample_clear(void *data)
{
    Sample *sample = data;

    nm_container_unref(sample->container);
    g_string_free(sample->dump, true);
}

NmMonitor *nm_monitor_new(NmNode *node)
{
    NmMonitor *monitor = g_new0(NmMonitor, 1);

    monitor->node = node;
    monitor->now_ticks = nm_ticks_now();
    monitor->samples = g_array_new(false, false, sizeof(Sample));
    g_array_set_clear_func(monitor->samples, sample_clear);
    if (node->settings.monitor_interval_ms > 0)
        monitor->source = g_timeout_add((guint)node->settings.monitor_interval_ms, poll_containers, monitor);
    return monitor;
}

void nm_monitor_free(NmMonitor *monitor)
{
    g_clear_handle_id(&monitor->source, g_source_remove);
    g_array_unref(monitor->samples);
    g_free(monitor);
}
