/* Asks locfs about its cache, on a connection of its own. These functions block, for a few seconds at most.
 */
#pragma once
#include "common/conf/conf.h"
#include "proto/control/channel.h"
#include "proto/locfs.pb-c.h"

/* The caller frees the result as an unpacked message. */
Locfs__Status *nm_cache_get_status(const Conf *conf, GError **error);

/* Each resource is borrowed for its call. */
bool nm_cache_list(const Conf *conf, void (*on_resource)(const Locfs__Resource *resource, void *data),
                   void *data, GError **error);

PROTO_AUTOPTR(Locfs__Status)
