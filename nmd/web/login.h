/* Who makes a web request, by Hadoop's "simple" or "kerberos" (SPNEGO) method. Thread-safe. */
#pragma once
#include "nmd/web/http.h"

typedef struct NmLogin NmLogin;

/* Borrows conf. `host` replaces _HOST in the principal, whose key must be in the keytab. */
NmLogin *nm_login_new(const Conf *conf, const char *host, bool is_https, GError **error);
void nm_login_free(NmLogin *login);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(NmLogin, nm_login_free)

/* The caller's user name, to be freed; or NULL, once it has replied with a challenge or a refusal. */
char *nm_login_identify(NmLogin *login, NmHttpRequest *request);
