/* Which containers' logs are aggregated: Hadoop's ContainerLogAggregationPolicy classes. */
#pragma once

typedef enum {
    NM_LOG_POLICY_ALL,
    NM_LOG_POLICY_NONE,
    NM_LOG_POLICY_AM_ONLY,
    NM_LOG_POLICY_FAILED,
    NM_LOG_POLICY_FAILED_OR_KILLED,
    NM_LOG_POLICY_AM_OR_FAILED,
    NM_LOG_POLICY_LIMIT_SIZE,
    NM_LOG_POLICY_SAMPLE,
} NmLogPolicyKind;

typedef struct {
    NmLogPolicyKind kind;
    float sample_rate;
    int sample_minimum;
} NmLogPolicy;

/* False, changing nothing, if the class is not one of Hadoop's. */
bool nm_log_policy_set_class(NmLogPolicy *policy, const char *java_class);
/* Such as "SR:0.5,MIN:50". What is absent or invalid gets its default. */
void nm_log_policy_set_parameters(NmLogPolicy *policy, const char *parameters);

/* A container that still runs counts as having exited with 0. */
bool nm_log_policy_selects(const NmLogPolicy *policy, const char *container, bool is_master, int exit_status);
