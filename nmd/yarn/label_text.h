/* A node's partition and attributes, from the output of a provider's script. */
#pragma once
#include "proto/control/arena.h"
#include "proto/yarn_service.pb-c.h"

#define NM_PARTITION_MARK "NODE_PARTITION:"
#define NM_ATTRIBUTE_MARK "NODE_ATTRIBUTE:"

/* The last line of the form NODE_PARTITION:name counts. */
Yarn__NodeLabels *nm_labels_parse(const char *text, Arena *arena, GError **error);

/* Each line of the form NODE_ATTRIBUTE:name,STRING,value counts. */
Yarn__NodeAttributes *nm_attributes_parse(const char *text, Arena *arena, GError **error);
