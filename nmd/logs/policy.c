#include "nmd/logs/policy.h"
#include "nmd/container.h"
#include <math.h>
#include <string.h>

#define PACKAGE "org.apache.hadoop.yarn.server.nodemanager.containermanager.logaggregation."

enum {
    KILLED_FOR_EXCESS_LOGS = -109,
    DEFAULT_SAMPLE_MINIMUM = 20,
    EPOCH_SHIFT = 40,
};

bool nm_log_policy_set_class(NmLogPolicy *policy, const char *java_class)
{
    static const char *const classes[] = {
        [NM_LOG_POLICY_ALL] = PACKAGE "AllContainerLogAggregationPolicy",
        [NM_LOG_POLICY_NONE] = PACKAGE "NoneContainerLogAggregationPolicy",
        [NM_LOG_POLICY_AM_ONLY] = PACKAGE "AMOnlyLogAggregationPolicy",
        [NM_LOG_POLICY_FAILED] = PACKAGE "FailedContainerLogAggregationPolicy",
        [NM_LOG_POLICY_FAILED_OR_KILLED] = PACKAGE "FailedOrKilledContainerLogAggregationPolicy",
        [NM_LOG_POLICY_AM_OR_FAILED] = PACKAGE "AMOrFailedContainerLogAggregationPolicy",
        [NM_LOG_POLICY_LIMIT_SIZE] = PACKAGE "LimitSizeContainerLogAggregationPolicy",
        [NM_LOG_POLICY_SAMPLE] = PACKAGE "SampleContainerLogAggregationPolicy",
    };

    for (unsigned kind = 0; kind < G_N_ELEMENTS(classes); kind++) {
        if (g_str_equal(classes[kind], java_class)) {
            policy->kind = kind;
            return true;
        }
    }
    return false;
}

void nm_log_policy_set_parameters(NmLogPolicy *policy, const char *parameters)
{
    g_auto(GStrv) items = g_strsplit(parameters, ",", -1);

    policy->sample_rate = 0.2F;
    policy->sample_minimum = DEFAULT_SAMPLE_MINIMUM;
    for (char **item = items; *item != NULL; item++) {
        gint64 minimum = 0;

        if (g_str_has_prefix(*item, "SR:")) {
            const char *text = *item + strlen("SR:");
            char *end = NULL;
            double rate = g_ascii_strtod(text, &end);

            if (end != text && *end == '\0' && rate >= 0 && rate <= 1)
                policy->sample_rate = (float)rate;
        } else if (g_str_has_prefix(*item, "MIN:") &&
                   g_ascii_string_to_signed(*item + strlen("MIN:"), 10, 0, G_MAXINT, &minimum, NULL)) {
            policy->sample_minimum = (int)minimum;
        }
    }
}

static uint32_t hash_long(uint64_t value)
{
    return (uint32_t)(value ^ (value >> 32));
}

/* The sample is drawn by Java's ContainerId.hashCode, so that every node picks what stock would. */
static bool is_in_sample(const NmLogPolicy *policy, const char *container)
{
    enum {
        CLUSTER = 1,
        APPLICATION,
        ATTEMPT,
        NUMBER,
        N_PARTS
    };
    g_auto(GStrv) parts = g_strsplit(container, "_", -1);
    unsigned has_epoch = g_str_has_prefix(container, "container_e");
    uint64_t value[N_PARTS] = {};

    if (g_strv_length(parts) != N_PARTS + has_epoch)
        return true;
    for (unsigned i = CLUSTER; i < N_PARTS; i++)
        value[i] = g_ascii_strtoull(parts[i + has_epoch], NULL, 10);
    if (value[NUMBER] < (uint64_t)policy->sample_minimum + 2)
        return true;

    uint64_t epoch = has_epoch ? g_ascii_strtoull(parts[1] + 1, NULL, 10) : 0;
    uint32_t hash = 371237U * (371237U * 6521U + hash_long(value[CLUSTER])) + (uint32_t)value[APPLICATION];
    hash = 347671U * (347671U * 5501U + hash) + (uint32_t)value[ATTEMPT];
    hash += 31U * hash_long(epoch << EPOCH_SHIFT | value[NUMBER]);
    return policy->sample_rate > 0 && fmodf((float)(int32_t)hash, 1 / policy->sample_rate) == 0;
}

bool nm_log_policy_selects(const NmLogPolicy *policy, const char *container, bool is_master, int exit_status)
{
    bool failed = exit_status != 0 && exit_status != NM_EXIT_SIGKILL && exit_status != NM_EXIT_SIGTERM;

    switch (policy->kind) {
    case NM_LOG_POLICY_ALL:
        break;
    case NM_LOG_POLICY_NONE:
        return false;
    case NM_LOG_POLICY_AM_ONLY:
        return is_master;
    case NM_LOG_POLICY_FAILED:
        return failed;
    case NM_LOG_POLICY_FAILED_OR_KILLED:
        return exit_status != 0;
    case NM_LOG_POLICY_AM_OR_FAILED:
        return is_master || failed;
    case NM_LOG_POLICY_LIMIT_SIZE:
        return exit_status != KILLED_FOR_EXCESS_LOGS;
    case NM_LOG_POLICY_SAMPLE:
        return is_master || exit_status != 0 || is_in_sample(policy, container);
    }
    return true;
}
