#include "tests/unit/archive/fixture.h"
#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <locale.h>
#include <string.h>
#include <unistd.h>

static const IndexerOptions options = {.format = ARCHIVE_TAR_GZ, .max_expanded_bytes = 32 << 20};

static la_ssize_t collect(struct archive *, void *out, const void *bytes, size_t size)
{
    g_byte_array_append(out, bytes, size);
    return (la_ssize_t)size;
}

/* A pax tar of name, text, ..., NULL. A text of NULL makes a character device. */
static GByteArray *make_tar(int filter, ...)
{
    GByteArray *out = g_byte_array_new();
    struct archive *archive = archive_write_new();
    va_list members;

    archive_write_set_format_pax(archive);
    archive_write_add_filter(archive, filter);
    archive_write_set_bytes_in_last_block(archive, 1);
    archive_write_open(archive, out, NULL, collect, NULL);
    va_start(members, filter);
    for (const char *name = NULL; (name = va_arg(members, const char *)) != NULL;) {
        const char *text = va_arg(members, const char *);
        struct archive_entry *entry = archive_entry_new();
        archive_entry_set_pathname(entry, name);
        archive_entry_set_filetype(entry, text != NULL ? AE_IFREG : AE_IFCHR);
        archive_entry_set_size(entry, text != NULL ? (la_int64_t)strlen(text) : 0);
        archive_entry_set_mtime(entry, 1600000000, 123456789);
        assert_int_equal(archive_write_header(archive, entry), ARCHIVE_OK);
        if (text != NULL)
            archive_write_data(archive, text, strlen(text));
        archive_entry_free(entry);
    }
    va_end(members);
    assert_int_equal(archive_write_free(archive), ARCHIVE_OK);
    return out;
}

static void assert_gives(Indexer *indexer, const GByteArray *tar, size_t piece_size, const char *expected)
{
    auto_fd int out = open_bytes(NULL);
    g_autoptr(Index) index = index_stream(indexer, &options, tar, piece_size, out, NULL);

    assert_tree(index, out, expected);
}

static void assert_refused(Indexer *indexer, const GByteArray *tar, NodeError code, const char *text)
{
    auto_fd int out = open_bytes(NULL);
    g_autoptr(GError) error = NULL;

    assert_null(index_stream(indexer, &options, tar, 1 << 16, out, &error));
    assert_error(error, code, text);
}

static void the_suffix_decides_the_format(void **)
{
    assert_int_equal(archive_format_of("A.TAR.GZ"), ARCHIVE_TAR_GZ);
    assert_int_equal(archive_format_of("a.tgz"), ARCHIVE_TAR_GZ);
    assert_int_equal(archive_format_of("a.zip.tar"), ARCHIVE_TAR);
    assert_int_equal(archive_format_of("a.Jar"), ARCHIVE_JAR);
    assert_int_equal(archive_format_of("a.zip"), ARCHIVE_ZIP);
    assert_int_equal(archive_format_of("a.tar.bz2"), ARCHIVE_NONE);
    assert_int_equal(archive_format_of("a.gz"), ARCHIVE_NONE);
}

static void the_content_decides_the_compression(void **state)
{
    const int filters[] = {ARCHIVE_FILTER_NONE, ARCHIVE_FILTER_GZIP, ARCHIVE_FILTER_BZIP2, ARCHIVE_FILTER_XZ,
                           ARCHIVE_FILTER_ZSTD};

    for (size_t i = 0; i < G_N_ELEMENTS(filters); i++) {
        g_autoptr(GByteArray) tar = make_tar(filters[i], "d/a", "one", "e", "", NULL);
        assert_gives(*state, tar, 1, "d/ d/a=one e=");
        g_byte_array_set_size(tar, filters[i] == ARCHIVE_FILTER_NONE ? 1537 : tar->len - 3);
        assert_refused(*state, tar, NODE_ERROR_CORRUPT, "");
    }
}

static void names_and_times_are_kept_exactly(void **state)
{
    g_autoptr(GByteArray) tar =
        make_tar(ARCHIVE_FILTER_NONE, "e\xcc\x81", "decomposed", "é", "composed", NULL);
    auto_fd int out = open_bytes(NULL);
    g_autoptr(Index) index = index_stream(*state, &options, tar, tar->len, out, NULL);

    assert_tree(index, out, "e\xcc\x81=decomposed é=composed");
    assert_int_equal(find_path(index, "é")->mtime_ns, 1600000000123456789);
}

static void members_that_span_many_pieces_arrive_whole(void **state)
{
    g_autoptr(GString) text = g_string_new(NULL);

    for (int i = 0; text->len < 5 << 20; i++)
        g_string_append_printf(text, "%d,", i);
    g_autoptr(GByteArray) tar = make_tar(ARCHIVE_FILTER_GZIP, "a", text->str, "b", text->str + 7, NULL);
    g_autofree char *expected = g_strdup_printf("a=%s b=%s", text->str, text->str + 7);
    assert_gives(*state, tar, 70001, expected);
}

