/* What the configuration says about the cluster that the node joins. */
#pragma once
#include "common/conf/conf.h"
#include "proto/control/arena.h"
#include "proto/yarn.pb-c.h"

/* The Hadoop version that the node claims, and whose behaviour it follows. */
#define NM_HADOOP_VERSION "3.4.2"

/* Whether a site file names a ResourceManager. If none does, the node stands alone. */
bool nm_settings_name_resource_manager(const Conf *conf);

/* The "host:port" of each ResourceManager's tracker. */
GStrv nm_settings_get_trackers(const Conf *conf, GError **error);

/* Adds the types in yarn.nodemanager.resource-type.*, other than memory and cores, to `resource`. */
bool nm_settings_add_resource_types(const Conf *conf, Yarn__Resource *resource, Arena *arena, GError **error);

/* Whether the ResourceManager's version, which may be NULL, is at least the configured minimum. */
bool nm_settings_check_version(const Conf *conf, const char *version, GError **error);
