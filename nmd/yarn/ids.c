#include "nmd/yarn/ids.h"
#include <inttypes.h>

enum {
    EPOCH_SHIFT = 40
};

char *nm_application_id_format(const Yarn__ApplicationId *id)
{
    return g_strdup_printf("application_%" PRId64 "_%04" PRId32, id->cluster_timestamp, id->id);
}

char *nm_attempt_id_format(const Yarn__ApplicationAttemptId *id)
{
    return g_strdup_printf("appattempt_%" PRId64 "_%04" PRId32 "_%06" PRId32,
                           id->application_id->cluster_timestamp, id->application_id->id, id->attempt_id);
}

char *nm_container_id_format(const Yarn__ContainerId *id)
{
    const Yarn__ApplicationAttemptId *attempt = id->app_attempt_id;
    uint64_t epoch = (uint64_t)id->id >> EPOCH_SHIFT;
    uint64_t number = (uint64_t)id->id - (epoch << EPOCH_SHIFT);
    char prefix[32] = "";

    if (epoch > 0)
        g_snprintf(prefix, sizeof prefix, "e%02" PRIu64 "_", epoch);
    return g_strdup_printf("container_%s%" PRId64 "_%04" PRId32 "_%02" PRId32 "_%06" PRIu64, prefix,
                           attempt->application_id->cluster_timestamp, attempt->application_id->id,
                           attempt->attempt_id, number);
}

bool nm_application_id_parse(const char *text, Yarn__ApplicationId *id)
{
    g_auto(GStrv) parts = g_strsplit(text, "_", 4);
    gint64 timestamp = 0;
    gint64 number = 0;

    if (g_strv_length(parts) != 3 || !g_str_equal(parts[0], "application") ||
        !g_ascii_string_to_signed(parts[1], 10, INT64_MIN, INT64_MAX, &timestamp, NULL) ||
        !g_ascii_string_to_signed(parts[2], 10, INT32_MIN, INT32_MAX, &number, NULL))
        return false;
    yarn__application_id__init(id);
    id->cluster_timestamp = timestamp;
    id->id = (int32_t)number;
    return true;
}

bool nm_application_id_equal(const Yarn__ApplicationId *a, const Yarn__ApplicationId *b)
{
    return a->id == b->id && a->cluster_timestamp == b->cluster_timestamp;
}
