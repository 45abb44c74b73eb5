/* SASL as Hadoop uses it, over Cyrus, which is loaded by the first session. A session is used by one thread
 * at a time. Only GSSAPI sessions can block. */
#pragma once
#include "proto/ipc/writable.h"
#include "proto/rpc.pb-c.h"

/* A set of acceptable levels. The strongest that both sides accept is chosen. */
typedef enum {
    PROTECTION_AUTHENTICATION = 1,
    PROTECTION_INTEGRITY = 2,
    PROTECTION_PRIVACY = 4,
} Protection;

typedef struct SaslSession SaslSession;

/* Returns the password of the token with that identifier (both raw, not base64), or NULL with an error, which
 * becomes the error of sasl_session_step. */
typedef GBytes *(*SaslPasswordFunc)(void *data, Slice identifier, GError **error);

/* DIGEST-MD5 for tokens, with protocol "" and server "default". Step with no input for the first challenge.
 */
SaslSession *sasl_session_new_server(Protection accepted, SaslPasswordFunc get_password, void *data,
                                     GError **error);

/* DIGEST-MD5. `user` and `password` are sent as they are: base64 them first for a token. */
SaslSession *sasl_session_new_digest_client(const char *protocol, const char *server, const char *user,
                                            const char *password, Protection accepted, GError **error);

/* The same with a token's identifier and password. */
SaslSession *sasl_session_new_token_client(const char *protocol, const char *server, const Rpc__Token *token,
                                           Protection accepted, GError **error);

/* Adds GSSAPI to the mechanisms that will be loaded. Call it before the first session. */
void sasl_allow_kerberos(void);

/* GSSAPI to protocol/server. Takes `credential`, a gss_cred_id_t. */
SaslSession *sasl_session_new_kerberos_client(const char *protocol, const char *server, void *credential,
                                              Protection accepted, GError **error);

void sasl_session_free(SaslSession *session);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SaslSession, sasl_session_free)

/* Takes the peer's token and gives the next one, valid until the next call. A server that is complete after
 * this sends *output with SUCCESS. A wrong password is NODE_ERROR_DENIED. */
bool sasl_session_step(SaslSession *session, Slice input, Slice *output, GError **error);
bool sasl_session_is_complete(const SaslSession *session);

/* Once complete: the level agreed on. Above PROTECTION_AUTHENTICATION all further data is wrapped. */
Protection sasl_session_get_protection(const SaslSession *session);

/* Wraps as much from the front of *plain as fits one token, and advances it: call until it is empty.
 * Tokens have no length in front. Results are valid until the next call of the same function. */
bool sasl_session_wrap(SaslSession *session, Slice *plain, Slice *token, GError **error);
bool sasl_session_unwrap(SaslSession *session, Slice token, Slice *plain, GError **error);
