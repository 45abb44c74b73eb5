/* Reads the input as a token and as Credentials. What is accepted must survive being written and read again.
 */
#include "proto/ipc/credentials.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(Rpc__Token) token = token_parse((Slice){data, size}, NULL);
    g_autoptr(Rpc__Credentials) credentials = credentials_parse((Slice){data, size}, NULL);

    if (token != NULL)
        g_free(token_to_url_text(token));
    if (credentials == NULL)
        return 0;

    g_autoptr(GBytes) written = credentials_serialize(credentials);
    g_autoptr(Rpc__Credentials) again = credentials_parse(slice_of_bytes(written), NULL);
    g_assert(again != NULL && again->n_tokens == credentials->n_tokens);
    g_autoptr(GBytes) rewritten = credentials_serialize(again);
    g_assert(g_bytes_equal(written, rewritten));
    return 0;
}
