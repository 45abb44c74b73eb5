/* What the node tells the ResourceManager, and what it does with the answers. The link decides when.
 * Dispatcher thread only. */
#pragma once
#include "nmd/yarn/member.h"

typedef struct NmExchange NmExchange;

NmExchange *nm_exchange_new(NmMember *member, GError **error);
void nm_exchange_free(NmExchange *exchange);

/* Requests may be read from any thread. News appears in one heartbeat only, so that very request must be
 * sent until it is answered. The ResourceManager knows a repeated one by its id. */
Yarn__RegisterNodeManagerRequest *nm_exchange_make_registration(NmExchange *exchange, Arena *arena);
Yarn__NodeHeartbeatRequest *nm_exchange_make_heartbeat(NmExchange *exchange, Arena *arena);

/* For answers whose action is NORMAL. */
void nm_exchange_apply_registration(NmExchange *exchange, const Yarn__RegisterNodeManagerResponse *response);
void nm_exchange_apply_heartbeat(NmExchange *exchange, const Yarn__NodeHeartbeatResponse *response);

/* For NM_CONTAINER_FORGOTTEN: keeps its result if the ResourceManager has yet to hear it. */
void nm_exchange_see_off(NmExchange *exchange, const NmContainer *container);
