#include "nmd/web/counters.h"

NmCounters *nm_counters_new(void)
{
    NmCounters *counters = g_new0(NmCounters, 1);

    counters->unlaunched = g_hash_table_new(NULL, NULL);
    return counters;
}

void nm_counters_free(NmCounters *counters)
{
    g_hash_table_unref(counters->unlaunched);
    g_free(counters);
}

static void record(NmHistogram *histogram, int64_t duration_ms)
{
    unsigned bucket = duration_ms > 0 ? g_bit_storage((gulong)duration_ms) : 0;

    histogram->counts[MIN(bucket, NM_HISTOGRAM_BUCKETS - 1U)]++;
    histogram->count++;
    histogram->sum_ms += (uint64_t)MAX(duration_ms, 0);
}

static void count_fetches(NmCounters *counters, const NmContainer *container)
{
    for (unsigned i = 0; i < container->fetches->len; i++) {
        const NmFetch *fetch = container->fetches->pdata[i];
        *(fetch->cached ? &counters->hit_files : &counters->missed_files) += 1;
        *(fetch->cached ? &counters->hit_bytes : &counters->missed_bytes) += fetch->source_bytes;
    }
}

void nm_counters_observe(NmCounters *counters, const NmContainer *container, NmContainerEvent event)
{
    const NmTimeline *times = &container->timeline;

    if (event == NM_CONTAINER_ADDED) {
        counters->started++;
    } else if (event == NM_CONTAINER_LOCALIZED) {
        count_fetches(counters, container);
        record(&counters->localization, times->localized_ms - times->requested_ms);
        g_hash_table_add(counters->unlaunched, (void *)container);
    } else if (event == NM_CONTAINER_LAUNCHED && g_hash_table_remove(counters->unlaunched, container)) {
        record(&counters->spawn, times->launched_ms - times->localized_ms);
        record(&counters->launch, times->launched_ms - times->requested_ms);
    } else if (event == NM_CONTAINER_DONE) {
        g_hash_table_remove(counters->unlaunched, container);
        record(&counters->blocked, (int64_t)(container->blocked_us / 1000));
        *(container->killed             ? &counters->killed
          : container->exit_status != 0 ? &counters->failed
                                        : &counters->completed) += 1;
    }
}
