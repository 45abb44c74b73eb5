#include "nmd/web/keystore.h"
#include "common/error.h"
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>
#include <string.h>

#define LOCATION_KEY "ssl.server.keystore.location"
#define PASSWORD_KEY "ssl.server.keystore.password"
#define JKS_MAGIC 0xfeedfeedU

enum {
    JKS_PRIVATE_KEY = 1,
    SHA1_SIZE = 20,
};

typedef struct {
    EVP_PKEY *key;
    STACK_OF(X509) * chain;
} Keys;

static void keys_clear(Keys *keys)
{
    EVP_PKEY_free(keys->key);
    sk_X509_pop_free(keys->chain, X509_free);
    ERR_clear_error();
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Keys, keys_clear)

/* Once a read has run past the end, `next` is NULL and every number is 0. */
typedef struct {
    const uint8_t *next;
    size_t left;
} Input;

static const uint8_t *take(Input *input, size_t size)
{
    const uint8_t *bytes = input->next;

    if (bytes == NULL || size > input->left) {
        input->next = NULL;
        return NULL;
    }
    *input = (Input){bytes + size, input->left - size};
    return bytes;
}

static uint32_t take_number(Input *input, size_t size)
{
    const uint8_t *bytes = take(input, size);
    uint32_t number = 0;

    for (size_t i = 0; bytes != NULL && i < size; i++)
        number = number << 8 | bytes[i];
    return number;
}

static Input take_sized(Input *input, size_t length_size)
{
    size_t size = take_number(input, length_size);
    const uint8_t *bytes = take(input, size);

    return (Input){bytes, bytes != NULL ? size : 0};
}

/* SHA-1 of the password in UTF-16BE, and then the bytes. */
static void hash_with_password(const char *password, const uint8_t *bytes, size_t size, uint8_t *digest)
{
    g_autoptr(GChecksum) sha1 = g_checksum_new(G_CHECKSUM_SHA1);
    g_autofree gunichar2 *units = g_utf8_to_utf16(password, -1, NULL, NULL, NULL);
    size_t digest_size = SHA1_SIZE;

    for (const gunichar2 *unit = units; unit != NULL && *unit != 0; unit++)
        g_checksum_update(sha1, (const uint8_t[]){*unit >> 8, *unit & 0xff}, 2);
    g_checksum_update(sha1, bytes, (gssize)size);
    g_checksum_get_digest(sha1, digest, &digest_size);
}

/* A JKS key is a salt, PKCS #8 under a stream of chained hashes, and a hash of the plain text. */
static EVP_PKEY *decrypt_jks_key(const ASN1_OCTET_STRING *sealed, const char *password)
{
    const uint8_t *bytes = ASN1_STRING_get0_data(sealed);
    uint8_t pad[SHA1_SIZE];

    if (ASN1_STRING_length(sealed) <= 2 * SHA1_SIZE)
        return NULL;
    size_t size = (size_t)ASN1_STRING_length(sealed) - 2 * SHA1_SIZE;
    g_autofree uint8_t *plain = g_malloc(size);
    memcpy(pad, bytes, SHA1_SIZE);
    for (size_t i = 0; i < size; i++) {
        if (i % SHA1_SIZE == 0)
            hash_with_password(password, pad, SHA1_SIZE, pad);
        plain[i] = bytes[SHA1_SIZE + i] ^ pad[i % SHA1_SIZE];
    }
    hash_with_password(password, plain, size, pad);
    const uint8_t *next = plain;
    bool right = memcmp(pad, bytes + SHA1_SIZE + size, SHA1_SIZE) == 0;
    EVP_PKEY *key = right ? d2i_AutoPrivateKey(NULL, &next, (long)size) : NULL;
    OPENSSL_cleanse(plain, size);
    return key;
}

static Input take_jks_certificate(Input *input)
{
    take_sized(input, 2); /* its type */
    return take_sized(input, 4);
}

static bool read_jks_key(Input *input, const char *password, Keys *keys)
{
    Input sealed = take_sized(input, 4);
    X509_SIG *envelope = sealed.next != NULL ? d2i_X509_SIG(NULL, &sealed.next, (long)sealed.left) : NULL;
    const ASN1_OCTET_STRING *content = NULL;

    if (envelope == NULL)
        return false;
    X509_SIG_get0(envelope, NULL, &content);
    keys->key = decrypt_jks_key(content, password);
    X509_SIG_free(envelope);
    keys->chain = sk_X509_new_null();
    for (uint32_t count = take_number(input, 4); count > 0; count--) {
        Input der = take_jks_certificate(input);
        X509 *certificate = der.next != NULL ? d2i_X509(NULL, &der.next, (long)der.left) : NULL;
        if (certificate == NULL)
            return false;
        sk_X509_push(keys->chain, certificate);
    }
    return keys->key != NULL && sk_X509_num(keys->chain) > 0;
}

