/* The node as a member of a cluster: what its server and its link to the ResourceManager share.
 * Dispatcher thread only. */
#pragma once
#include "nmd/node.h"
#include "nmd/yarn/departed.h"
#include "nmd/yarn/keys.h"
#include "proto/control/arena.h"

typedef struct {
    NmNode *node;
    Yarn__NodeId id;
    char *ip_address;
    NmKeys *keys;
    NmDeparted *departed;
    int64_t track_stopped_ms;
    GHashTable *increased;          /* the ids of containers that grew since the last heartbeat */
    GHashTable *system_credentials; /* application id -> GBytes, also for those that have yet to come here */
} NmMember;

/* What the container's latest token says; NULL for a container of `nmctl run`. */
Yarn__ContainerTokenIdentifier *nm_member_get_grant(const NmContainer *container, Arena *arena);

/* Fails with NODE_ERROR_CANCELLED for a container that has lately departed, else NODE_ERROR_NOT_FOUND. */
NmContainer *nm_member_find_container(const NmMember *member, const Yarn__ContainerId *id, GError **error);

/* Gives a container the size and execution type of a newer token, from which `grant` was unpacked. */
bool nm_member_update_container(NmMember *member, const Rpc__Token *token,
                                const Yarn__ContainerTokenIdentifier *grant, GError **error);

/* Does nothing if the container is unknown. */
void nm_member_signal_container(NmMember *member, const Yarn__SignalContainerRequest *request);

/* Lends an application's first start the credentials that the ResourceManager has sent ahead of it. */
void nm_member_add_credentials(const NmMember *member, Nmd__Start *start);

/* For NM_CONTAINER_FORGOTTEN. */
void nm_member_see_off(NmMember *member, const NmContainer *container);
