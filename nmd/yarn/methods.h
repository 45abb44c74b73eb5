/* ContainerManagementProtocol: what ApplicationMasters, and the ResourceManager for them, ask of the node. */
#pragma once
#include "nmd/yarn/acl.h"
#include "nmd/yarn/member.h"
#include "proto/ipc_server/call.h"

typedef struct {
    NmMember *member;
    const NmServiceAcl *acl;
} NmMethods;

/* All but the protection and the size limit. `methods` outlives the protocol. */
RpcProtocol nm_methods_describe(NmMethods *methods);
