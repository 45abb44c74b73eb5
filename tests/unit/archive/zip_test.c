#include "locfs/archive/zip.h"
#include "tests/unit/archive/fixture.h"
#include <string.h>
#include <zlib.h>

#define DOS_TIME(year, month, day, hour, minute) \
    ((uint32_t)((year) - 1980) << 25 | (month) << 21 | (day) << 16 | (hour) << 11 | (minute) << 5)
#define MAKE_ZIP(...) make_zip((const Member[]){__VA_ARGS__, {NULL}})

enum {
    DEFLATED = 8,
    ENCRYPTED = 1,
    DESCRIPTOR = 8,
};

typedef struct {
    const char *name, *text;
    unsigned method, flags;
    uint32_t time;
    const char *extra;
    unsigned extra_length;
    const unsigned *blocks; /* sizes of stored deflate blocks, of which the last repeats; ends with 0 */
} Member;

static void put(GByteArray *out, uint64_t number, unsigned size)
{
    uint64_t little = GUINT64_TO_LE(number);
    g_byte_array_append(out, (const uint8_t *)&little, size);
}

static GByteArray *pack(const Member *member)
{
    GByteArray *out = g_byte_array_new();
    const char *text = member->text;
    size_t left = strlen(text);

    for (const unsigned *block = member->blocks; block != NULL; block += block[1] != 0) {
        size_t size = MIN(left, *block);
        put(out, size < *block, 1);
        put(out, size, 2);
        put(out, ~size, 2);
        g_byte_array_append(out, (const uint8_t *)text, size);
        if (size < *block)
            return out;
        text += size;
        left -= size;
    }
    if (member->method == DEFLATED)
        append_deflated(out, text, left, 6, -15);
    else
        append_text(out, text);
    return out;
}

static void put_totals(GByteArray *out, const char *text, size_t packed_size)
{
    put(out, crc32(0, (const uint8_t *)text, strlen(text)), 4);
    put(out, packed_size, 4);
    put(out, strlen(text), 4);
}

/* A central header if local_offset is not negative. */
static void put_header(GByteArray *out, const Member *member, size_t packed_size, int64_t local_offset)
{
    bool blank = local_offset < 0 && (member->flags & DESCRIPTOR);

    append_text(out, local_offset < 0 ? "PK\3\4" : "PK\1\2");
    put(out, 0x140014, local_offset < 0 ? 2 : 4);
    put(out, member->flags | member->method << 16, 4);
    put(out, member->time, 4);
    put_totals(out, blank ? "" : member->text, blank ? 0 : packed_size);
    put(out, strlen(member->name) | member->extra_length << 16, 4);
    if (local_offset >= 0) {
        put(out, 0, 6);
        put(out, (uint64_t)local_offset << 32, 8);
    }
    append_text(out, member->name);
    g_byte_array_append(out, (const uint8_t *)member->extra, member->extra_length);
}

static GByteArray *make_zip(const Member *members)
{
    GByteArray *out = g_byte_array_new();
    g_autoptr(GByteArray) directory = g_byte_array_new();
    unsigned count = 0;

    for (const Member *member = members; member->name != NULL; member++, count++) {
        g_autoptr(GByteArray) packed = pack(member);
        put_header(directory, member, packed->len, out->len);
        put_header(out, member, packed->len, -1);
        g_byte_array_append(out, packed->data, packed->len);
        if (member->flags & DESCRIPTOR) {
            append_text(out, count % 2 == 0 ? "PK\7\10" : "");
            put_totals(out, member->text, packed->len);
        }
    }
    uint64_t start = out->len;
    g_byte_array_append(out, directory->data, directory->len);
    append_text(out, "PK\5\6");
    put(out, (uint64_t)(count | count << 16) << 32, 8);
    put(out, directory->len | start << 32, 8);
    put(out, 7, 2);
    append_text(out, "comment");
    return out;
}

static uint8_t *find_text(const GByteArray *zip, const char *text)
{
    uint8_t *found = memmem(zip->data, zip->len, text, strlen(text));

    assert_non_null(found);
    return found;
}

static GByteArray *drop_directory(GByteArray *zip)
{
    return g_byte_array_set_size(zip, find_text(zip, "PK\1\2") - zip->data);
}

typedef struct {
    Index *index;
    int fd;
    bool streamed;
    GError *error;
} Result;

