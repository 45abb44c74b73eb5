/* Kerberos principals as user names, by the rules of hadoop.security.auth_to_local. */
#pragma once
#include <glib.h>

bool nm_principal_check_rules(const char *rules, GError **error);

/* Fails with NODE_ERROR_DENIED if no rule gives a name. The caller frees the result. */
char *nm_principal_get_user(const char *rules, const char *default_realm, const char *principal,
                            GError **error);
