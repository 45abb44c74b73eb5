/* The node's RPC port, yarn.nodemanager.address, which also gives the node its id. Dispatcher thread only. */
#pragma once
#include "nmd/yarn/member.h"

typedef struct NmPort NmPort;

bool nm_port_check(const Conf *conf, GError **error);

/* Listens, and fills in the member's id and address. Clients wait in the backlog until nm_port_serve. */
NmPort *nm_port_open(NmMember *member, GError **error);
void nm_port_free(NmPort *port);

/* Idempotent. */
void nm_port_serve(NmPort *port);
