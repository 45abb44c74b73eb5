#include "proto/ipc/sasl.h"
#include "common/error.h"
#include "proto/ipc/rc4.h"
#include <gssapi/gssapi.h>
#include <sasl/sasl.h>
#include <sasl/saslplug.h>
#include <string.h>

enum {
    /* Hadoop wraps a whole message at once, whatever size we announce, so announce the most that SASL can. */
    MAX_TOKEN = 0xFFFFFF,
    SSF_INTEGRITY = 1,
    SSF_RC4 = 128,
    SSF_ANY = 1024,
    LENGTH_SIZE = 4,
};

#define DIGEST_MD5 "DIGEST-MD5"
#define PASSWORD_PLUGIN "tokens"
#define CALLBACK(id, function, context) {id, (int (*)(void))(void (*)(void))(function), context}

struct SaslSession {
    sasl_conn_t *connection;
    sasl_callback_t callbacks[4];
    Protection accepted, agreed;
    bool is_server, started, has_spoken, complete;
    /* Client */
    char *user;
    sasl_secret_t *password;
    gss_cred_id_t credential;
    /* Server */
    SaslPasswordFunc get_password;
    void *get_password_data;
    GError *password_error;
    char *challenge;
};

/* Cyrus keeps its own state for the whole process. */
static int kerberos_allowed;

void sasl_allow_kerberos(void)
{
    g_atomic_int_set(&kerberos_allowed, 1);
}

static void *mutex_new(void)
{
    GMutex *mutex = g_new(GMutex, 1);

    g_mutex_init(mutex);
    return mutex;
}

static int mutex_lock(void *mutex)
{
    g_mutex_lock(mutex);
    return SASL_OK;
}

static int mutex_unlock(void *mutex)
{
    g_mutex_unlock(mutex);
    return SASL_OK;
}

static void mutex_free(void *mutex)
{
    if (mutex != NULL)
        g_mutex_clear(mutex);
    g_free(mutex);
}

/* Every other plug-in would only cost memory. */
static int choose_file(void *, const char *path, sasl_verify_type_t type)
{
    bool wanted = strstr(path, "/libdigestmd5.") != NULL ||
                  (g_atomic_int_get(&kerberos_allowed) && strstr(path, "/libgssapiv2.") != NULL);

    return type == SASL_VRFY_PLUGIN && wanted ? SASL_OK : SASL_CONTINUE;
}

static int get_option(void *, const char *, const char *option, const char **result, unsigned *length)
{
    if (!g_str_equal(option, "auxprop_plugin"))
        return SASL_FAIL;
    *result = PASSWORD_PLUGIN;
    if (length != NULL)
        *length = (unsigned)strlen(*result);
    return SASL_OK;
}

/* Cyrus would write user names, which here are token identifiers, to syslog. */
static int discard_log(void *, int, const char *)
{
    return SASL_OK;
}

static int look_up_password(void *, sasl_server_params_t *server, unsigned flags, const char *user,
                            unsigned user_length)
{
    sasl_callback_ft unused;
    void *data = NULL;

    if (flags & SASL_AUXPROP_AUTHZID)
        return SASL_OK;
    if (server->utils->getcallback(server->utils->conn, SASL_CB_PASS, &unused, &data) != SASL_OK)
        return SASL_FAIL;

    SaslSession *session = data;
    g_autofree char *encoded = g_strndup(user, user_length);
    Slice identifier;
    g_autofree uint8_t *decoded = g_base64_decode(encoded, &identifier.size);
    identifier.data = decoded;

    g_clear_error(&session->password_error);
    g_autoptr(GBytes) password =
        session->get_password(session->get_password_data, identifier, &session->password_error);
    if (password == NULL)
        return SASL_NOUSER;
    g_autofree char *text = g_base64_encode(g_bytes_get_data(password, NULL), g_bytes_get_size(password));
    server->utils->prop_erase(server->propctx, SASL_AUX_PASSWORD);
    return server->utils->prop_set(server->propctx, SASL_AUX_PASSWORD, text, (int)strlen(text));
}

static int password_plugin_init(const sasl_utils_t *, int, int *version, sasl_auxprop_plug_t **plugin,
                                const char *)
{
    static sasl_auxprop_plug_t passwords = {.auxprop_lookup = look_up_password, .name = PASSWORD_PLUGIN};

    *version = SASL_AUXPROP_PLUG_VERSION;
    *plugin = &passwords;
    return SASL_OK;
}

