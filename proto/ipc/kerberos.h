/* A Kerberos login from a keytab, kept wholly in memory and renewed on use. Thread-safe. */
#pragma once
#include <glib.h>

typedef struct Kerberos Kerberos;

/* Copies the keytab's keys. _HOST in `principal` stands for this machine. Contacts nobody. */
Kerberos *kerberos_new(const char *principal, const char *keytab_path, GError **error);
void kerberos_free(Kerberos *kerberos);

/* A gss_cred_id_t, which the caller releases. Logs in if most of the ticket's life has passed. */
void *kerberos_get_credential(Kerberos *kerberos, GError **error);

/* Borrowed. Empty if krb5.conf names none. */
const char *kerberos_get_default_realm(const Kerberos *kerberos);

/* `principal` with `host` in place of _HOST. */
char *kerberos_fill_host(const char *principal, const char *host);

/* The first GSSAPI token for HTTP/host, in base64. */
char *kerberos_get_http_token(Kerberos *kerberos, const char *host, GError **error);
