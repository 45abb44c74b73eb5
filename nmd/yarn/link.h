/* The node's link to the ResourceManager: registration, heartbeats, resync, failover and leaving.
 * One call is in flight at a time, beside the dispatcher. Dispatcher thread only. */
#pragma once
#include "nmd/yarn/exchange.h"

typedef struct NmLink NmLink;

bool nm_link_check(const Conf *conf, Security *security, GError **error);

/* Contacts nobody. on_registered is called after each registration. */
NmLink *nm_link_new(NmMember *member, NmExchange *exchange, void (*on_registered)(void *data), void *data,
                    GError **error);
/* For a module's stop: cancels the call in flight and waits for it. */
void nm_link_free(NmLink *link);

void nm_link_join(NmLink *link);
/* Sends the next heartbeat without waiting for its time. A burst of news shares one. */
void nm_link_hurry(NmLink *link);
/* Sends the last news and unregisters, holding the node meanwhile. */
void nm_link_leave(NmLink *link);
