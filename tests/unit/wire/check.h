/* cmocka, and what the tests in this folder share. */
#pragma once
#include "common/error.h"
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

static inline void assert_error(const GError *error, NodeError code, const char *text)
{
    if (!error_is(error, code) || strstr(error->message, text) == NULL)
        fail_msg("wanted error %d with \"%s\", got: %s", code, text, error != NULL ? error->message : "none");
}

static inline GBytes *random_bytes(size_t size, uint32_t seed)
{
    g_autoptr(GRand) generator = g_rand_new_with_seed(seed);
    uint8_t *bytes = g_malloc(size);

    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)g_rand_int(generator);
    return g_bytes_new_take(bytes, size);
}
