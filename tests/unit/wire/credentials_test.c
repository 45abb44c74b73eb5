#include "proto/ipc/credentials.h"
#include "tests/unit/wire/check.h"

#define SLICE(literal) ((Slice){(const uint8_t *)(literal), sizeof(literal) - 1})

/* One token, aliased "a", and one secret. */
static const char stored[] = "HDTS\0\1\1a\2id\2pw\4kind\016127.0.0.1:8020\1\1s\3key";

static void vints_match_hadoops(void **)
{
    const struct {
        int64_t value;
        Slice bytes;
    } cases[] = {
        {0, SLICE("\0")},
        {127, SLICE("\x7f")},
        {-112, SLICE("\x90")},
        {128, SLICE("\x8f\x80")},
        {-113, SLICE("\x87\x70")},
        {256, SLICE("\x8e\1\0")},
        {INT64_MAX, SLICE("\x88\x7f\xff\xff\xff\xff\xff\xff\xff")},
        {INT64_MIN, SLICE("\x80\x7f\xff\xff\xff\xff\xff\xff\xff")},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GByteArray) out = g_byte_array_new();
        Slice in = cases[i].bytes;
        Slice cut = {in.data, in.size - 1};
        int64_t value;

        writable_put_vint(out, cases[i].value);
        assert_int_equal(out->len, in.size);
        assert_memory_equal(out->data, in.data, in.size);
        assert_true(writable_get_vint(&in, &value));
        assert_int_equal(value, cases[i].value);
        assert_false(writable_get_vint(&cut, &value));
    }
}

static void both_formats_are_written_back_as_format_0(void **)
{
    g_autoptr(Rpc__Credentials) first = credentials_parse(SLICE(stored), NULL);
    g_autoptr(GByteArray) format_1 = g_byte_array_append(g_byte_array_new(), (const uint8_t *)"HDTS\1", 5);

    assert_non_null(first);
    frame_put_message(format_1, &first->base);
    g_autoptr(Rpc__Credentials) second = credentials_parse((Slice){format_1->data, format_1->len}, NULL);
    assert_non_null(second);

    g_autoptr(GBytes) written = credentials_serialize(second);
    assert_int_equal(g_bytes_get_size(written), sizeof stored - 1);
    assert_memory_equal(g_bytes_get_data(written, NULL), stored, sizeof stored - 1);
}

static void every_truncation_is_refused(void **)
{
    for (size_t size = 1; size < sizeof stored - 1; size++) {
        g_autoptr(GError) error = NULL;

        assert_null(credentials_parse((Slice){(const uint8_t *)stored, size}, &error));
        assert_error(error, NODE_ERROR_CORRUPT, "token storage");
    }
}

static void token_is_found_by_kind_and_address(void **)
{
    g_autoptr(Rpc__Credentials) credentials = credentials_parse(SLICE(stored), NULL);

    assert_non_null(credentials_find_token_for_host(credentials, "kind", "localhost", 8020));
    assert_null(credentials_find_token_for_host(credentials, "kind", "localhost", 8021));
    assert_null(credentials_find_token_for_host(credentials, "other", "localhost", 8020));
}

static void url_text_is_url_safe(void **)
{
    g_autoptr(Rpc__Token) token = token_parse(SLICE("\3\xff\xfe\xfb\1\xe0\0\0"), NULL);
    g_autofree char *text = token_to_url_text(token);

    assert_string_equal(text, "A__--wHgAAA");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(vints_match_hadoops),
        cmocka_unit_test(both_formats_are_written_back_as_format_0),
        cmocka_unit_test(every_truncation_is_refused),
        cmocka_unit_test(token_is_found_by_kind_and_address),
        cmocka_unit_test(url_text_is_url_safe),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
