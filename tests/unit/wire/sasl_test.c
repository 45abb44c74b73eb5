#include "common/error.h"
#include "proto/ipc/sasl.h"
#include "tests/unit/wire/check.h"
#include <malloc.h>

typedef struct {
    SaslSession *client, *server;
} Pair;

static void pair_clear(Pair *pair)
{
    sasl_session_free(pair->client);
    sasl_session_free(pair->server);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Pair, pair_clear)

static GBytes *get_password(void *, Slice identifier, GError **error)
{
    if (identifier.size == 5 && memcmp(identifier.data, "known", 5) == 0)
        return g_bytes_new_static("secret", 6);
    error_format(error, NODE_ERROR_NOT_FOUND, "no such key");
    return NULL;
}

static bool shake_hands(Pair *pair, const char *identifier, const char *password, Protection client_accepts,
                        Protection server_accepts, GError **error)
{
    Rpc__Token token = {.identifier = {strlen(identifier), (uint8_t *)identifier},
                        .password = {strlen(password), (uint8_t *)password}};
    Slice message = {};

    pair->server = sasl_session_new_server(server_accepts, get_password, NULL, NULL);
    pair->client = sasl_session_new_token_client("", "default", &token, client_accepts, NULL);
    assert_non_null(pair->server);
    assert_non_null(pair->client);
    while (!sasl_session_is_complete(pair->client))
        if (!sasl_session_step(pair->server, message, &message, error) ||
            !sasl_session_step(pair->client, message, &message, error))
            return false;
    return sasl_session_is_complete(pair->server);
}

static void strongest_common_level_is_agreed(void **)
{
    const Protection all = PROTECTION_AUTHENTICATION | PROTECTION_INTEGRITY | PROTECTION_PRIVACY;
    const Protection cases[][3] = {
        {PROTECTION_AUTHENTICATION, all, PROTECTION_AUTHENTICATION},
        {all, PROTECTION_INTEGRITY, PROTECTION_INTEGRITY},
        {PROTECTION_PRIVACY, PROTECTION_PRIVACY, PROTECTION_PRIVACY},
        {all, all, PROTECTION_PRIVACY},
        {PROTECTION_AUTHENTICATION | PROTECTION_INTEGRITY, PROTECTION_AUTHENTICATION | PROTECTION_PRIVACY,
         PROTECTION_AUTHENTICATION},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(Pair) pair = {};

        assert_true(shake_hands(&pair, "known", "secret", cases[i][0], cases[i][1], NULL));
        assert_int_equal(sasl_session_get_protection(pair.client), cases[i][2]);
        assert_int_equal(sasl_session_get_protection(pair.server), cases[i][2]);
    }
}

static void peers_without_a_common_level_are_refused(void **)
{
    g_auto(Pair) pair = {};
    g_autoptr(GError) error = NULL;

    assert_false(
        shake_hands(&pair, "known", "secret", PROTECTION_PRIVACY, PROTECTION_AUTHENTICATION, &error));
    assert_error(error, NODE_ERROR_DENIED, "No common protection layer");
}

static void wrong_password_is_denied(void **)
{
    g_auto(Pair) pair = {};
    g_autoptr(GError) error = NULL;

    assert_false(shake_hands(&pair, "known", "guess", PROTECTION_PRIVACY, PROTECTION_PRIVACY, &error));
    assert_error(error, NODE_ERROR_DENIED, "DIGEST-MD5");
}

static void repeated_directive_is_denied(void **)
{
    Rpc__Token token = {.identifier = {5, (uint8_t *)"known"}, .password = {6, (uint8_t *)"secret"}};
    g_auto(Pair) pair = {
        sasl_session_new_token_client("", "default", &token, PROTECTION_AUTHENTICATION, NULL),
        sasl_session_new_server(PROTECTION_AUTHENTICATION, get_password, NULL, NULL)};
    Slice message = {};

    assert_true(sasl_session_step(pair.server, message, &message, NULL));
    assert_true(sasl_session_step(pair.client, message, &message, NULL));
    g_autofree char *twice = g_strdup_printf("CNonce =\"x\",%.*s", (int)message.size, message.data);

    assert_false(sasl_session_step(pair.server, (Slice){(uint8_t *)twice, strlen(twice)}, &message, NULL));
}

static void unknown_token_gives_the_callbacks_error(void **)
{
    g_auto(Pair) pair = {};
    g_autoptr(GError) error = NULL;

    assert_false(
        shake_hands(&pair, "other", "", PROTECTION_AUTHENTICATION, PROTECTION_AUTHENTICATION, &error));
    assert_error(error, NODE_ERROR_NOT_FOUND, "no such key");
}

static void wrapped_data_arrives_unless_altered(void **)
{
    for (Protection level = PROTECTION_INTEGRITY; level <= PROTECTION_PRIVACY; level *= 2) {
        g_auto(Pair) pair = {};
        g_autoptr(GBytes) data = random_bytes(200000, 1);
        Slice sent = slice_of_bytes(data);
        Slice token;
        Slice received;

        assert_true(shake_hands(&pair, "known", "secret", level, level, NULL));
        assert_true(sasl_session_wrap(pair.client, &sent, &token, NULL));
        assert_int_equal(memcmp(token.data, slice_of_bytes(data).data, 100) == 0,
                         level == PROTECTION_INTEGRITY);
        assert_true(sasl_session_unwrap(pair.server, token, &received, NULL));
        assert_int_equal(received.size, 200000);
        assert_memory_equal(received.data, slice_of_bytes(data).data, received.size);

        assert_true(sasl_session_wrap(pair.server, &received, &token, NULL));
        ((uint8_t *)token.data)[7] ^= 1;
        assert_false(sasl_session_unwrap(pair.client, token, &received, NULL));
    }
}

static void private_sessions_leave_no_memory_behind(void **)
{
    size_t used[12];

    for (size_t i = 0; i < G_N_ELEMENTS(used); i++) {
        Pair pair = {};

        assert_true(shake_hands(&pair, "known", "secret", PROTECTION_PRIVACY, PROTECTION_PRIVACY, NULL));
        pair_clear(&pair);
        used[i] = mallinfo2().uordblks;
    }
    assert_true(used[G_N_ELEMENTS(used) - 1] < used[3] + 100000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strongest_common_level_is_agreed),
        cmocka_unit_test(peers_without_a_common_level_are_refused),
        cmocka_unit_test(wrong_password_is_denied),
        cmocka_unit_test(repeated_directive_is_denied),
        cmocka_unit_test(unknown_token_gives_the_callbacks_error),
        cmocka_unit_test(wrapped_data_arrives_unless_altered),
        cmocka_unit_test(private_sessions_leave_no_memory_behind),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
