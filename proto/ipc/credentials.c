#include "proto/ipc/credentials.h"
#include "common/error.h"
#include "proto/ipc/address.h"
#include <string.h>

static const char magic[4] = {'H', 'D', 'T', 'S'};

enum {
    FORMAT_WRITABLE = 0,
    FORMAT_PROTOBUF = 1,
};

/* Messages built here are freed by protobuf-c. That calls free(), which also releases GLib's allocations. */
static bool get_binary(Slice *in, ProtobufCBinaryData *binary)
{
    Slice bytes;

    if (!writable_get_bytes(in, &bytes))
        return false;
    *binary = (ProtobufCBinaryData){.len = bytes.size, .data = g_malloc(bytes.size)};
    if (bytes.size > 0)
        memcpy(binary->data, bytes.data, bytes.size);
    return true;
}

static Rpc__Token *get_token(Slice *in)
{
    g_autoptr(Rpc__Token) token = g_new(Rpc__Token, 1);

    rpc__token__init(token);
    if (!get_binary(in, &token->identifier) || !get_binary(in, &token->password))
        return NULL;
    token->kind = writable_get_text(in);
    token->service = writable_get_text(in);
    return token->kind != NULL && token->service != NULL ? g_steal_pointer(&token) : NULL;
}

Rpc__Token *token_parse(Slice bytes, GError **error)
{
    Rpc__Token *token = get_token(&bytes);

    if (token == NULL)
        error_format(error, NODE_ERROR_CORRUPT, "malformed token");
    return token;
}

void token_put(GByteArray *out, const Rpc__Token *token)
{
    writable_put_bytes(out, token->identifier.data, token->identifier.len);
    writable_put_bytes(out, token->password.data, token->password.len);
    writable_put_text(out, token->kind);
    writable_put_text(out, token->service);
}

char *token_to_url_text(const Rpc__Token *token)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();

    token_put(bytes, token);
    char *text = g_base64_encode(bytes->data, bytes->len);
    text[strcspn(text, "=")] = '\0';
    return g_strdelimit(g_strdelimit(text, "+", '-'), "/", '_');
}

static bool get_entry(Slice *in, bool is_token, Rpc__CredentialsKV *entry)
{
    entry->alias = writable_get_text(in);
    if (entry->alias == NULL)
        return false;
    if (is_token)
        entry->token = get_token(in);
    else
        entry->has_secret = get_binary(in, &entry->secret);
    return entry->token != NULL || entry->has_secret;
}

static bool get_entries(Slice *in, bool are_tokens, size_t *n_entries, Rpc__CredentialsKV ***entries)
{
    int64_t count;

    if (!writable_get_vint(in, &count) || count < 0 || (uint64_t)count > in->size)
        return false;
    *entries = g_new(Rpc__CredentialsKV *, (size_t)count);
    while (*n_entries < (size_t)count) {
        Rpc__CredentialsKV *entry = g_new(Rpc__CredentialsKV, 1);

        rpc__credentials_kv__init(entry);
        (*entries)[(*n_entries)++] = entry;
        if (!get_entry(in, are_tokens, entry))
            return false;
    }
    return true;
}

static Rpc__Credentials *new_credentials(void)
{
    Rpc__Credentials *credentials = g_new(Rpc__Credentials, 1);

    rpc__credentials__init(credentials);
    return credentials;
}

static Rpc__Credentials *parse_writable(Slice in)
{
    g_autoptr(Rpc__Credentials) credentials = new_credentials();

    if (!get_entries(&in, true, &credentials->n_tokens, &credentials->tokens) ||
        !get_entries(&in, false, &credentials->n_secrets, &credentials->secrets))
        return NULL;
    return g_steal_pointer(&credentials);
}

static Rpc__Credentials *parse_protobuf(Slice in)
{
    g_autoptr(Rpc__Credentials) credentials = frame_get_message(&in, &rpc__credentials__descriptor, NULL);

    for (size_t i = 0; credentials != NULL && i < credentials->n_tokens; i++)
        if (credentials->tokens[i]->token == NULL)
            return NULL;
    return g_steal_pointer(&credentials);
}

Rpc__Credentials *credentials_parse(Slice bytes, GError **error)
{
    Slice header;

    if (bytes.size == 0)
        return new_credentials();
    if (!slice_take(&bytes, sizeof magic + 1, &header) || memcmp(header.data, magic, sizeof magic) != 0) {
        error_format(error, NODE_ERROR_CORRUPT, "Bad header found in token storage");
        return NULL;
    }
    uint8_t format = header.data[sizeof magic];
    if (format != FORMAT_WRITABLE && format != FORMAT_PROTOBUF) {
        error_format(error, NODE_ERROR_CORRUPT, "token storage has the unknown format %u", format);
        return NULL;
    }
    Rpc__Credentials *credentials = format == FORMAT_WRITABLE ? parse_writable(bytes) : parse_protobuf(bytes);
    if (credentials == NULL)
        error_format(error, NODE_ERROR_CORRUPT, "token storage is malformed or cut short");
    return credentials;
}

GBytes *credentials_serialize(const Rpc__Credentials *credentials)
{
    GByteArray *out = g_byte_array_new();
    const uint8_t format = FORMAT_WRITABLE;

    g_byte_array_append(out, (const uint8_t *)magic, sizeof magic);
    g_byte_array_append(out, &format, 1);
    writable_put_vint(out, (int64_t)credentials->n_tokens);
    for (size_t i = 0; i < credentials->n_tokens; i++) {
        writable_put_text(out, credentials->tokens[i]->alias);
        token_put(out, credentials->tokens[i]->token);
    }
    writable_put_vint(out, (int64_t)credentials->n_secrets);
    for (size_t i = 0; i < credentials->n_secrets; i++) {
        writable_put_text(out, credentials->secrets[i]->alias);
        writable_put_bytes(out, credentials->secrets[i]->secret.data, credentials->secrets[i]->secret.len);
    }
    return g_byte_array_free_to_bytes(out);
}

const Rpc__Token *credentials_find_token(const Rpc__Credentials *credentials, const char *kind,
                                         const char *service)
{
    for (size_t i = 0; i < credentials->n_tokens; i++) {
        const Rpc__Token *token = credentials->tokens[i]->token;

        if (g_str_equal(token->kind, kind) && (service == NULL || g_str_equal(token->service, service)))
            return token;
    }
    return NULL;
}

const Rpc__Token *credentials_find_token_for_host(const Rpc__Credentials *credentials, const char *kind,
                                                  const char *host, uint16_t port)
{
    if (credentials_find_token(credentials, kind, NULL) == NULL)
        return NULL;

    g_autofree char *by_name = g_strdup_printf("%s:%u", host, port);
    const Rpc__Token *token = credentials_find_token(credentials, kind, by_name);
    if (token != NULL)
        return token;

    g_auto(GStrv) numbers = address_get_numbers(host);
    for (char **number = numbers; token == NULL && *number != NULL; number++) {
        g_autofree char *by_number = g_strdup_printf("%s:%u", *number, port);
        token = credentials_find_token(credentials, kind, by_number);
    }
    return token;
}
