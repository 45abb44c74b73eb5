/* The settings of stock's NodeManager that this node refuses or ignores. */
#pragma once
#include "common/conf/conf.h"

typedef enum {
    SUPPORT_IGNORED, /* jobs give the same results without it */
    SUPPORT_REFUSED, /* running without it would drop isolation or security, or misreport the node */
} SupportVerdict;

typedef struct {
    const char *key;
    SupportVerdict verdict;
    const char *reason, *remedy;
} SupportFinding;

/* The SupportFindings, which are static, for the settings that conf switches on. */
GPtrArray *support_review(const Conf *conf);

/* For a daemon's start: fails on the first refused key, as conf_reject does, and logs each ignored one. */
bool support_check(const Conf *conf, GError **error);

/* Whether this entry of yarn.nodemanager.aux-services asks for ShuffleHandler, whose work nmd does itself. */
bool support_service_is_built_in(const Conf *conf, const char *service);
