#include "locfs/archive/index_format.h"
#include "tests/unit/archive/fixture.h"
#include <string.h>

/* Members are separated by spaces: "file=SIZE", "directory/", "symlink->target" or "hard=>earlier". */
static Index *build(const char *members, GError **error)
{
    g_autoptr(IndexBuilder) builder = index_builder_new(7);
    g_auto(GStrv) words = g_strsplit(members, " ", -1);

    for (char **word = words; *word != NULL; word++) {
        IndexEntry entry = {.kind = INDEX_DIRECTORY, .mtime_ns = 100 + (word - words)};
        char *mark = strpbrk(*word, "-=");
        if (mark != NULL) {
            entry.kind = mark[1] != '>' ? INDEX_PLAIN : *mark == '-' ? INDEX_SYMLINK : INDEX_HARD_LINK;
            entry.size = g_ascii_strtoull(mark + 1, NULL, 10);
            *mark = '\0';
        }
        if (!index_builder_add(builder, *word, &entry, mark != NULL ? mark + 2 : NULL, error))
            return NULL;
    }
    return index_builder_finish(builder, error);
}

static void assert_builds(const char *members, const char *expected)
{
    g_autoptr(Index) index = build(members, NULL);
    assert_tree(index, -1, expected);
}

static void assert_refused(const char *members, NodeError code, const char *text)
{
    g_autoptr(GError) error = NULL;

    assert_null(build(members, &error));
    assert_error(error, code, text);
}

static void paths_are_cleaned_and_sorted(void **)
{
    assert_builds("./z=1 /b//./c=2 é=3 B=4 ./", "B=4 b/ b/c=2 z=1 é=3");
}

static void only_implied_directories_get_the_default_time(void **)
{
    g_autoptr(Index) index = build("a/b/c=1 a/", NULL);

    assert_int_equal(find_path(index, "a")->mtime_ns, 101);
    assert_int_equal(find_path(index, "a/b")->mtime_ns, 7);
    assert_int_equal(find_path(index, "a")->n_links, 3);
    assert_int_equal(index_find(index, find_path(index, "a"), "c"), INDEX_NONE);
}

static void a_later_member_replaces_an_earlier_one(void **)
{
    assert_builds("a=1 a=2 b=1 b/ c/ c=3 d->x d=4 e->c e/", "a=2 b/ c=3 d=4 e/");
    assert_refused("a/b=1 a=1", NODE_ERROR_INVALID, "not empty");
    assert_refused("a=1 a/b=1", NODE_ERROR_INVALID, "not a directory");
}

static void a_hard_link_keeps_the_file_that_it_was_made_to(void **)
{
    g_autoptr(Index) index = build("z=1 y=>z x=>./y z=2 s->t t=>s", NULL);

    assert_tree(index, -1, "s->t t->t x=1 y=1 z=2");
    assert_int_equal(find_path(index, "x")->n_links, 2);
    assert_ptr_equal(index_get(index, (uint32_t)find_path(index, "y")->offset), find_path(index, "x"));
    assert_int_equal(find_path(index, "z")->n_links, 1);
    assert_refused("a=>b", NODE_ERROR_CORRUPT, "no earlier member");
    assert_refused("d/ a=>d", NODE_ERROR_CORRUPT, "directory");
}

static void only_a_symlink_that_leads_down_is_followed(void **)
{
    assert_builds("lib/ lib64->lib lib64/a=1", "lib/ lib/a=1 lib64->lib");
    assert_refused("d->/tmp d/a=1", NODE_ERROR_INVALID, "outside");
    assert_refused("d->../x d/a=1", NODE_ERROR_INVALID, "outside");
    assert_refused("d->d d/a=1", NODE_ERROR_LIMIT, "too many symlinks");
    assert_refused("a/../../b=1", NODE_ERROR_INVALID, "member \"a/../../b\"");
}

static void the_root_may_be_a_file(void **)
{
    g_autoptr(Index) index = build("=5", NULL);

    assert_int_equal(index_get_count(index), 1);
    assert_int_equal(index_get(index, INDEX_ROOT)->size, 5);
    assert_null(index_get(index, 1));
}

