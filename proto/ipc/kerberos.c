#include "proto/ipc/kerberos.h"
#include "common/error.h"
#include "proto/ipc/address.h"
#include <gssapi/gssapi_krb5.h>
#include <krb5.h>
#include <string.h>
#include <time.h>

enum {
    RENEW_AT_PERCENT = 80,
    RETRY_S = 10,
};

struct Kerberos {
    GMutex lock;
    krb5_context context;
    krb5_keytab keys;
    char *principal_pattern, *keytab_path, *default_realm;
    /* Each login gets its own cache. The one before it stays for handshakes that are under way. */
    krb5_ccache tickets, previous_tickets;
    time_t renew_at, ends_at;
};

static bool fail(Kerberos *kerberos, krb5_error_code code, const char *action, const char *object,
                 GError **error)
{
    const char *cause = krb5_get_error_message(kerberos->context, code);
    bool may_pass = code == KRB5_KDC_UNREACH || code == KRB5KDC_ERR_SVC_UNAVAILABLE;

    error_format(error, may_pass ? NODE_ERROR_UNAVAILABLE : NODE_ERROR_DENIED, "cannot %s %s: %s", action,
                 object, cause);
    krb5_free_error_message(kerberos->context, cause);
    return false;
}

static krb5_error_code copy_entries(Kerberos *kerberos, krb5_keytab file, krb5_keytab copy)
{
    krb5_kt_cursor cursor;
    krb5_keytab_entry entry;
    krb5_error_code code = krb5_kt_start_seq_get(kerberos->context, file, &cursor);

    if (code != 0)
        return code;
    while (code == 0) {
        code = krb5_kt_next_entry(kerberos->context, file, &entry, &cursor);
        if (code == 0) {
            code = krb5_kt_add_entry(kerberos->context, copy, &entry);
            krb5_free_keytab_entry_contents(kerberos->context, &entry);
        }
    }
    krb5_kt_end_seq_get(kerberos->context, file, &cursor);
    return code == KRB5_KT_END ? 0 : code;
}

static void close_keytab(Kerberos *kerberos, krb5_keytab keytab)
{
    if (keytab != NULL)
        krb5_kt_close(kerberos->context, keytab);
}

/* A failure leaves the keys as they were. */
static bool load_keys(Kerberos *kerberos, GError **error)
{
    g_autofree char *file_name = g_strconcat("FILE:", kerberos->keytab_path, NULL);
    g_autofree char *id = g_uuid_string_random();
    g_autofree char *memory_name = g_strconcat("MEMORY:", id, NULL);
    krb5_keytab file = NULL;
    krb5_keytab copy = NULL;
    krb5_error_code code = krb5_kt_resolve(kerberos->context, memory_name, &copy);

    if (code == 0)
        code = krb5_kt_resolve(kerberos->context, file_name, &file);
    if (code == 0)
        code = copy_entries(kerberos, file, copy);
    if (code != 0)
        fail(kerberos, code, "read the keytab", kerberos->keytab_path, error);
    close_keytab(kerberos, file);
    close_keytab(kerberos, code == 0 ? kerberos->keys : copy);
    if (code == 0)
        kerberos->keys = copy;
    return code == 0;
}

Kerberos *kerberos_new(const char *principal, const char *keytab_path, GError **error)
{
    Kerberos *kerberos = g_new0(Kerberos, 1);
    krb5_error_code code = krb5_init_context(&kerberos->context);
    char *realm = NULL;

    g_mutex_init(&kerberos->lock);
    kerberos->principal_pattern = g_strdup(principal);
    kerberos->keytab_path = g_strdup(keytab_path);
    if (code != 0)
        fail(kerberos, code, "read", "krb5.conf", error);
    if (code != 0 || !load_keys(kerberos, error)) {
        kerberos_free(kerberos);
        return NULL;
    }
    kerberos->default_realm = g_strdup(krb5_get_default_realm(kerberos->context, &realm) == 0 ? realm : "");
    krb5_free_default_realm(kerberos->context, realm);
    return kerberos;
}

static void drop_tickets(Kerberos *kerberos, krb5_ccache tickets)
{
    if (tickets != NULL)
        krb5_cc_destroy(kerberos->context, tickets);
}

void kerberos_free(Kerberos *kerberos)
{
    drop_tickets(kerberos, kerberos->tickets);
    drop_tickets(kerberos, kerberos->previous_tickets);
    close_keytab(kerberos, kerberos->keys);
    krb5_free_context(kerberos->context);
    g_mutex_clear(&kerberos->lock);
    g_free(kerberos->principal_pattern);
    g_free(kerberos->keytab_path);
    g_free(kerberos->default_realm);
    g_free(kerberos);
}

const char *kerberos_get_default_realm(const Kerberos *kerberos)
{
    return kerberos->default_realm;
}

char *kerberos_fill_host(const char *principal, const char *host)
{
    g_auto(GStrv) parts = g_strsplit(principal, "_HOST", 2);

    return g_strjoinv(host, parts);
}