static void gzip_members_are_joined_and_padding_is_ignored(void **state)
{
    g_autoptr(GByteArray) tar = make_tar(ARCHIVE_FILTER_NONE, "a", "one", "b", "two", NULL);
    g_autoptr(GByteArray) packed = g_byte_array_new();

    append_deflated(packed, tar->data, 1537, 6, 31);
    append_deflated(packed, "", 0, 6, 31);
    append_deflated(packed, tar->data + 1537, tar->len - 1537, 0, 31);
    while (packed->len < 3 << 20)
        append_text(packed, "a signature, or padding");
    assert_gives(*state, packed, 1000, "a=one b=two");
}

static void every_cut_of_a_gzip_stream_is_refused(void **state)
{
    g_autoptr(GByteArray) tar = make_tar(ARCHIVE_FILTER_GZIP, "a", "one", "b", "two", NULL);

    while (tar->len > 2)
        assert_refused(*state, g_byte_array_set_size(tar, tar->len - 1), NODE_ERROR_CORRUPT, "truncated");
    assert_refused(*state, g_byte_array_set_size(tar, 0), NODE_ERROR_CORRUPT, "empty");
}

static void a_wrong_gzip_crc_is_refused(void **state)
{
    g_autoptr(GByteArray) tar = make_tar(ARCHIVE_FILTER_GZIP, "a", "one", NULL);

    tar->data[tar->len - 8] ^= 1;
    assert_refused(*state, tar, NODE_ERROR_CORRUPT, "CRC");
}

static void bad_members_are_named(void **state)
{
    g_autoptr(GByteArray) device = make_tar(ARCHIVE_FILTER_NONE, "tty", NULL, NULL);
    g_autoptr(GByteArray) climber = make_tar(ARCHIVE_FILTER_NONE, "../up", "1", NULL);
    g_autoptr(GByteArray) nameless = make_tar(ARCHIVE_FILTER_NONE, ".", "1", NULL);

    assert_refused(*state, device, NODE_ERROR_UNSUPPORTED, "member \"tty\"");
    assert_refused(*state, climber, NODE_ERROR_INVALID, "member \"../up\"");
    assert_refused(*state, nameless, NODE_ERROR_CORRUPT, "no name");
}

static void a_refusal_comes_before_the_input_ends(void **state)
{
    g_autofree char *text = g_strnfill(2 << 20, 'x');
    g_autoptr(GByteArray) tar = make_tar(ARCHIVE_FILTER_NONE, "a", text, NULL);
    IndexerOptions small = {.format = ARCHIVE_TAR, .max_expanded_bytes = 1 << 20};
    auto_fd int out = open_bytes(NULL);
    g_autoptr(IndexerStream) stream = indexer_stream_new(*state, &small, out, NULL, NULL);
    g_autoptr(GError) error = NULL;

    for (int i = 0; i < 100 && indexer_stream_write(stream, tar->data, tar->len, &error);)
        i++;
    assert_error(error, NODE_ERROR_LIMIT, "limit of 1 MB");
    assert_int_equal(lseek(out, 0, SEEK_END), 0);
}

static void a_cancelled_stream_fails(void **state)
{
    g_autoptr(Cancel) cancel = cancel_new();
    auto_fd int out = open_bytes(NULL);
    g_autoptr(IndexerStream) stream = indexer_stream_new(*state, &options, out, cancel, NULL);
    g_autoptr(GError) error = NULL;

    assert_true(indexer_stream_write(stream, "x", 1, NULL));
    cancel_trigger(cancel);
    assert_false(indexer_stream_write(stream, "x", 1, &error));
    assert_error(error, NODE_ERROR_CANCELLED, "");
}

static void a_full_disk_is_reported_as_such(void **state)
{
    g_autoptr(GByteArray) tar = make_tar(ARCHIVE_FILTER_GZIP, "a", "one", NULL);
    auto_fd int out = open("/dev/full", O_RDWR | O_CLOEXEC);
    g_autoptr(GError) error = NULL;

    assert_null(index_stream(*state, &options, tar, tar->len, out, &error));
    assert_error(error, NODE_ERROR_NO_SPACE, "cannot store");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_suffix_decides_the_format),
        cmocka_unit_test(the_content_decides_the_compression),
        cmocka_unit_test(names_and_times_are_kept_exactly),
        cmocka_unit_test(members_that_span_many_pieces_arrive_whole),
        cmocka_unit_test(gzip_members_are_joined_and_padding_is_ignored),
        cmocka_unit_test(every_cut_of_a_gzip_stream_is_refused),
        cmocka_unit_test(a_wrong_gzip_crc_is_refused),
        cmocka_unit_test(bad_members_are_named),
        cmocka_unit_test(a_refusal_comes_before_the_input_ends),
        cmocka_unit_test(a_cancelled_stream_fails),
        cmocka_unit_test(a_full_disk_is_reported_as_such),
    };
    (void)setlocale(LC_ALL, "C.UTF-8");
    return cmocka_run_group_tests(tests, start_indexer, stop_indexer);
}
