#include "nmd/database.h"
#include "tests/unit/nmd/scratch.h"
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

static void commit(NmDatabase *database, const char *key, const char *value)
{
    g_autoptr(GHashTable) changes = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GBytes) bytes = value != NULL ? g_bytes_new(value, strlen(value)) : NULL;

    g_hash_table_insert(changes, (char *)key, bytes);
    assert_true(nm_database_commit(database, changes, NULL));
}

static void append_entry(const char *key, const void *value, size_t size, void *text)
{
    g_string_append_printf(text, "%s=%.*s ", key, (int)MIN(size, 10), (const char *)value);
}

static void assert_holds(const char *boot_id, const char *expected)
{
    NmDatabase *database = nm_database_open(".", boot_id, NULL);
    g_autoptr(GString) text = g_string_new(NULL);

    nm_database_foreach(database, "a/", append_entry, text);
    nm_database_close(database);
    assert_string_equal(text->str, expected);
}

static void restart_has_every_commit_and_a_reboot_the_last_snapshot(void **)
{
    NmDatabase *database = nm_database_open(".", "first", NULL);

    commit(database, "a/1", "synced");
    commit(database, "b/1", "other");
    assert_true(nm_database_snapshot(database, NULL));
    commit(database, "a/2", "late");
    commit(database, "a/absent", NULL);
    nm_database_close(database);
    assert_holds("first", "a/1=synced a/2=late ");

    scratch_write("store-first", "what a power cut leaves of unsynced pages");
    assert_holds("second", "a/1=synced ");
    assert_int_not_equal(access("store-first", F_OK), 0);
}

static void damaged_file_is_set_aside(void **)
{
    NmDatabase *database = nm_database_open(".", "boot", NULL);

    commit(database, "a/1", "x");
    nm_database_close(database);
    assert_int_equal(truncate("store-boot", 2 * sysconf(_SC_PAGESIZE)), 0);
    assert_holds("boot", "");

    scratch_write("store-boot", "not LMDB");
    assert_holds("boot", "");
    assert_string_equal(scratch_read("store.damaged"), "not LMDB");
}

static void newer_format_is_refused(void **)
{
    NmDatabase *database = nm_database_open(".", "boot", NULL);
    GError *error = NULL;

    commit(database, "format", "2");
    nm_database_close(database);
    assert_null(nm_database_open(".", "boot", &error));
    assert_error_says(&error, "has format 2");
}

static void note(const GError *error, void *text)
{
    g_string_append(text, error != NULL ? "failed " : "good ");
}

static void await_text(const GString *text, const char *expected)
{
    while (text->len < strlen(expected))
        g_main_context_iteration(NULL, true);
    assert_string_equal(text->str, expected);
}

static void failed_commit_is_reported_and_made_later_without_undoing_newer_changes(void **)
{
    g_autoptr(GString) health = g_string_new(NULL);
    g_autoptr(GString) flushes = g_string_new(NULL);
    g_autofree char *large = g_strnfill(1 << 20, 'x');
    NmStore *store = nm_store_new(nm_database_open(".", "boot", NULL), note, health);
    struct rlimit usual;

    (void)signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 16, usual.rlim_max});
    nm_store_put(store, "a/large", large, 1 << 20);
    nm_store_put(store, "a/small", "old", 3);
    nm_store_flush(store, note, flushes);
    while (flushes->len == 0)
        g_main_context_iteration(NULL, true);
    setrlimit(RLIMIT_FSIZE, &usual);

    nm_store_put(store, "a/small", "new", 3);
    nm_store_flush(store, note, flushes);
    await_text(flushes, "failed good ");
    assert_string_equal(health->str, "failed good ");
    nm_store_free(store);
    assert_holds("boot", "a/large=xxxxxxxxxx a/small=new ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(restart_has_every_commit_and_a_reboot_the_last_snapshot),
        scratch_test(damaged_file_is_set_aside),
        scratch_test(newer_format_is_refused),
        scratch_test(failed_commit_is_reported_and_made_later_without_undoing_newer_changes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
