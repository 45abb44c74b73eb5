/* Probes the log dirs and runs the health scripts. locfs watches the local dirs. */
#pragma once
#include "nmd/node.h"

extern const NmModule nm_health_module;

/* The report of a node that is still healthy: its bad dirs, or "". The caller frees it. */
char *nm_health_describe_bad_dirs(const NmNode *node);
