#include "proto/hdfs/transfer_sasl.h"
#include "common/error.h"
#include "proto/hdfs/state.h"

#define SASL_MAGIC 0xDEADBEEF
#define SASL_PROTOCOL "hdfs"
#define SASL_SERVER "0"

enum {
    FIRST_UNPRIVILEGED_PORT = 1024
};

typedef Hdfs__DataTransferEncryptorMessage Step;

PROTO_AUTOPTR(Step)
PROTO_AUTOPTR(Hdfs__DataEncryptionKey)
PROTO_AUTOPTR(Hdfs__GetDataEncryptionKeyResponse)

static Slice slice_of(ProtobufCBinaryData binary)
{
    return (Slice){binary.data, binary.len};
}

/* Sends our token, feeds the DataNode's answer to the session, and leaves our next token in *token. */
static Step *exchange(Stream *stream, SaslSession *session, Slice *token, bool offer_aes, GError **error)
{
    Step ours = HDFS__DATA_TRANSFER_ENCRYPTOR_MESSAGE__INIT;
    Hdfs__CipherOption aes = HDFS__CIPHER_OPTION__INIT;
    Hdfs__CipherOption *options[] = {&aes};

    aes.suite = HDFS__CIPHER_SUITE__AES_CTR_NOPADDING;
    ours.has_payload = true;
    ours.payload = (ProtobufCBinaryData){token->size, (uint8_t *)token->data};
    ours.cipher_option = options;
    ours.n_cipher_option = offer_aes ? 1 : 0;
    if (!stream_write_message(stream, &ours.base, error))
        return NULL;

    g_autoptr(Step) theirs = stream_read_message(stream, ours.base.descriptor, error);
    if (theirs == NULL)
        return NULL;
    if (theirs->status != HDFS__DATA_TRANSFER_ENCRYPTOR_MESSAGE__DATA_TRANSFER_ENCRYPTOR_STATUS__SUCCESS) {
        error_format(error, NODE_ERROR_DENIED, "authentication was refused: %.200s",
                     theirs->message != NULL ? theirs->message : "no reason given");
        return NULL;
    }
    return sasl_session_step(session, slice_of(theirs->payload), token, error) ? g_steal_pointer(&theirs)
                                                                               : NULL;
}

/* The keys come wrapped, and named from the DataNode's side. */
static bool start_aes(Stream *stream, SaslSession *session, const Hdfs__CipherOption *option, GError **error)
{
    Slice key;

    if (option->suite != HDFS__CIPHER_SUITE__AES_CTR_NOPADDING)
        return error_set(error, NODE_ERROR_UNSUPPORTED, "the DataNode chose a cipher other than AES");
    if (!sasl_session_unwrap(session, slice_of(option->in_key), &key, error))
        return false;
    g_autoptr(GBytes) write_key = g_bytes_new(key.data, key.size);
    return sasl_session_unwrap(session, slice_of(option->out_key), &key, error) &&
           stream_start_cipher(stream, key, slice_of(option->out_iv), slice_of_bytes(write_key),
                               slice_of(option->in_iv), error);
}

/* Takes `new_session`, which is NULL if making it failed. */
static bool shake_hands(Stream *stream, SaslSession *new_session, GError **error)
{
    g_autoptr(SaslSession) session = new_session;
    const uint32_t magic = GUINT32_TO_BE(SASL_MAGIC);
    Slice token = {(const uint8_t *)"", 0};

    if (session == NULL || !stream_write(stream, &magic, sizeof magic, error))
        return false;
    g_autoptr(Step) challenge = exchange(stream, session, &token, false, error);
    if (challenge == NULL)
        return false;
    /* A DataNode takes up the offer only with privacy, and only if it is configured for AES. */
    g_autoptr(Step) verdict = exchange(stream, session, &token, true, error);
    if (verdict == NULL)
        return false;
    if (!sasl_session_is_complete(session))
        return error_set(error, NODE_ERROR_DENIED, "the DataNode did not prove its identity");

    Protection level = sasl_session_get_protection(session);
    if (level == PROTECTION_PRIVACY && verdict->n_cipher_option > 0)
        return start_aes(stream, session, verdict->cipher_option[0], error);
    if (level != PROTECTION_AUTHENTICATION)
        stream_start_wrapping(stream, g_steal_pointer(&session));
    return true;
}