static krb5_error_code request_ticket(Kerberos *kerberos, const char *name, krb5_ccache tickets)
{
    krb5_context context = kerberos->context;
    krb5_get_init_creds_opt *options = NULL;
    krb5_principal principal = NULL;
    krb5_creds ticket = {};
    krb5_error_code code = krb5_parse_name(context, name, &principal);

    if (code == 0)
        code = krb5_get_init_creds_opt_alloc(context, &options);
    if (code == 0)
        code = krb5_get_init_creds_opt_set_out_ccache(context, options, tickets);
    if (code == 0)
        code = krb5_get_init_creds_keytab(context, &ticket, principal, kerberos->keys, 0, NULL, options);
    if (code == 0) {
        time_t now = time(NULL);

        /* The library's times are unsigned in a signed type. */
        kerberos->ends_at = (uint32_t)ticket.times.endtime;
        kerberos->renew_at = now + (kerberos->ends_at - now) * RENEW_AT_PERCENT / 100;
        krb5_free_cred_contents(context, &ticket);
    }
    krb5_get_init_creds_opt_free(context, options);
    krb5_free_principal(context, principal);
    return code;
}

static bool log_in(Kerberos *kerberos, GError **error)
{
    bool needs_host = strstr(kerberos->principal_pattern, "_HOST") != NULL;
    g_autofree char *host = needs_host ? address_get_canonical_name(g_get_host_name()) : NULL;
    g_autofree char *name = kerberos_fill_host(kerberos->principal_pattern, host);
    krb5_ccache tickets = NULL;
    krb5_error_code code = krb5_cc_new_unique(kerberos->context, "MEMORY", NULL, &tickets);

    /* The keys may have been rotated. A process that can no longer read them goes on with its copy. */
    load_keys(kerberos, NULL);
    if (code == 0)
        code = request_ticket(kerberos, name, tickets);
    if (code != 0) {
        fail(kerberos, code, "log in as", name, error);
        drop_tickets(kerberos, tickets);
        return false;
    }
    drop_tickets(kerberos, kerberos->previous_tickets);
    kerberos->previous_tickets = kerberos->tickets;
    kerberos->tickets = tickets;
    return true;
}

void *kerberos_get_credential(Kerberos *kerberos, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&kerberos->lock);
    g_autoptr(GError) failure = NULL;
    gss_cred_id_t credential = GSS_C_NO_CREDENTIAL;
    OM_uint32 minor = 0;

    if (time(NULL) >= kerberos->renew_at && !log_in(kerberos, &failure)) {
        if (time(NULL) >= kerberos->ends_at) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return NULL;
        }
        g_warning("%s; using the current ticket until it ends", failure->message);
        kerberos->renew_at = MIN(time(NULL) + RETRY_S, kerberos->ends_at);
    }
    if (GSS_ERROR(gss_krb5_import_cred(&minor, kerberos->tickets, NULL, NULL, &credential)))
        fail(kerberos, (krb5_error_code)minor, "use the ticket of", kerberos->principal_pattern, error);
    return credential;
}

static void fail_gssapi(OM_uint32 major, OM_uint32 minor, const char *service, GError **error)
{
    gss_buffer_desc cause = GSS_C_EMPTY_BUFFER;
    OM_uint32 position = 0;
    OM_uint32 unused;

    gss_display_status(&unused, minor != 0 ? minor : major, minor != 0 ? GSS_C_MECH_CODE : GSS_C_GSS_CODE,
                       GSS_C_NO_OID, &position, &cause);
    error_format(error, NODE_ERROR_DENIED, "cannot get a ticket for %s: %.*s", service, (int)cause.length,
                 (const char *)cause.value);
    gss_release_buffer(&unused, &cause);
}

char *kerberos_get_http_token(Kerberos *kerberos, const char *host, GError **error)
{
    gss_cred_id_t credential = kerberos_get_credential(kerberos, error);
    if (credential == GSS_C_NO_CREDENTIAL)
        return NULL;

    g_autofree char *service = g_strconcat("HTTP@", host, NULL);
    gss_buffer_desc service_text = {strlen(service), service};
    gss_buffer_desc token = GSS_C_EMPTY_BUFFER;
    gss_name_t name = GSS_C_NO_NAME;
    gss_ctx_id_t context = GSS_C_NO_CONTEXT;
    char *encoded = NULL;
    OM_uint32 minor = 0;
    OM_uint32 major = gss_import_name(&minor, &service_text, GSS_C_NT_HOSTBASED_SERVICE, &name);

    if (!GSS_ERROR(major))
        major = gss_init_sec_context(&minor, credential, &context, name, gss_mech_krb5, 0, 0,
                                     GSS_C_NO_CHANNEL_BINDINGS, GSS_C_NO_BUFFER, NULL, &token, NULL, NULL);
    if (GSS_ERROR(major))
        fail_gssapi(major, minor, service, error);
    else
        encoded = g_base64_encode(token.value, token.length);
    gss_release_buffer(&minor, &token);
    gss_delete_sec_context(&minor, &context, GSS_C_NO_BUFFER);
    gss_release_name(&minor, &name);
    gss_release_cred(&minor, &credential);
    return encoded;
}