static void limits_are_exact(void **)
{
    g_autoptr(GString) deep = g_string_new(NULL);
    g_autofree char *name = g_strnfill(256, 'n');

    for (int i = 0; i < INDEX_MAX_DEPTH; i++)
        g_string_append(deep, "d/");
    g_autoptr(Index) deepest = build(deep->str, NULL), longest = build(name + 1, NULL);
    assert_int_equal(index_get_count(deepest), INDEX_MAX_DEPTH + 1);
    assert_int_equal(index_get_count(longest), 2);
    assert_refused(g_string_append(deep, "d/")->str, NODE_ERROR_LIMIT, "256 levels");
    assert_refused(name, NODE_ERROR_LIMIT, "255 bytes");
}

static void repeated_members_count_towards_the_limit(void **)
{
    g_autoptr(IndexBuilder) builder = index_builder_new(0);
    g_autoptr(GError) error = NULL;
    IndexEntry entry = {.kind = INDEX_DIRECTORY};
    int count = 0;

    while (count <= INDEX_MAX_ENTRIES && index_builder_add(builder, "", &entry, NULL, &error))
        count++;
    assert_int_equal(count, INDEX_MAX_ENTRIES);
    assert_error(error, NODE_ERROR_LIMIT, "4000000 entries");
}

static void stored_bytes_open_at_any_alignment(void **)
{
    g_autoptr(Index) index = build("a/b=1", NULL);
    size_t size = 0;
    const void *data = g_bytes_get_data(index_get_bytes(index), &size);
    g_autofree char *shifted = g_malloc(size + 2);
    g_autoptr(GBytes) bytes = g_bytes_new_static(memcpy(shifted + 2, data, size), size);
    g_autoptr(Index) opened = index_open(bytes, NULL);

    assert_tree(opened, -1, "a/ a/b=1");
}

static void a_malformed_tree_does_not_open(void **)
{
#define FIELD(number, name) (sizeof(IndexHeader) + (number) * sizeof(IndexEntry) + offsetof(IndexEntry, name))
    static const struct {
        size_t position;
        uint32_t value;
    } faults[] = {
        {offsetof(IndexHeader, version), 2},
        {offsetof(IndexHeader, count), 6},
        {FIELD(0, n_children), 9},
        {FIELD(1, first_child), 1},
        {FIELD(1, name), 0},
        {FIELD(1, name), 9999},
        {FIELD(2, name), 1},
        {FIELD(4, offset), 1},
        {FIELD(3, target), 9999},
        {FIELD(4, parent), 0},
        {FIELD(4, kind), 99},
        {FIELD(1, n_children), 0},
    };
    g_autoptr(Index) index = build("a/f=1 b=>a/f s->a", NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(faults); i++) {
        g_autoptr(GByteArray) copy = g_bytes_unref_to_array(g_bytes_ref(index_get_bytes(index)));
        g_autoptr(GError) error = NULL;

        memcpy(copy->data + faults[i].position, &faults[i].value, sizeof faults[i].value);
        g_autoptr(GBytes) damaged = g_bytes_new(copy->data, copy->len);
        assert_null(index_open(damaged, &error));
        assert_error(error, NODE_ERROR_CORRUPT, "index");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_are_cleaned_and_sorted),
        cmocka_unit_test(only_implied_directories_get_the_default_time),
        cmocka_unit_test(a_later_member_replaces_an_earlier_one),
        cmocka_unit_test(a_hard_link_keeps_the_file_that_it_was_made_to),
        cmocka_unit_test(only_a_symlink_that_leads_down_is_followed),
        cmocka_unit_test(the_root_may_be_a_file),
        cmocka_unit_test(limits_are_exact),
        cmocka_unit_test(repeated_members_count_towards_the_limit),
        cmocka_unit_test(stored_bytes_open_at_any_alignment),
        cmocka_unit_test(a_malformed_tree_does_not_open),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
