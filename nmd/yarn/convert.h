/* From YARN's requests to the node's. Results live in the arena and borrow from the arguments. */
#pragma once
#include "common/conf/conf.h"
#include "proto/control/arena.h"
#include "proto/nmd_store.pb-c.h"
#include "proto/yarn_service.pb-c.h"

/* A percent-encoded URI. One without a scheme is a path in fs.defaultFS. The caller frees it. */
char *nm_convert_url(const Conf *conf, const Yarn__URL *url);

Nmd__Link **nm_convert_links(const Conf *conf, Yarn__StringLocalResourceMap *const *resources, size_t count,
                             Arena *arena, GError **error);
Nmd__Context *nm_convert_context(const Conf *conf, const Yarn__ContainerLaunchContext *context, Arena *arena,
                                 GError **error);

/* `grant` is what `token` says. The allocation keeps the token's identifier, but not its password. */
Nmd__Allocation *nm_convert_allocation(const Rpc__Token *token, const Yarn__ContainerTokenIdentifier *grant,
                                       Arena *arena);
Nmd__Start *nm_convert_start(const Conf *conf, const Yarn__StartContainerRequest *request,
                             const Yarn__ContainerTokenIdentifier *grant, Arena *arena, GError **error);
