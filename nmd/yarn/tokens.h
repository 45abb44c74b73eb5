/* The checks on NMTokens and container tokens. Errors are NM_EXCEPTIONs with stock's texts. */
#pragma once
#include "nmd/yarn/exception.h"
#include "nmd/yarn/keys.h"
#include "proto/control/arena.h"

/* The password that an NMToken with this identifier must have, if it is for this node and its key is known.
 */
GBytes *nm_token_get_password(const NmKeys *keys, const Yarn__NodeId *node, Slice identifier, GError **error);

/* What a container token says, whoever signed it. */
Yarn__ContainerTokenIdentifier *nm_token_unpack(const Rpc__Token *token, Arena *arena, GError **error);

/* Whether the ResourceManager signed the token, from which `grant` was unpacked, for this node. */
bool nm_token_verify(const NmKeys *keys, const Yarn__NodeId *node, const Rpc__Token *token,
                     const Yarn__ContainerTokenIdentifier *grant, GError **error);

typedef enum {
    NM_TOKEN_START,
    NM_TOKEN_START_AGAIN, /* the container has been started before */
    NM_TOKEN_UPDATE,
} NmTokenUse;

/* Whether the holder of the NMToken `caller` may use a verified grant now. */
bool nm_token_authorize(const NmKeys *keys, const Yarn__NMTokenIdentifier *caller,
                        const Yarn__ContainerTokenIdentifier *grant, NmTokenUse use, int64_t now_ms,
                        GError **error);
