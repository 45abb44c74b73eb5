/* Takes the input for the identifier of an NMToken, and then of a container token. */
#include "nmd/yarn/convert.h"
#include "nmd/yarn/tokens.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static uint8_t zeros[20];
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(NmKeys) keys = nm_keys_new(NULL);
    Yarn__MasterKey key = YARN__MASTER_KEY__INIT;
    Yarn__NodeId node = YARN__NODE_ID__INIT;
    Rpc__Token token = RPC__TOKEN__INIT;

    key.key_id = node.port = 1;
    node.host = "node";
    key.bytes = token.password = (ProtobufCBinaryData){sizeof zeros, zeros};
    token.identifier = (ProtobufCBinaryData){size, (uint8_t *)data};
    nm_keys_roll(keys, NM_KEY_NM_TOKEN, &key);
    nm_keys_roll(keys, NM_KEY_CONTAINER_TOKEN, &key);

    g_autoptr(GBytes) password = nm_token_get_password(keys, &node, (Slice){data, size}, NULL);
    if (password != NULL && g_bytes_get_size(password) != sizeof zeros)
        g_error("a password has the wrong size");

    const Yarn__ContainerTokenIdentifier *grant = nm_token_unpack(&token, arena, NULL);
    if (grant == NULL)
        return 0;
    if (nm_token_verify(keys, &node, &token, grant, NULL))
        g_error("a token passed without its password");

    Yarn__NMTokenIdentifier caller = YARN__NMTOKEN_IDENTIFIER__INIT;
    caller.app_attempt_id = grant->container_id->app_attempt_id;
    nm_token_authorize(keys, &caller, grant, NM_TOKEN_START, 0, NULL);
    nm_convert_allocation(&token, grant, arena);
    return 0;
}
