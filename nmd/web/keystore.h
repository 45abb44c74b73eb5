/* The server's TLS key and certificates, from the Java keystore that ssl-server.xml names. */
#pragma once
#include "common/conf/conf.h"

/* Both in PEM. */
typedef struct {
    char *key, *certificates;
} NmTlsIdentity;

/* Takes the first key of a JKS or PKCS #12 file. */
NmTlsIdentity *nm_tls_identity_load(const Conf *conf, GError **error);
void nm_tls_identity_free(NmTlsIdentity *identity);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(NmTlsIdentity, nm_tls_identity_free)