static void result_clear(Result *result)
{
    g_clear_pointer(&result->index, index_free);
    g_clear_error(&result->error);
    fd_clear(&result->fd);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Result, result_clear)

/* Chooses between the directory and a stream as locfs does. */
static Result read_as(Indexer *indexer, const GByteArray *zip, IndexerOptions options)
{
    Result result = {.fd = open_bytes(zip)};
    ByteRange directory;

    options.size = zip->len;
    options.max_expanded_bytes = 1 << 20;
    result.streamed = !zip_find_directory(result.fd, zip->len, &directory, NULL);
    if (result.streamed) {
        fd_clear(&result.fd);
        result.fd = open_bytes(NULL);
        result.index = index_stream(indexer, &options, zip, 100, result.fd, &result.error);
    } else {
        result.index = indexer_read_zip(indexer, &options, result.fd, NULL, &result.error);
    }
    return result;
}

static Result read_zip(Indexer *indexer, const GByteArray *zip)
{
    return read_as(indexer, zip, (IndexerOptions){.format = ARCHIVE_ZIP});
}

static void assert_gives(Indexer *indexer, const GByteArray *zip, bool streamed, const char *expected)
{
    g_auto(Result) result = read_zip(indexer, zip);

    assert_tree(result.index, result.fd, expected);
    assert_int_equal(result.streamed, streamed);
}

/* Takes the zip, and tries it with and without its directory. */
static void assert_refused(Indexer *indexer, GByteArray *zip, NodeError code, const char *text)
{
    g_auto(Result) listed = read_zip(indexer, zip), streamed = read_zip(indexer, drop_directory(zip));

    assert_error(listed.error, code, text);
    assert_error(streamed.error, code, text);
    g_byte_array_unref(zip);
}

static void the_directory_and_the_stream_give_the_same_tree(void **state)
{
    g_autoptr(GByteArray) zip = MAKE_ZIP({"a", "old"}, {"empty/", ""}, {"d/b", "two", DEFLATED, DESCRIPTOR},
                                         {"/e", "", DEFLATED, DESCRIPTOR}, {"win\\c", "three", DEFLATED},
                                         {"d/x\\y", "4"}, {"d/../a", "new"});
    const char *expected = "a=new d/ d/b=two d/x\\y=4 e= win/ win/c=three";

    assert_gives(*state, zip, false, expected);
    append_text(zip, "trailing bytes");
    assert_gives(*state, zip, true, expected);
    assert_gives(*state, drop_directory(zip), true, expected);
}

static void a_script_may_precede_the_zip(void **state)
{
    g_autoptr(GByteArray) zip = MAKE_ZIP({"a", "one"}, {"b", "two", DEFLATED, DESCRIPTOR});

    assert_gives(*state, g_byte_array_prepend(zip, (const uint8_t *)"#!/bin/sh\n", 10), true, "a=one b=two");
}

static void a_zip_cut_after_a_stored_jar_is_not_taken_for_that_jar(void **state)
{
    g_autoptr(GByteArray) inner = MAKE_ZIP({"inner", "1"});
    g_autofree char *room = g_strnfill(inner->len + 10, '#');
    g_autoptr(GByteArray) zip = MAKE_ZIP({"lib.jar", room});

    g_byte_array_set_size(zip, find_text(zip, room) - zip->data);
    g_auto(Result) result = read_zip(*state, g_byte_array_append(zip, inner->data, inner->len));
    assert_error(result.error, NODE_ERROR_CORRUPT, "member \"lib.jar\": the zip is truncated");
}

static void every_cut_inside_a_member_is_refused(void **state)
{
    g_autoptr(GByteArray) zip = drop_directory(MAKE_ZIP({"a", "some text", DEFLATED, DESCRIPTOR}));

    while (zip->len > 0) {
        g_auto(Result) result = read_zip(*state, g_byte_array_set_size(zip, zip->len - 1));
        assert_error(result.error, NODE_ERROR_CORRUPT, "");
    }
}

