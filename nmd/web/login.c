#include "nmd/web/login.h"
#include "common/error.h"
#include "nmd/web/principal.h"
#include <gssapi/gssapi_ext.h>
#include <gssapi/gssapi_krb5.h>
#include <openssl/crypto.h>
#include <string.h>
#include <sys/random.h>

#define KEY(name) "hadoop.http.authentication." name
#define RULES_KEY "hadoop.security.auth_to_local"
#define COOKIE "hadoop.auth"
#define NEGOTIATE "Negotiate"

struct NmLogin {
    bool uses_kerberos, is_https;
    const char *anonymous; /* NULL if a name is required */
    const char *rules;
    char *default_realm;
    gss_cred_id_t credential;
    int64_t validity_s;
    uint8_t secret[32];
};

static char *describe_gss_error(OM_uint32 major, OM_uint32 minor)
{
    gss_buffer_desc text = GSS_C_EMPTY_BUFFER;
    OM_uint32 ignored = 0, more = 0;
    bool detailed = GSS_ROUTINE_ERROR(major) == GSS_S_FAILURE || GSS_ROUTINE_ERROR(major) == GSS_S_NO_CRED;

    gss_display_status(&ignored, detailed ? minor : major, detailed ? GSS_C_MECH_CODE : GSS_C_GSS_CODE,
                       GSS_C_NO_OID, &more, &text);
    char *message = g_strndup(text.value != NULL ? text.value : "", text.length);
    gss_release_buffer(&ignored, &text);
    return message;
}

static char *get_default_realm(krb5_context context)
{
    char *realm = NULL;
    char *copy = krb5_get_default_realm(context, &realm) == 0 ? g_strdup(realm) : NULL;

    krb5_free_default_realm(context, realm);
    return copy;
}

/* GSSAPI would find this out too, but leaks when it does. */
static bool keytab_has_key(krb5_context context, const char *path, const char *name)
{
    krb5_keytab keytab = NULL;
    krb5_principal principal = NULL;
    krb5_keytab_entry entry;

    if (krb5_kt_resolve(context, path, &keytab) != 0)
        return false;
    bool found = krb5_parse_name(context, name, &principal) == 0 &&
                 krb5_kt_get_entry(context, keytab, principal, 0, 0, &entry) == 0;
    if (found)
        krb5_free_keytab_entry_contents(context, &entry);
    krb5_free_principal(context, principal);
    krb5_kt_close(context, keytab);
    return found;
}

static bool start_kerberos(NmLogin *login, const Conf *conf, const char *host, GError **error)
{
    const char *keytab = conf_get(conf, KEY("kerberos.keytab"), NULL);
    g_auto(GStrv) pieces = g_strsplit(conf_get(conf, KEY("kerberos.principal"), "*"), "_HOST", -1);
    g_autofree char *lower_host = g_ascii_strdown(host, -1), *principal = g_strjoinv(lower_host, pieces);
    g_autoptr(GError) cause = NULL;
    gss_name_t name = GSS_C_NO_NAME;
    OM_uint32 major = GSS_S_COMPLETE, minor = 0, ignored = 0;

    login->rules = conf_get(conf, RULES_KEY, "DEFAULT");
    if (!nm_principal_check_rules(login->rules, &cause))
        return conf_reject(conf, RULES_KEY, error, "%s", cause->message);
    if (keytab == NULL)
        return conf_reject(conf, KEY("kerberos.keytab"), error, "SPNEGO needs it");

    /* "*" accepts any HTTP principal of the keytab. */
    bool any = strcmp(principal, "*") == 0;
    krb5_context context = NULL;
    if (krb5_init_context(&context) != 0)
        return conf_reject(conf, KEY("type"), error, "cannot read krb5.conf");
    login->default_realm = get_default_realm(context);
    bool has_key = any || keytab_has_key(context, keytab, principal);
    krb5_free_context(context);
    if (!has_key)
        return conf_reject(conf, KEY("kerberos.keytab"), error, "%s is unreadable or has no key of %s",
                           keytab, principal);

    gss_buffer_desc text = {.value = any ? "HTTP" : principal};
    text.length = strlen(text.value);
    gss_key_value_set_desc store = {1, &(gss_key_value_element_desc){"keytab", keytab}};
    major =
        gss_import_name(&minor, &text, any ? GSS_C_NT_HOSTBASED_SERVICE : GSS_KRB5_NT_PRINCIPAL_NAME, &name);
    if (!GSS_ERROR(major))
        major = gss_acquire_cred_from(&minor, name, GSS_C_INDEFINITE, GSS_C_NO_OID_SET, GSS_C_ACCEPT, &store,
                                      &login->credential, NULL, NULL);
    g_autofree char *message = GSS_ERROR(major) ? describe_gss_error(major, minor) : NULL;
    gss_release_name(&ignored, &name);
    return message == NULL || conf_reject(conf, KEY("kerberos.keytab"), error, "cannot act as %s with it: %s",
                                          principal, message);
}

NmLogin *nm_login_new(const Conf *conf, const char *host, bool is_https, GError **error)
{
    g_autoptr(NmLogin) login = g_new0(NmLogin, 1);

    /* support_check has refused every other type. */
    login->uses_kerberos = g_ascii_strcasecmp(conf_get(conf, KEY("type"), "simple"), "simple") != 0;
    login->is_https = is_https;
    login->validity_s = 36000;
    if (conf_get_bool(conf, KEY("simple.anonymous.allowed"), true))
        login->anonymous = conf_get(conf, "hadoop.http.staticuser.user", "dr.who");
    if (getrandom(login->secret, sizeof login->secret, 0) != sizeof login->secret) {
        error_format_errno(error, "cannot make a secret for cookies");
        return NULL;
    }
    if (!conf_get_int(conf, KEY("token.validity"), 1, INT32_MAX, &login->validity_s, error) ||
        (login->uses_kerberos && !start_kerberos(login, conf, host, error)))
        return NULL;
    return g_steal_pointer(&login);
}

