#include "proto/ipc/rc4.h"
#include <dlfcn.h>
#include <glib.h>
#include <openssl/evp.h>

static thread_local bool is_shared;

void rc4_set_shared(bool shared)
{
    is_shared = shared;
}

#if OPENSSL_VERSION_NUMBER >= 0x30000000
#include <openssl/provider.h>

EVP_CIPHER *EVP_CIPHER_fetch(OSSL_LIB_CTX *ctx, const char *algorithm, const char *properties)
{
    static GMutex lock;
    static OSSL_LIB_CTX *legacy;
    static EVP_CIPHER *rc4;
    typeof(EVP_CIPHER_fetch) *fetch = dlsym(RTLD_NEXT, "EVP_CIPHER_fetch");

    if (!is_shared || ctx == NULL || g_strcmp0(algorithm, "RC4") != 0)
        return fetch(ctx, algorithm, properties);

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    if (legacy == NULL) {
        legacy = OSSL_LIB_CTX_new();
        if (legacy != NULL && OSSL_PROVIDER_load(legacy, "legacy") != NULL)
            rc4 = fetch(legacy, algorithm, properties);
    }
    return rc4 != NULL && EVP_CIPHER_up_ref(rc4) ? rc4 : NULL;
}
#endif
