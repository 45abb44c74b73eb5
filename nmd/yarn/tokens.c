#include "nmd/yarn/tokens.h"
#include "nmd/yarn/ids.h"
#include <inttypes.h>
#include <openssl/crypto.h>
#include <string.h>

enum {
    PASSWORD_BYTES = 20
};

/* GLib's HMAC, unlike OpenSSL's, loads no provider on its first use. */
static void sign(const Yarn__MasterKey *key, Slice identifier, uint8_t password[PASSWORD_BYTES])
{
    g_autoptr(GHmac) hmac = g_hmac_new(G_CHECKSUM_SHA1, key->bytes.data, key->bytes.len);
    gsize size = PASSWORD_BYTES;

    g_hmac_update(hmac, identifier.data, (gssize)identifier.size);
    g_hmac_get_digest(hmac, password, &size);
}

static bool sign_nm_token(const NmKeys *keys, const Yarn__NodeId *node, Slice identifier,
                          uint8_t password[PASSWORD_BYTES], GError **error)
{
    g_autoptr(Arena) arena = arena_new();
    const Yarn__NMTokenIdentifier *token =
        arena_unpack(arena, &yarn__nmtoken_identifier__descriptor, identifier);
    if (token == NULL)
        return nm_exception_set(error, NM_EXCEPTION_INVALID_TOKEN, "Can't de-serialize tokenIdentifier");

    g_autofree char *attempt = nm_attempt_id_format(token->app_attempt_id);
    if (token->node_id->port != node->port || strcmp(token->node_id->host, node->host) != 0)
        return nm_exception_set(error, NM_EXCEPTION_INVALID_TOKEN,
                                "Given NMToken for application : %s is not valid for current node manager."
                                "expected : %s:%d found : %.255s:%d",
                                attempt, node->host, node->port, token->node_id->host, token->node_id->port);

    const Yarn__MasterKey *key = nm_keys_find_for_attempt(keys, token);
    if (key == NULL)
        return nm_exception_set(error, NM_EXCEPTION_INVALID_TOKEN,
                                "Given NMToken for application : %s seems to have been generated illegally.",
                                attempt);
    sign(key, identifier, password);
    return true;
}

GBytes *nm_token_get_password(const NmKeys *keys, const Yarn__NodeId *node, Slice identifier, GError **error)
{
    uint8_t password[PASSWORD_BYTES];

    return sign_nm_token(keys, node, identifier, password, error) ? g_bytes_new(password, sizeof password)
                                                                  : NULL;
}

Yarn__ContainerTokenIdentifier *nm_token_unpack(const Rpc__Token *token, Arena *arena, GError **error)
{
    Yarn__ContainerTokenIdentifier *grant = NULL;

    if (token != NULL)
        grant = arena_unpack(arena, &yarn__container_token_identifier__descriptor,
                             slice_of_field(token->identifier));
    if (grant == NULL)
        g_set_error(error, NM_EXCEPTION, NM_EXCEPTION_YARN, "Invalid ContainerToken");
    return grant;
}

bool nm_token_verify(const NmKeys *keys, const Yarn__NodeId *node, const Rpc__Token *token,
                     const Yarn__ContainerTokenIdentifier *grant, GError **error)
{
    g_autofree char *id = nm_container_id_format(grant->container_id);
    g_autofree char *address = g_strdup_printf("%s:%d", node->host, node->port);
    const Yarn__MasterKey *key = nm_keys_find(keys, NM_KEY_CONTAINER_TOKEN, grant->master_key_id);
    uint8_t password[PASSWORD_BYTES];

    if (strcmp(grant->nm_host_addr, address) != 0)
        return nm_exception_set(error, NM_EXCEPTION_INVALID_TOKEN,
                                "Given Container %s identifier is not valid for current Node manager. "
                                "Expected : %s Found : %.300s",
                                id, address, grant->nm_host_addr);
    if (key == NULL)
        return nm_exception_set(error, NM_EXCEPTION_INVALID_TOKEN,
                                "Given Container %s seems to have an illegally generated token.", id);
    sign(key, slice_of_field(token->identifier), password);
    if (token->password.len != sizeof password ||
        CRYPTO_memcmp(token->password.data, password, sizeof password) != 0)
        return nm_exception_set(error, NM_EXCEPTION_INVALID_TOKEN,
                                "Invalid container token used for starting container on : %s", address);
    return true;
}

static bool check_application(const Yarn__ApplicationAttemptId *caller,
                              const Yarn__ApplicationAttemptId *owner, NmTokenUse use, GError **error)
{
    if (nm_application_id_equal(caller->application_id, owner->application_id))
        return true;

    g_autofree char *caller_name = nm_attempt_id_format(caller);
    g_autofree char *owner_name = nm_attempt_id_format(owner);
    return nm_exception_set(error, NM_EXCEPTION_YARN,
                            "\nNMToken for application attempt : %s was used for %s container with container "
                            "token issued for application attempt : %s",
                            caller_name, use == NM_TOKEN_UPDATE ? "increasing resource of" : "starting",
                            owner_name);
}

static bool check_freshness(const Yarn__ContainerTokenIdentifier *grant, const char *id, NmTokenUse use,
                            int64_t now_ms, GError **error)
{
    if (use == NM_TOKEN_START_AGAIN)
        return nm_exception_set(error, NM_EXCEPTION_YARN,
                                "\n Attempt to relaunch the same container with id %s.", id);
    if (grant->expiry_time_stamp < now_ms)
        return nm_exception_set(
            error, NM_EXCEPTION_YARN,
            "\nThis token is expired. current time is %" PRId64 " found %" PRId64
            "\nNote: System times on machines may be out of sync. Check system time and time zones.",
            now_ms, grant->expiry_time_stamp);
    return true;
}

bool nm_token_authorize(const NmKeys *keys, const Yarn__NMTokenIdentifier *caller,
                        const Yarn__ContainerTokenIdentifier *grant, NmTokenUse use, int64_t now_ms,
                        GError **error)
{
    g_autofree char *id = nm_container_id_format(grant->container_id);

    if (!check_application(caller->app_attempt_id, grant->container_id->app_attempt_id, use, error) ||
        !check_freshness(grant, id, use, now_ms, error)) {
        g_prefix_error(error, "Unauthorized request to %s.",
                       use == NM_TOKEN_UPDATE ? "increase container resource" : "start container");
        return false;
    }
    if (grant->rm_identifier != nm_keys_get_rm_identifier(keys))
        return nm_exception_set(error, NM_EXCEPTION_INVALID_CONTAINER,
                                "\nContainer %s rejected as it is allocated by a previous RM", id);
    if (nm_keys_find_for_attempt(keys, caller) == NULL)
        return nm_exception_set(error, NM_EXCEPTION_INVALID_TOKEN,
                                "Older NMToken should not be used while starting the container.");
    return true;
}
