#include "proto/ipc/cipher.h"
#include "common/error.h"
#include <openssl/evp.h>

static const EVP_CIPHER *get_algorithm(size_t key_size)
{
    switch (key_size) {
    case 16:
        return EVP_aes_128_ctr();
    case 24:
        return EVP_aes_192_ctr();
    case 32:
        return EVP_aes_256_ctr();
    default:
        return NULL;
    }
}

Cipher *cipher_new(Slice key, Slice iv, uint64_t offset, GError **error)
{
    const EVP_CIPHER *algorithm = get_algorithm(key.size);
    uint8_t counter[CIPHER_BLOCK_SIZE];
    uint64_t carry = offset / CIPHER_BLOCK_SIZE;

    if (algorithm == NULL || iv.size != sizeof counter) {
        error_format(error, NODE_ERROR_CORRUPT, "AES cannot use a key of %zu bytes with an IV of %zu",
                     key.size, iv.size);
        return NULL;
    }
    for (size_t i = sizeof counter; i-- > 0; carry >>= 8) {
        carry += iv.data[i];
        counter[i] = (uint8_t)carry;
    }

    g_autoptr(Cipher) cipher = EVP_CIPHER_CTX_new();
    if (cipher == NULL || EVP_EncryptInit_ex(cipher, algorithm, NULL, key.data, counter) != 1) {
        error_format(error, NODE_ERROR_FAILED, "OpenSSL cannot start AES-CTR");
        return NULL;
    }
    cipher_apply(cipher, counter, counter, offset % CIPHER_BLOCK_SIZE);
    return g_steal_pointer(&cipher);
}

void cipher_free(Cipher *cipher)
{
    EVP_CIPHER_CTX_free(cipher);
}

void cipher_apply(Cipher *cipher, const void *in, void *out, size_t size)
{
    int produced = 0;

    if (size > INT_MAX || EVP_EncryptUpdate(cipher, out, &produced, in, (int)size) != 1)
        g_error("AES-CTR failed on %zu bytes", size);
}
