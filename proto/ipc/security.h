/* How this process authenticates to Hadoop's services. Thread-safe. */
#pragma once
#include "common/conf/conf.h"
#include "proto/ipc/sasl.h"

typedef struct Security Security;

/* Who makes a call. Borrowed for that call. */
typedef struct {
    const char *user;    /* claimed under simple authentication */
    bool is_node;        /* under Kerberos, use the node's login; anyone else needs a token */
    GBytes *credentials; /* Hadoop Credentials, or NULL */
} Caller;

/* Under Kerberos this copies yarn.nodemanager.keytab into memory, so call it before dropping privileges.
 * `conf` outlives the result.
 * Logging in, and again before the ticket ends, happens inside calls. Contacts nobody. */
Security *security_new(const Conf *conf, GError **error);
void security_free(Security *security);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Security, security_free)

bool security_uses_kerberos(const Security *security);
/* hadoop.rpc.protection, which applies with or without Kerberos. */
Protection security_get_rpc_protection(const Security *security);

/* Parses a list of authentication, integrity and privacy. *levels is unchanged if the key is unset. */
bool security_read_protection(const Conf *conf, const char *key, Protection *levels, GError **error);

/* Whether a server that announces itself as protocol/server is the one that the configuration expects at
 * `host`: by the glob in <key>.pattern or default_pattern if there is one, else by the principal in `key`. */
bool security_check_server(const Security *security, const char *key, const char *default_pattern,
                           const char *host, const char *protocol, const char *server, GError **error);

/* Whether a server may go without authentication. */
bool security_allows_simple(const Security *security);

/* A gss_cred_id_t of the node's login, which the caller releases. May wait for the KDC. */
void *security_get_credential(Security *security, GError **error);

/* An HTTP Authorization header that proves the node's login to `host`, once. May wait for the KDC. */
char *security_get_negotiate_header(Security *security, const char *host, GError **error);