static void set_cached_key(NameNode *namenode, const Hdfs__DataEncryptionKey *key)
{
    g_mutex_lock(&namenode->lock);
    g_clear_pointer(&namenode->transfer_key, proto_free_Hdfs__DataEncryptionKey);
    namenode->transfer_key = key != NULL ? proto_copy(&key->base) : NULL;
    g_mutex_unlock(&namenode->lock);
}

static Hdfs__DataEncryptionKey *get_key(NameNode *namenode, const Caller *caller, Cancel *cancel,
                                        GError **error)
{
    Hdfs__GetDataEncryptionKeyRequest request = HDFS__GET_DATA_ENCRYPTION_KEY_REQUEST__INIT;
    Hdfs__DataEncryptionKey *key = NULL;

    g_mutex_lock(&namenode->lock);
    if (namenode->transfer_key != NULL &&
        namenode->transfer_key->expiry_date > (uint64_t)g_get_real_time() / 1000)
        key = proto_copy(&namenode->transfer_key->base);
    g_mutex_unlock(&namenode->lock);
    if (key != NULL)
        return key;

    g_autoptr(Hdfs__GetDataEncryptionKeyResponse) response =
        namenode_call(namenode, caller, "getDataEncryptionKey", &request.base,
                      &hdfs__get_data_encryption_key_response__descriptor, cancel, NULL, error);
    if (response == NULL)
        return NULL;
    if (response->data_encryption_key == NULL)
        error_format(error, NODE_ERROR_FAILED, "the NameNode demands encrypted transfers but gives no key");
    set_cached_key(namenode, response->data_encryption_key);
    return g_steal_pointer(&response->data_encryption_key);
}

static bool secure_with_key(Stream *stream, NameNode *namenode, const Caller *caller, Cancel *cancel,
                            GError **error)
{
    g_autoptr(Hdfs__DataEncryptionKey) key = get_key(namenode, caller, cancel, error);
    if (key == NULL)
        return false;

    g_autofree char *nonce = g_base64_encode(key->nonce.data, key->nonce.len);
    g_autofree char *user = g_strdup_printf("%d %s %s", (int32_t)key->key_id, key->block_pool_id, nonce);
    g_autofree char *password = g_base64_encode(key->encryption_key.data, key->encryption_key.len);
    SaslSession *session =
        sasl_session_new_digest_client(SASL_PROTOCOL, SASL_SERVER, user, password, PROTECTION_PRIVACY, error);
    if (shake_hands(stream, session, error))
        return true;
    /* The DataNode may no longer know the key. */
    set_cached_key(namenode, NULL);
    return false;
}

bool transfer_sasl_secure(Stream *stream, NameNode *namenode, const Caller *caller, uint16_t port,
                          const Rpc__Token *block_token, Cancel *cancel, GError **error)
{
    const Hdfs *hdfs = namenode->hdfs;
    g_autoptr(Hdfs__FsServerDefaults) defaults = namenode_get_defaults(namenode, caller, cancel, error);

    if (defaults == NULL)
        return false;
    if (defaults->encrypt_data_transfer)
        return secure_with_key(stream, namenode, caller, cancel, error);
    /* Only a NameNode without security gives out empty block tokens. */
    if (!security_uses_kerberos(hdfs->security) || hdfs->transfer_protection == 0 ||
        port < FIRST_UNPRIVILEGED_PORT || block_token->identifier.len == 0)
        return true;
    return shake_hands(stream,
                       sasl_session_new_token_client(SASL_PROTOCOL, SASL_SERVER, block_token,
                                                     hdfs->transfer_protection, error),
                       error);
}