static void unreadable_members_are_refused_by_name(void **state)
{
    g_autofree char *large = g_strnfill((1 << 20) + 1, 'x');

    assert_refused(*state, MAKE_ZIP({"a", "1", 0, ENCRYPTED}), NODE_ERROR_UNSUPPORTED,
                   "\"a\": it is encrypted");
    assert_refused(*state, MAKE_ZIP({"a", "1", 12}), NODE_ERROR_UNSUPPORTED, "bzip2");
    assert_refused(*state, MAKE_ZIP({"d/../../a", "1"}), NODE_ERROR_INVALID, "outside");
    assert_refused(*state, MAKE_ZIP({"..\\a", "1"}), NODE_ERROR_INVALID, "outside");
    assert_refused(*state, MAKE_ZIP({"a", large, DEFLATED, DESCRIPTOR}), NODE_ERROR_LIMIT, "limit of 1 MB");
}

static void a_pattern_must_match_the_whole_name(void **state)
{
    static const char *const cases[][2] = {
        {"(?:classes/|lib/).*", "lib/ lib/a=1"},
        {"lib|lib/a", "lib/ lib/a=1"},
        {"\\p{Upper}[\\p{Digit}\\\\]+", "A7\\=1"},
        {"\\Qother/lib/b", "other/ other/lib/ other/lib/b=1"},
        {"(?i)LIB/.", "lib/ lib/a=1"},
    };
    g_autoptr(GByteArray) jar =
        MAKE_ZIP({"lib/a", "1"}, {"other/lib/b", "2"}, {"A7\\", "3"}, {"secret", "4", 12});

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(Result) result = read_as(*state, jar, (IndexerOptions){ARCHIVE_JAR, "~.jar", cases[i][0]});
        g_autofree char *expected = g_strdup_printf("%s ~.jar=%u", cases[i][1], jar->len);
        assert_tree(result.index, -1, expected);
    }
    g_auto(Result) bad = read_as(*state, jar, (IndexerOptions){ARCHIVE_JAR, "j.jar", "(lib"});
    g_auto(Result) foreign = read_as(*state, jar, (IndexerOptions){ARCHIVE_JAR, "j.jar", "[a-z&&[^b]]"});
    assert_error(bad.error, NODE_ERROR_INVALID, "\"(lib\"");
    assert_error(foreign.error, NODE_ERROR_UNSUPPORTED, "intersection");
}

static void times_are_local_unless_an_extra_field_has_them(void **state)
{
    g_autoptr(GByteArray) zip = MAKE_ZIP(
        {"winter", "", .time = DOS_TIME(2021, 1, 1, 1, 0)},
        {"summer", "", .time = DOS_TIME(2021, 7, 1, 2, 0)},
        {"skipped", "", .time = DOS_TIME(2021, 3, 28, 2, 30)},
        {"twice", "", .time = DOS_TIME(2021, 10, 31, 2, 30)},
        {"unix", "", .extra = "UT\5\0\1\1\0\0\x60", .extra_length = 9},
        {"ntfs", "", .extra = "\n\0\x20\0....\1\0\x18\0\x10\xa7\x3e\xd5\xde\xb1\x9d\x01................",
         .extra_length = 36});
    g_auto(Result) result = read_zip(*state, zip), jar = read_as(*state, zip, (IndexerOptions){ARCHIVE_JAR});
    const int64_t second = 1000000000;

    assert_int_equal(find_path(result.index, "winter")->mtime_ns, 1609459200 * second);
    assert_int_equal(find_path(result.index, "summer")->mtime_ns, 1625097600 * second);
    assert_int_equal(find_path(result.index, "skipped")->mtime_ns, 1616895000 * second);
    assert_int_equal(find_path(result.index, "twice")->mtime_ns, 1635643800 * second);
    assert_int_equal(find_path(jar.index, "twice")->mtime_ns, 1635640200 * second);
    assert_int_equal(find_path(result.index, "unix")->mtime_ns, 0x60000001 * second);
    assert_int_equal(find_path(result.index, "ntfs")->mtime_ns, 1000000);
}

static void a_unicode_name_counts_only_while_its_crc_fits(void **state)
{
    const char *field = "up\7\0\1\x43\xbe\xb7\xe8é"; /* with the CRC of "a" */
    g_autoptr(GByteArray) zip = MAKE_ZIP({"a", "1", .extra = field, .extra_length = 11},
                                         {"b", "2", .extra = field, .extra_length = 11});

    assert_gives(*state, zip, false, "b=2 é=1");
}