void nm_login_free(NmLogin *login)
{
    OM_uint32 ignored = 0;

    if (login == NULL)
        return;
    if (login->credential != GSS_C_NO_CREDENTIAL)
        gss_release_cred(&ignored, &login->credential);
    g_free(login->default_realm);
    g_free(login);
}

/* Hadoop's client authenticates once, with OPTIONS, and then relies on this cookie. */
static void set_cookie(const NmLogin *login, NmHttpRequest *request, const char *user)
{
    g_autofree char *name = g_uri_escape_string(user, NULL, false);
    g_autofree char *claim = g_strdup_printf("u=%s&p=%s&t=%s&e=%" G_GINT64_FORMAT, name, name,
                                             login->uses_kerberos ? "kerberos" : "simple",
                                             g_get_real_time() / 1000 + login->validity_s * 1000);
    g_autofree char *signature =
        g_compute_hmac_for_string(G_CHECKSUM_SHA256, login->secret, sizeof login->secret, claim, -1);
    g_autofree char *header = g_strdup_printf(COOKIE "=\"%s&s=%s\"; Path=/; HttpOnly%s", claim, signature,
                                              login->is_https ? "; Secure" : "");

    nm_http_add_header(request, "Set-Cookie", header);
}

static char *read_cookie(const NmLogin *login, const char *cookie)
{
    const char *mark = cookie != NULL ? g_strrstr(cookie, "&s=") : NULL;

    if (mark == NULL)
        return NULL;
    g_autofree char *signature = g_compute_hmac_for_string(G_CHECKSUM_SHA256, login->secret,
                                                           sizeof login->secret, cookie, mark - cookie);
    if (strlen(mark + 3) != strlen(signature) || CRYPTO_memcmp(mark + 3, signature, strlen(signature)) != 0 ||
        g_ascii_strtoll(strstr(cookie, "&e=") + 3, NULL, 10) < g_get_real_time() / 1000)
        return NULL;
    return g_uri_unescape_segment(cookie + 2, strchr(cookie, '&'), NULL);
}

static char *accept_ticket(const NmLogin *login, NmHttpRequest *request, const char *base64, GError **error)
{
    gss_buffer_desc in = GSS_C_EMPTY_BUFFER, out = GSS_C_EMPTY_BUFFER, text = GSS_C_EMPTY_BUFFER;
    g_autofree uint8_t *token = g_base64_decode(base64, &in.length);
    gss_ctx_id_t context = GSS_C_NO_CONTEXT;
    gss_name_t name = GSS_C_NO_NAME;
    OM_uint32 minor = 0;
    char *user = NULL;

    in.value = token;
    OM_uint32 major = gss_accept_sec_context(&minor, &context, login->credential, &in,
                                             GSS_C_NO_CHANNEL_BINDINGS, &name, NULL, &out, NULL, NULL, NULL);
    if (major == GSS_S_COMPLETE)
        major = gss_display_name(&minor, name, &text, NULL);
    if (major == GSS_S_COMPLETE) {
        g_autofree char *principal = g_strndup(text.value, text.length);
        g_autofree char *proof = g_base64_encode(out.value, out.length);
        g_autofree char *header = g_strconcat(NEGOTIATE " ", proof, NULL);
        if (out.length > 0)
            nm_http_add_header(request, "WWW-Authenticate", header);
        user = nm_principal_get_user(login->rules, login->default_realm, principal, error);
    } else {
        g_autofree char *message = describe_gss_error(major, minor);
        error_format(error, NODE_ERROR_DENIED, "Kerberos authentication failed: %s", message);
    }
    gss_release_buffer(&minor, &out);
    gss_release_buffer(&minor, &text);
    gss_release_name(&minor, &name);
    gss_delete_sec_context(&minor, &context, GSS_C_NO_BUFFER);
    return user;
}

char *nm_login_identify(NmLogin *login, NmHttpRequest *request)
{
    const char *authorization = nm_http_get_header(request, "Authorization");
    const char *claimed = login->uses_kerberos ? NULL : nm_http_get_parameter(request, "user.name");
    g_autoptr(GError) error = NULL;
    char *user = NULL;

    if (claimed != NULL && *claimed != '\0') {
        user = g_strdup(claimed);
    } else if (login->uses_kerberos && authorization != NULL &&
               g_str_has_prefix(authorization, NEGOTIATE " ")) {
        user = accept_ticket(login, request, authorization + strlen(NEGOTIATE " "), &error);
        if (user == NULL) {
            nm_http_reply(request, 403, HTTP_TEXT, error->message);
            return NULL;
        }
    }
    if (user != NULL) {
        set_cookie(login, request, user);
        return user;
    }

    user = read_cookie(login, nm_http_get_cookie(request, COOKIE));
    if (user == NULL && !login->uses_kerberos)
        user = g_strdup(login->anonymous);
    if (user == NULL) {
        nm_http_add_header(request, "WWW-Authenticate", login->uses_kerberos ? NEGOTIATE : "PseudoAuth");
        nm_http_reply(request, 401, HTTP_TEXT, "Authentication required\n");
    }
    return user;
}