static bool read_jks(Input input, const char *password, Keys *keys)
{
    take(&input, 8); /* the magic number and the version */
    for (uint32_t count = take_number(&input, 4); count > 0 && input.next != NULL; count--) {
        uint32_t kind = take_number(&input, 4);
        take_sized(&input, 2); /* the alias */
        take(&input, 8);       /* the date */
        if (kind == JKS_PRIVATE_KEY)
            return read_jks_key(&input, password, keys);
        take_jks_certificate(&input);
    }
    return false;
}

static bool read_pkcs12(Input input, const char *password, Keys *keys)
{
    PKCS12 *store = d2i_PKCS12(NULL, &input.next, (long)input.left);
    X509 *leaf = NULL;
    bool parsed = store != NULL && PKCS12_parse(store, password, &keys->key, &leaf, &keys->chain) == 1;

    PKCS12_free(store);
    if (leaf == NULL)
        return false;
    if (keys->chain == NULL)
        keys->chain = sk_X509_new_null();
    sk_X509_unshift(keys->chain, leaf);
    return parsed && keys->key != NULL;
}

static char *take_text(BIO *memory)
{
    char *bytes = NULL;
    long size = BIO_get_mem_data(memory, &bytes);
    char *text = g_strndup(bytes, (size_t)size);

    BIO_free(memory);
    return text;
}

static NmTlsIdentity *encode(const Keys *keys)
{
    NmTlsIdentity *identity = g_new(NmTlsIdentity, 1);
    BIO *key = BIO_new(BIO_s_mem()), *certificates = BIO_new(BIO_s_mem());

    /* Java leaves the public point out of an EC key, and GnuTLS needs it. */
    if (EVP_PKEY_is_a(keys->key, "EC"))
        EVP_PKEY_set_int_param(keys->key, OSSL_PKEY_PARAM_EC_INCLUDE_PUBLIC, 1);
    PEM_write_bio_PrivateKey(key, keys->key, NULL, NULL, 0, NULL, NULL);
    for (int i = 0; i < sk_X509_num(keys->chain); i++)
        PEM_write_bio_X509(certificates, sk_X509_value(keys->chain, i));
    *identity = (NmTlsIdentity){.key = take_text(key), .certificates = take_text(certificates)};
    return identity;
}

static bool read_keys(const Conf *ssl, Keys *keys, GError **error)
{
    const char *path = conf_get(ssl, LOCATION_KEY, NULL), *password = conf_get_raw(ssl, PASSWORD_KEY, NULL);
    g_autoptr(GError) cause = NULL;
    g_autofree char *bytes = NULL;
    size_t size = 0;

    if (path == NULL || password == NULL)
        return conf_reject(ssl, path == NULL ? LOCATION_KEY : PASSWORD_KEY, error,
                           "HTTPS needs it in ssl-server.xml (credential providers are not read)");
    if (!g_file_get_contents(path, &bytes, &size, &cause))
        return conf_reject(ssl, LOCATION_KEY, error, "%s", cause->message);

    Input input = {(const uint8_t *)bytes, size}, start = input;
    if (take_number(&start, 4) == JKS_MAGIC
            ? read_jks(input, conf_get_raw(ssl, "ssl.server.keystore.keypassword", password), keys)
            : read_pkcs12(input, password, keys))
        return true;
    return conf_reject(ssl, LOCATION_KEY, error,
                       "the password is wrong, or %s is not a JKS or PKCS #12 keystore with a key", path);
}

NmTlsIdentity *nm_tls_identity_load(const Conf *conf, GError **error)
{
    g_autoptr(Conf) ssl =
        conf_load_file(conf, conf_get(conf, "hadoop.ssl.server.conf", "ssl-server.xml"), error);
    g_auto(Keys) keys = {};

    return ssl != NULL && read_keys(ssl, &keys, error) ? encode(&keys) : NULL;
}

void nm_tls_identity_free(NmTlsIdentity *identity)
{
    if (identity == NULL)
        return;
    g_free(identity->key);
    g_free(identity->certificates);
    g_free(identity);
}