static bool load_library(bool for_server, GError **error)
{
    static const sasl_callback_t callbacks[] = {
        CALLBACK(SASL_CB_VERIFYFILE, choose_file, NULL),
        CALLBACK(SASL_CB_GETOPT, get_option, NULL),
        CALLBACK(SASL_CB_LOG, discard_log, NULL),
        {SASL_CB_LIST_END},
    };
    static GMutex lock;
    static bool loaded[2];
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

    if (loaded[for_server])
        return true;
    if (!loaded[!for_server])
        sasl_set_mutex(mutex_new, mutex_lock, mutex_unlock, mutex_free);
    int code = for_server ? sasl_server_init(callbacks, NULL) : sasl_client_init(callbacks);
    if (code == SASL_OK && for_server)
        code = sasl_auxprop_add_plugin(PASSWORD_PLUGIN, password_plugin_init);
    loaded[for_server] = code == SASL_OK;
    return code == SASL_OK || error_set(error, NODE_ERROR_FAILED, "cannot load Cyrus SASL: %s",
                                        sasl_errstring(code, NULL, NULL));
}

static const char *get_mechanism(const SaslSession *session)
{
    return session->credential != GSS_C_NO_CREDENTIAL ? "GSSAPI" : DIGEST_MD5;
}

static bool fail(SaslSession *session, int code, GError **error)
{
    if (session->password_error != NULL) {
        g_propagate_error(error, g_steal_pointer(&session->password_error));
        return false;
    }
    if (code == SASL_NOMECH)
        return error_set(error, NODE_ERROR_UNSUPPORTED,
                         "Cyrus SASL has no usable %s plug-in (install libsasl2-modules and "
                         "libsasl2-modules-gssapi-mit)",
                         get_mechanism(session));
    if (code == SASL_TOOWEAK)
        return error_set(error, NODE_ERROR_DENIED, "No common protection layer between client and server");

    /* DIGEST-MD5's details can quote the token's identifier. */
    bool detailed = session->connection != NULL && session->credential != GSS_C_NO_CREDENTIAL;
    return error_set(error, NODE_ERROR_DENIED, "%s: %s", get_mechanism(session),
                     detailed ? sasl_errdetail(session->connection) : sasl_errstring(code, NULL, NULL));
}

/* Cyrus takes a range of strengths where Hadoop has a set, so `finish` checks the outcome too. */
static int limit_strength(SaslSession *session)
{
    sasl_security_properties_t limits = {.maxbufsize = MAX_TOKEN};

    if (session->accepted & PROTECTION_PRIVACY)
        limits.max_ssf = SSF_ANY;
    else if (session->accepted & PROTECTION_INTEGRITY)
        limits.max_ssf = SSF_INTEGRITY;
    if (session->accepted == PROTECTION_PRIVACY)
        limits.min_ssf = session->credential != GSS_C_NO_CREDENTIAL ? SSF_INTEGRITY + 1 : SSF_RC4;
    else if (!(session->accepted & PROTECTION_AUTHENTICATION))
        limits.min_ssf = SSF_INTEGRITY;
    return sasl_setprop(session->connection, SASL_SEC_PROPS, &limits);
}

static int get_name(void *data, int id, const char **result, unsigned *length)
{
    const SaslSession *session = data;

    *result = id == SASL_CB_AUTHNAME && session->user != NULL ? session->user : "";
    if (length != NULL)
        *length = (unsigned)strlen(*result);
    return SASL_OK;
}

static int get_secret(sasl_conn_t *, void *data, int, sasl_secret_t **secret)
{
    *secret = ((SaslSession *)data)->password;
    return SASL_OK;
}

/* Takes `new_session`. */
static SaslSession *open_session(SaslSession *new_session, const char *protocol, const char *server,
                                 GError **error)
{
    g_autoptr(SaslSession) session = new_session;
    const sasl_callback_t callbacks[] = {
        CALLBACK(SASL_CB_PASS, get_secret, session), /* also how look_up_password finds the session */
        CALLBACK(SASL_CB_AUTHNAME, get_name, session),
        CALLBACK(SASL_CB_USER, get_name, session),
        {SASL_CB_LIST_END},
    };

    static_assert(sizeof callbacks == sizeof session->callbacks);
    memcpy(session->callbacks, callbacks, sizeof callbacks);
    if (!load_library(session->is_server, error))
        return NULL;

    int code = session->is_server ? sasl_server_new(protocol, server, NULL, NULL, NULL, session->callbacks,
                                                    SASL_SUCCESS_DATA, &session->connection)
                                  : sasl_client_new(protocol, server, NULL, NULL, session->callbacks,
                                                    SASL_SUCCESS_DATA, &session->connection);
    if (code == SASL_OK)
        code = limit_strength(session);
    if (code == SASL_OK && session->credential != GSS_C_NO_CREDENTIAL)
        code = sasl_setprop(session->connection, SASL_GSS_CREDS, session->credential);
    /* With no place for a first token, DIGEST-MD5 does not try to resume an earlier session. */
    if (code == SASL_OK && !session->is_server)
        code = sasl_client_start(session->connection, get_mechanism(session), NULL, NULL, NULL, NULL);
    if (code != SASL_OK && code != SASL_CONTINUE) {
        fail(session, code, error);
        return NULL;
    }
    return g_steal_pointer(&session);
}

