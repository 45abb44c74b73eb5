#include "tests/unit/archive/fixture.h"
#include "locfs/archive/zip.h"
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

int start_indexer(void **state)
{
    g_setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", true);
    *state = indexer_new(NULL);
    return *state == NULL;
}

int stop_indexer(void **state)
{
    indexer_free(*state);
    return 0;
}

int open_bytes(const GByteArray *bytes)
{
    int fd = memfd_create("blob", MFD_CLOEXEC);

    assert_true(fd >= 0);
    assert_true(bytes == NULL || fd_write_at(fd, bytes->data, bytes->len, 0));
    return fd;
}

void append_text(GByteArray *bytes, const char *text)
{
    g_byte_array_append(bytes, (const uint8_t *)text, strlen(text));
}

void append_deflated(GByteArray *out, const void *bytes, size_t size, int level, int window_bits)
{
    z_stream stream = {.next_in = (void *)bytes, .avail_in = size};
    size_t start = out->len;

    assert_int_equal(deflateInit2(&stream, level, Z_DEFLATED, window_bits, 8, Z_DEFAULT_STRATEGY), Z_OK);
    stream.avail_out = deflateBound(&stream, size) + 64;
    g_byte_array_set_size(out, start + stream.avail_out);
    stream.next_out = out->data + start;
    assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
    g_byte_array_set_size(out, start + stream.total_out);
    deflateEnd(&stream);
}

Index *index_stream(Indexer *indexer, const IndexerOptions *options, const GByteArray *archive,
                    size_t piece_size, int out_fd, GError **error)
{
    g_autoptr(IndexerStream) stream = indexer_stream_new(indexer, options, out_fd, NULL, NULL);

    assert_non_null(stream);
    for (size_t done = 0; done < archive->len; done += piece_size)
        if (!indexer_stream_write(stream, archive->data + done, MIN(piece_size, archive->len - done), error))
            return NULL;
    return indexer_stream_finish(stream, error);
}

const IndexEntry *find_path(const Index *index, const char *path)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);

    assert_non_null(index);
    const IndexEntry *entry = index_get(index, INDEX_ROOT);
    for (char **name = names; *name != NULL; name++) {
        entry = index_get(index, index_find(index, entry, *name));
        assert_non_null(entry);
    }
    return entry;
}

static bool collect(void *text, const void *bytes, size_t size, GError **)
{
    g_string_append_len(text, bytes, (gssize)size);
    return true;
}

static void list_content(const Index *index, const IndexEntry *entry, int fd, GString *out)
{
    ZipMember member;

    if (fd < 0) {
        g_string_append_printf(out, "%" G_GUINT64_FORMAT, entry->size);
    } else if (entry->kind == INDEX_PLAIN) {
        g_string_set_size(out, out->len + entry->size);
        assert_true(fd_read_at(fd, out->str + out->len - entry->size, entry->size, entry->offset));
    } else {
        assert_true(zip_open_member(fd, (uint64_t)lseek(fd, 0, SEEK_END), index, entry, &member, NULL));
        assert_true(zip_expand_member(fd, entry, &member, collect, out, NULL));
    }
}

static void list(const Index *index, const IndexEntry *directory, const char *prefix, int fd, GString *out)
{
    for (uint32_t i = 0; i < directory->n_children; i++) {
        const IndexEntry *entry = index_get(index, directory->first_child + i);
        bool is_directory = entry->kind == INDEX_DIRECTORY;
        g_autofree char *path =
            g_strconcat(prefix, index_get_name(index, entry), is_directory ? "/" : "", NULL);

        g_string_append_printf(out, "%s%s", out->len > 0 ? " " : "", path);
        if (entry->kind == INDEX_HARD_LINK)
            entry = index_get(index, (uint32_t)entry->offset);
        if (is_directory)
            list(index, entry, path, fd, out);
        else if (entry->kind == INDEX_SYMLINK)
            g_string_append_printf(out, "->%s", index_get_target(index, entry));
        else
            list_content(index, entry, fd, g_string_append_c(out, '='));
    }
}

void assert_tree(const Index *index, int blob_fd, const char *expected)
{
    g_autoptr(GString) listing = g_string_new(NULL);

    assert_non_null(index);
    list(index, index_get(index, INDEX_ROOT), "", blob_fd, listing);
    assert_string_equal(listing->str, expected);
}

void assert_error(const GError *error, NodeError code, const char *text)
{
    if (!error_is(error, code) || strstr(error->message, text) == NULL)
        fail_msg("expected error %d with \"%s\", got %d: %s", code, text, error != NULL ? error->code : -1,
                 error != NULL ? error->message : "none");
}
