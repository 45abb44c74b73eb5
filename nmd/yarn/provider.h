/* Where a node that labels itself gets its partition or its attributes: the configuration, read again at
 * intervals, or a script. Dispatcher thread only. */
#pragma once
#include "nmd/node.h"
#include "proto/control/arena.h"

typedef enum {
    NM_PROVIDE_LABELS,
    NM_PROVIDE_ATTRIBUTES,
} NmProviderKind;

typedef struct NmProvider NmProvider;

bool nm_provider_check(const Conf *conf, NmProviderKind kind, GError **error);

NmProvider *nm_provider_new(NmNode *node, NmProviderKind kind, GError **error);
void nm_provider_free(NmProvider *provider);

/* A Yarn__NodeLabels or Yarn__NodeAttributes to send. NULL if none is configured or, unless `always`, if the
 * value has not changed and was sent lately. */
void *nm_provider_take(NmProvider *provider, bool always, Arena *arena);
