/* AES in counter mode, where encrypting and decrypting are the same. One thread at a time. */
#pragma once
#include "proto/ipc/writable.h"

typedef struct evp_cipher_ctx_st Cipher;

enum {
    CIPHER_BLOCK_SIZE = 16
};

/* Starts at byte `offset` of the stream whose first counter is `iv`. */
Cipher *cipher_new(Slice key, Slice iv, uint64_t offset, GError **error);
void cipher_free(Cipher *cipher);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Cipher, cipher_free)

/* `in` and `out` may be the same. */
void cipher_apply(Cipher *cipher, const void *in, void *out, size_t size);