static void damage_to_a_member_is_found_when_it_is_read(void **state)
{
    g_autoptr(GByteArray) zip = MAKE_ZIP({"data", "good bytes"}, {"name", "1"});
    g_autoptr(GError) crc_error = NULL, name_error = NULL;
    ZipMember member;

    *find_text(zip, "good") = 'm';
    *find_text(zip, "name") = 'g';
    g_auto(Result) result = read_zip(*state, zip), streamed = read_zip(*state, drop_directory(zip));
    const IndexEntry *entry = find_path(result.index, "data");
    assert_true(zip_open_member(result.fd, zip->len, result.index, entry, &member, NULL));
    assert_false(zip_expand_member(result.fd, entry, &member, NULL, NULL, &crc_error));
    assert_error(crc_error, NODE_ERROR_CORRUPT, "CRC");
    assert_error(streamed.error, NODE_ERROR_CORRUPT, "CRC");
    assert_false(zip_open_member(result.fd, zip->len, result.index, find_path(result.index, "name"), &member,
                                 &name_error));
    assert_error(name_error, NODE_ERROR_CORRUPT, "disagrees");
}

static void any_range_of_equal_blocks_needs_only_the_bytes_announced(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (int round = 0; round < 50; round++) {
        unsigned blocks[] = {g_rand_int_range(random, 1, 9), 0}, size = g_rand_int_range(random, 1, 2000);
        g_autofree char *text = g_strnfill(size, ' '), *found = g_malloc(size);
        for (unsigned i = 0; i < size; i++)
            text[i] = (char)g_rand_int_range(random, 1, 128);
        g_autoptr(GByteArray) zip = MAKE_ZIP({"a", text, DEFLATED, DESCRIPTOR, .blocks = blocks});
        g_auto(Result) result = read_zip(*state, zip);
        const IndexEntry *entry = find_path(result.index, "a");
        ZipMember member;
        assert_true(zip_open_member(result.fd, zip->len, result.index, entry, &member, NULL));
        assert_int_equal(member.block_size, MIN(blocks[0], size));

        ByteRange range = {.offset = g_rand_int(random) % size};
        range.size = 1 + g_rand_int(random) % (size - range.offset);
        ByteRange needed = zip_get_blocks_range(entry, &member, range);
        auto_fd int partial = open_bytes(NULL);
        assert_true(fd_write_at(partial, zip->data + needed.offset, needed.size, needed.offset));
        assert_true(zip_read_blocks(partial, entry, &member, range, found, NULL));
        assert_memory_equal(found, text + range.offset, range.size);
    }
}

static void unequal_blocks_that_add_up_fall_back_to_inflating(void **state)
{
    const unsigned blocks[] = {4, 3, 5, 4, 0};
    g_autoptr(GByteArray) zip = MAKE_ZIP({"a", "abcdefghijklmn", DEFLATED, .blocks = blocks});
    g_auto(Result) result = read_zip(*state, zip);
    const IndexEntry *entry = find_path(result.index, "a");
    g_autoptr(GError) error = NULL;
    ZipMember member;
    char found[2];

    assert_true(zip_open_member(result.fd, zip->len, result.index, entry, &member, NULL));
    assert_false(zip_read_blocks(result.fd, entry, &member, (ByteRange){9, 2}, found, &error));
    assert_error(error, NODE_ERROR_UNSUPPORTED, "blocks");
    member.block_size = 0;
    assert_true(zip_expand_member(result.fd, entry, &member, NULL, NULL, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_directory_and_the_stream_give_the_same_tree),
        cmocka_unit_test(a_script_may_precede_the_zip),
        cmocka_unit_test(a_zip_cut_after_a_stored_jar_is_not_taken_for_that_jar),
        cmocka_unit_test(every_cut_inside_a_member_is_refused),
        cmocka_unit_test(unreadable_members_are_refused_by_name),
        cmocka_unit_test(a_pattern_must_match_the_whole_name),
        cmocka_unit_test(times_are_local_unless_an_extra_field_has_them),
        cmocka_unit_test(a_unicode_name_counts_only_while_its_crc_fits),
        cmocka_unit_test(damage_to_a_member_is_found_when_it_is_read),
        cmocka_unit_test(any_range_of_equal_blocks_needs_only_the_bytes_announced),
        cmocka_unit_test(unequal_blocks_that_add_up_fall_back_to_inflating),
    };
    return cmocka_run_group_tests(tests, start_indexer, stop_indexer);
}