SaslSession *sasl_session_new_server(Protection accepted, SaslPasswordFunc get_password, void *data,
                                     GError **error)
{
    SaslSession *session = g_new(SaslSession, 1);

    *session = (SaslSession){
        .accepted = accepted, .is_server = true, .get_password = get_password, .get_password_data = data};
    return open_session(session, "", "default", error);
}

SaslSession *sasl_session_new_digest_client(const char *protocol, const char *server, const char *user,
                                            const char *password, Protection accepted, GError **error)
{
    SaslSession *session = g_new(SaslSession, 1);
    size_t length = strlen(password);

    *session = (SaslSession){.accepted = accepted, .user = g_strdup(user)};
    session->password = g_malloc0(sizeof *session->password + length);
    session->password->len = length;
    memcpy((uint8_t *)session->password + offsetof(sasl_secret_t, data), password, length + 1);
    return open_session(session, protocol, server, error);
}

SaslSession *sasl_session_new_token_client(const char *protocol, const char *server, const Rpc__Token *token,
                                           Protection accepted, GError **error)
{
    g_autofree char *user = g_base64_encode(token->identifier.data, token->identifier.len);
    g_autofree char *password = g_base64_encode(token->password.data, token->password.len);

    return sasl_session_new_digest_client(protocol, server, user, password, accepted, error);
}

SaslSession *sasl_session_new_kerberos_client(const char *protocol, const char *server, void *credential,
                                              Protection accepted, GError **error)
{
    SaslSession *session = g_new(SaslSession, 1);

    *session = (SaslSession){.accepted = accepted, .credential = credential};
    return open_session(session, protocol, server, error);
}

void sasl_session_free(SaslSession *session)
{
    OM_uint32 minor;

    if (session == NULL)
        return;
    if (session->connection != NULL)
        sasl_dispose(&session->connection);
    if (session->credential != GSS_C_NO_CREDENTIAL)
        gss_release_cred(&minor, &session->credential);
    g_clear_error(&session->password_error);
    g_free(session->challenge);
    g_free(session->password);
    g_free(session->user);
    g_free(session);
}

/* Takes `text`, and returns it with a new value between the quotes that follow `opening`. */
static char *replace_directive(char *text, const char *opening, const char *value)
{
    const char *start = strstr(text, opening);
    const char *end = start == NULL ? NULL : strchr(start + strlen(opening), '"');

    if (end == NULL)
        return text;
    char *result = g_strdup_printf("%.*s%s%s%s", (int)(start - text), text, opening, value, end);
    g_free(text);
    return result;
}

/* Cyrus offers every level in its range, and 3DES, which Java prefers and Cyrus then cannot start. */
static void narrow_challenge(SaslSession *session, Slice *challenge)
{
    g_autoptr(GString) levels = g_string_new(NULL);

    if (session->accepted & PROTECTION_AUTHENTICATION)
        g_string_append(levels, ",auth");
    if (session->accepted & PROTECTION_INTEGRITY)
        g_string_append(levels, ",auth-int");
    if (session->accepted & PROTECTION_PRIVACY)
        g_string_append(levels, ",auth-conf");
    session->challenge = g_strndup((const char *)challenge->data, challenge->size);
    session->challenge = replace_directive(session->challenge, "qop=\"", levels->str + 1);
    session->challenge = replace_directive(session->challenge, "cipher=\"", "rc4");
    *challenge = (Slice){(const uint8_t *)session->challenge, strlen(session->challenge)};
}

static unsigned get_number(const SaslSession *session, int property)
{
    const void *value = NULL;

    return sasl_getprop(session->connection, property, &value) == SASL_OK ? *(const unsigned *)value : 0;
}

static bool finish(SaslSession *session, GError **error)
{
    unsigned strength = get_number(session, SASL_SSF);

    if (strength == 0)
        session->agreed = PROTECTION_AUTHENTICATION;
    else
        session->agreed = strength == SSF_INTEGRITY ? PROTECTION_INTEGRITY : PROTECTION_PRIVACY;
    session->complete = (session->agreed & session->accepted) != 0;
    return session->complete || fail(session, SASL_TOOWEAK, error);
}

