#include "tests/unit/unit.h"
#include "tracker/db.h"
#include <sys/wait.h>
#include <unistd.h>

enum {
    FATAL_STATUS = 7,
    MARKER = 0x1234567,
};

static void on_fatal(const char *)
{
    _exit(FATAL_STATUS);
}

static Db *open_clean(const Scratch *scratch)
{
    char *damage = NULL;
    Db *db = db_open(scratch->fd, on_fatal, &damage, NULL);

    assert_non_null(db);
    assert_null(damage);
    return db;
}

static void put_marker(Db *db)
{
    Tracker__Place place = TRACKER__PLACE__INIT;

    place.content_id = MARKER;
    db_put(db, DB_DIGESTS, db_key(1), &place.base);
}

static bool has_marker(DbView *view)
{
    g_autoptr(Tracker__Place) place = db_get(view, DB_DIGESTS, db_key(1));

    return place != NULL && place->content_id == MARKER;
}

static bool has_committed_marker(Db *db)
{
    g_autoptr(DbView) view = db_view_new(db);

    return has_marker(view);
}

static void write_tracker(const Scratch *scratch)
{
    Db *db = open_clean(scratch);

    put_marker(db);
    db_close(db);
}

static void expect_set_aside(const Scratch *scratch)
{
    g_autofree char *damage = NULL;
    Db *db = db_open(scratch->fd, on_fatal, &damage, NULL);

    assert_non_null(db);
    assert_non_null(damage);
    assert_false(has_committed_marker(db));
    assert_true(db_get_meta(db)->next_id > UINT32_MAX);
    assert_int_equal(faccessat(scratch->fd, "data.mdb.damaged", F_OK, 0), 0);
    db_close(db);
}

static void only_the_batch_sees_what_is_not_committed(void **)
{
    g_auto(Scratch) scratch = scratch_new();
    Db *db = open_clean(&scratch);

    put_marker(db);
    assert_true(has_marker(db_get_batch(db)));
    assert_false(has_committed_marker(db));

    db_commit(db);

    assert_true(has_committed_marker(db));
    db_close(db);
}

static void later_format_is_refused_and_left_alone(void **)
{
    g_auto(Scratch) scratch = scratch_new();
    g_autoptr(GError) error = NULL;
    g_autofree char *damage = NULL;
    Db *db = open_clean(&scratch);

    db_get_meta(db)->format = TRACKER_FORMAT + 1;
    put_marker(db);
    db_close(db);

    assert_null(db_open(scratch.fd, on_fatal, &damage, &error));

    assert_true(error_is(error, NODE_ERROR_UNSUPPORTED));
    assert_null(damage);
}

static void overwritten_file_is_set_aside(void **)
{
    g_auto(Scratch) scratch = scratch_new();
    g_autofree char *rubbish = g_strnfill(16384, 'x');

    write_tracker(&scratch);
    auto_fd int fd = openat(scratch.fd, "data.mdb", O_WRONLY | O_CLOEXEC);

    assert_true(fd_write(fd, rubbish, strlen(rubbish)));

    expect_set_aside(&scratch);
}

static void truncated_file_is_set_aside(void **)
{
    g_auto(Scratch) scratch = scratch_new();

    write_tracker(&scratch);
    auto_fd int fd = openat(scratch.fd, "data.mdb", O_WRONLY | O_CLOEXEC);

    assert_int_equal(ftruncate(fd, 8192), 0);

    expect_set_aside(&scratch);
}

static void flipped_bit_is_fatal_and_then_set_aside(void **)
{
    g_auto(Scratch) scratch = scratch_new();
    g_autofree char *path = g_build_filename(scratch.path, "data.mdb", NULL);
    g_autofree char *bytes = NULL;
    size_t size = 0;
    int status = 0;

    write_tracker(&scratch);
    assert_true(g_file_get_contents(path, &bytes, &size, NULL));
    char *marker_as_varint = memmem(bytes, size, "\xe7\x8a\x8d\x09", 4);

    assert_non_null(marker_as_varint);
    *marker_as_varint ^= 1;
    assert_true(g_file_set_contents(path, bytes, (gssize)size, NULL));

    pid_t reader = fork();

    if (reader == 0)
        _exit(has_committed_marker(open_clean(&scratch)));
    assert_int_equal(waitpid(reader, &status, 0), reader);
    assert_int_equal(WEXITSTATUS(status), FATAL_STATUS);
    expect_set_aside(&scratch);
}

/* A get first tries the record after the last one found. */
static void gets_agree_with_a_model_among_puts_and_deletes(void **)
{
    enum {
        N_KEYS = 2000
    };
    g_auto(Scratch) scratch = scratch_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    Db *db = open_clean(&scratch);
    uint64_t model[N_KEYS] = {};

    for (unsigned step = 1, key = 0; step <= 50000; step++) {
        Tracker__Place place = TRACKER__PLACE__INIT;
        int32_t choice = g_rand_int_range(random, 0, 10);

        key = (choice == 0 ? g_rand_int(random) : key + 1) % N_KEYS;
        place.content_id = step;
        if (choice == 1 || choice == 2) {
            db_put(db, DB_DIGESTS, db_key(key), &place.base);
            model[key] = step;
        } else if (choice == 3) {
            db_delete(db, DB_DIGESTS, db_key(key));
            model[key] = 0;
        } else {
            g_autoptr(Tracker__Place) found = db_get(db_get_batch(db), DB_DIGESTS, db_key(key));

            assert_int_equal(found == NULL ? 0 : found->content_id, model[key]);
        }
        if (step % 10000 == 0)
            db_commit(db);
    }
    db_close(db);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_batch_sees_what_is_not_committed),
        cmocka_unit_test(gets_agree_with_a_model_among_puts_and_deletes),
        cmocka_unit_test(later_format_is_refused_and_left_alone),
        cmocka_unit_test(overwritten_file_is_set_aside),
        cmocka_unit_test(truncated_file_is_set_aside),
        cmocka_unit_test(flipped_bit_is_fatal_and_then_set_aside),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
