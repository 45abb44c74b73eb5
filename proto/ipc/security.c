#include "proto/ipc/security.h"
#include "common/error.h"
#include "proto/ipc/address.h"
#include "proto/ipc/kerberos.h"
#include <fnmatch.h>
#include <string.h>

#define AUTHENTICATION_KEY "hadoop.security.authentication"
#define PRINCIPAL_KEY "yarn.nodemanager.principal"
#define KEYTAB_KEY "yarn.nodemanager.keytab"

struct Security {
    const Conf *conf;
    Protection rpc_protection;
    Kerberos *kerberos; /* NULL under simple authentication */
};

bool security_read_protection(const Conf *conf, const char *key, Protection *levels, GError **error)
{
    g_auto(GStrv) names = conf_get_list(conf, key, "");
    Protection found = 0;

    for (char **name = names; *name != NULL; name++) {
        if (g_ascii_strcasecmp(*name, "authentication") == 0)
            found |= PROTECTION_AUTHENTICATION;
        else if (g_ascii_strcasecmp(*name, "integrity") == 0)
            found |= PROTECTION_INTEGRITY;
        else if (g_ascii_strcasecmp(*name, "privacy") == 0)
            found |= PROTECTION_PRIVACY;
        else
            return conf_reject(conf, key, error, "\"%s\" is not authentication, integrity or privacy", *name);
    }
    if (found != 0)
        *levels = found;
    return true;
}

static bool load_login(Security *security, GError **error)
{
    const char *principal = conf_get(security->conf, PRINCIPAL_KEY, "");
    const char *keytab = conf_get(security->conf, KEYTAB_KEY, "/etc/krb5.keytab");
    g_autoptr(GError) failure = NULL;

    if (*principal == '\0')
        return conf_reject(security->conf, PRINCIPAL_KEY, error, "must be set under Kerberos");
    sasl_allow_kerberos();
    security->kerberos = kerberos_new(principal, keytab, &failure);
    return security->kerberos != NULL ||
           conf_reject(security->conf, KEYTAB_KEY, error, "%s", failure->message);
}

Security *security_new(const Conf *conf, GError **error)
{
    g_autoptr(Security) security = g_new0(Security, 1);
    const char *method = conf_get(conf, AUTHENTICATION_KEY, "simple");

    security->conf = conf;
    security->rpc_protection = PROTECTION_AUTHENTICATION;
    if (!security_read_protection(conf, "hadoop.rpc.protection", &security->rpc_protection, error))
        return NULL;
    if (g_ascii_strcasecmp(method, "kerberos") == 0) {
        if (!load_login(security, error))
            return NULL;
    } else if (g_ascii_strcasecmp(method, "simple") != 0) {
        conf_reject(conf, AUTHENTICATION_KEY, error, "\"%s\" is not simple or kerberos", method);
        return NULL;
    }
    return g_steal_pointer(&security);
}

void security_free(Security *security)
{
    if (security == NULL)
        return;
    g_clear_pointer(&security->kerberos, kerberos_free);
    g_free(security);
}

bool security_uses_kerberos(const Security *security)
{
    return security->kerberos != NULL;
}

Protection security_get_rpc_protection(const Security *security)
{
    return security->rpc_protection;
}

bool security_allows_simple(const Security *security)
{
    return security->kerberos == NULL ||
           conf_get_bool(security->conf, "ipc.client.fallback-to-simple-auth-allowed", false);
}

void *security_get_credential(Security *security, GError **error)
{
    if (security->kerberos == NULL) {
        error_format(error, NODE_ERROR_DENIED, "the server wants Kerberos, but %s is simple",
                     AUTHENTICATION_KEY);
        return NULL;
    }
    return kerberos_get_credential(security->kerberos, error);
}

/* Hadoop's globs write alternatives as {a,b}, and fnmatch as @(a|b). */
static bool glob_matches(const char *glob, const char *text)
{
    g_auto(GStrv) parts = g_strsplit(glob, "{", -1);
    g_autofree char *pattern = g_strjoinv("@(", parts);

    return fnmatch(g_strdelimit(g_strdelimit(pattern, ",", '|'), "}", ')'), text, FNM_EXTMATCH) == 0;
}

static bool names_host(const char *expected, const char *host, const char *announced)
{
    g_autofree char *lower = g_ascii_strdown(host, -1);
    g_autofree char *principal = kerberos_fill_host(expected, lower);

    principal[strcspn(principal, "@")] = '\0';
    return g_str_equal(principal, announced);
}

bool security_check_server(const Security *security, const char *key, const char *default_pattern,
                           const char *host, const char *protocol, const char *server, GError **error)
{
    g_autofree char *announced = g_strdup_printf("%s/%s", protocol, server);
    g_autofree char *pattern_key = g_strconcat(key, ".pattern", NULL);
    const char *pattern = conf_get(security->conf, pattern_key, default_pattern);
    const char *expected = conf_get(security->conf, key, "");

    if (pattern != NULL && *pattern != '\0') {
        const char *at = strchr(expected, '@');
        g_autofree char *full = g_strdup_printf(
            "%s@%s", announced, at != NULL ? at + 1 : kerberos_get_default_realm(security->kerberos));

        return glob_matches(pattern, full) ||
               error_set(error, NODE_ERROR_DENIED,
                         "Server has invalid Kerberos principal: %s does not match %s", full, pattern_key);
    }
    if (names_host(expected, host, announced))
        return true;
    g_autofree char *canonical = address_get_canonical_name(host);
    return names_host(expected, canonical, announced) ||
           error_set(error, NODE_ERROR_DENIED, "Server has invalid Kerberos principal: %s, but %s is \"%s\"",
                     announced, key, expected);
}

char *security_get_negotiate_header(Security *security, const char *host, GError **error)
{
    g_autofree char *token = kerberos_get_http_token(security->kerberos, host, error);

    return token == NULL ? NULL : g_strconcat("Authorization: Negotiate ", token, NULL);
}