/* RFC 2831 allows each of these once. Cyrus takes a second one, and never frees its copy of the first. */
static bool repeats_directive(const char *token)
{
    static GRegex *regex;

    if (g_once_init_enter(&regex))
        g_once_init_leave(
            &regex,
            g_regex_new(
                "(?:^|[^\\x21-\\x2b\\x2d-\\x7e])(authzid|cipher|c?nonce|digest-uri|qop|response|username)\\b"
                ".*?[^\\x21-\\x2b\\x2d-\\x7e]\\1\\b",
                G_REGEX_CASELESS | G_REGEX_DOTALL | G_REGEX_RAW, 0, NULL));
    return g_regex_match(regex, token, 0, NULL);
}

static bool is_bad_digest_token(const SaslSession *session, const char *token)
{
    /* Cyrus's client crashes on the answer to a response that it has not sent. */
    bool is_early = !session->has_spoken && g_ascii_strncasecmp(token, "rspauth=", strlen("rspauth=")) == 0;

    return session->credential == GSS_C_NO_CREDENTIAL && (is_early || repeats_directive(token));
}

bool sasl_session_step(SaslSession *session, Slice input, Slice *output, GError **error)
{
    /* Cyrus reads some tokens as C strings. */
    g_autoptr(GString) copy = g_string_new_len((const char *)input.data, (gssize)input.size);
    const char *in = input.size > 0 || session->started ? copy->str : NULL;
    const char *out = NULL;
    unsigned out_size = 0;
    bool opens = session->is_server && !session->started;
    int code;

    if (session->complete || input.size > MAX_TOKEN || is_bad_digest_token(session, copy->str))
        return fail(session, SASL_BADPROT, error);
    session->started = true;
    rc4_set_shared(true);
    if (opens)
        code = sasl_server_start(session->connection, DIGEST_MD5, NULL, 0, &out, &out_size);
    else if (session->is_server)
        code = sasl_server_step(session->connection, in, (unsigned)input.size, &out, &out_size);
    else
        code = sasl_client_step(session->connection, in, (unsigned)input.size, NULL, &out, &out_size);
    rc4_set_shared(false);
    if (code != SASL_OK && code != SASL_CONTINUE)
        return fail(session, code, error);

    session->has_spoken |= out_size > 0;
    *output = (Slice){(const uint8_t *)(out != NULL ? out : ""), out_size};
    if (opens)
        narrow_challenge(session, output);
    return code == SASL_CONTINUE || finish(session, error);
}

bool sasl_session_is_complete(const SaslSession *session)
{
    return session->complete;
}

Protection sasl_session_get_protection(const SaslSession *session)
{
    return session->agreed;
}

bool sasl_session_wrap(SaslSession *session, Slice *plain, Slice *token, GError **error)
{
    size_t room = get_number(session, SASL_MAXOUTBUF);
    const char *out = NULL;
    unsigned out_size = 0;
    Slice piece = {};

    slice_take(plain, MIN(plain->size, room), &piece);
    int code =
        sasl_encode(session->connection, (const char *)piece.data, (unsigned)piece.size, &out, &out_size);
    if (code != SASL_OK || out_size < LENGTH_SIZE)
        return fail(session, code, error);
    *token = (Slice){(const uint8_t *)out + LENGTH_SIZE, out_size - LENGTH_SIZE};
    return true;
}

bool sasl_session_unwrap(SaslSession *session, Slice token, Slice *plain, GError **error)
{
    /* The shortest token is DIGEST-MD5's trailer alone, and Cyrus assumes that it is there. */
    const size_t min_size = 16;
    uint32_t length = GUINT32_TO_BE((uint32_t)token.size);
    const char *out = NULL;
    unsigned out_size = 0;

    if (token.size < min_size || token.size > MAX_TOKEN)
        return error_set(error, NODE_ERROR_CORRUPT, "a SASL token of %zu bytes is out of range", token.size);
    if (sasl_decode(session->connection, (const char *)&length, sizeof length, &out, &out_size) != SASL_OK ||
        sasl_decode(session->connection, (const char *)token.data, (unsigned)token.size, &out, &out_size) !=
            SASL_OK)
        return error_set(error, NODE_ERROR_CORRUPT, "a SASL token failed its integrity check");
    *plain = (Slice){(const uint8_t *)out, out_size};
    return true;
}
