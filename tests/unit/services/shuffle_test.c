/* The shuffle server, over loopback and real files. */
#include "common/fd.h"
#include "nmd/shuffle/server.h"
#include "proto/ipc/writable.h"
#include <arpa/inet.h>
#include <fcntl.h>
#include <isa-l/crc.h>
#include <openssl/hmac.h>
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#define APPLICATION "application_17_0007"
#define OUTPUT "usercache/alice/appcache/" APPLICATION "/output"
#define QUERY "/mapOutput?job=job_17_0007&"
#define VERSION_HEADERS "name: mapreduce\r\nversion: 1.0.0\r\n"

enum {
    REDUCERS = 3,
    LARGE = 12 << 20,
    PATIENCE_MS = 60000,
};

static const char secret[] = "the job's secret";

typedef struct {
    char *root;
    char *dirs[3];
    NmShuffleSettings settings;
    NmShuffleJobs *jobs;
    NmShuffleServer *server;
    struct sockaddr_in address;
} Fixture;

typedef struct {
    int status;
    char *head;
    GString *body;
} Reply;

static void reply_clear(Reply *reply)
{
    g_free(reply->head);
    g_string_free(reply->body, true);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Reply, reply_clear)

static void add_job(Fixture *fixture, uid_t uid)
{
    g_autoptr(GBytes) key = g_bytes_new_static(secret, strlen(secret));
    g_autoptr(Account) owner = account_from_uid(uid, getgid());

    nm_shuffle_jobs_add(fixture->jobs, APPLICATION, "alice", owner, key);
}

static void restart(Fixture *fixture)
{
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    socklen_t size = sizeof fixture->address;

    g_clear_pointer(&fixture->server, nm_shuffle_server_free);
    fixture->address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    assert_int_equal(bind(listener, (struct sockaddr *)&fixture->address, size), 0);
    assert_int_equal(listen(listener, SOMAXCONN), 0);
    assert_int_equal(getsockname(listener, (struct sockaddr *)&fixture->address, &size), 0);
    fixture->server = nm_shuffle_server_new(listener, ntohs(fixture->address.sin_port), &fixture->settings,
                                            fixture->jobs, NULL);
    assert_non_null(fixture->server);
}

static int set_up(void **state)
{
    Fixture *fixture = g_new0(Fixture, 1);

    fixture->root = g_dir_make_tmp("shuffle-XXXXXX", NULL);
    assert_int_equal(chmod(fixture->root, 0755), 0);
    fixture->dirs[0] = g_build_filename(fixture->root, "disk0", NULL);
    fixture->dirs[1] = g_build_filename(fixture->root, "disk1", NULL);
    fixture->settings = (NmShuffleSettings){.local_dirs = (const char *const *)fixture->dirs,
                                            .max_connections = 1000,
                                            .threads = 4,
                                            .keep_alive_s = 600,
                                            .request_timeout_ms = 600000,
                                            .stall_timeout_ms = 600000};
    fixture->jobs = nm_shuffle_jobs_new();
    add_job(fixture, getuid());
    restart(fixture);
    *state = fixture;
    return 0;
}

static int tear_down(void **state)
{
    Fixture *fixture = *state;

    nm_shuffle_server_free(fixture->server);
    nm_shuffle_jobs_free(fixture->jobs);
    assert_true(fd_remove_tree(AT_FDCWD, fixture->root, NULL));
    g_free(fixture->dirs[0]);
    g_free(fixture->dirs[1]);
    g_free(fixture->root);
    g_free(fixture);
    return 0;
}

static char *path_of(const Fixture *fixture, int disk, const char *map, const char *name)
{
    return g_build_filename(fixture->dirs[disk], OUTPUT, map, name, NULL);
}

static void write_file(const Fixture *fixture, int disk, const char *map, const char *name, GByteArray *bytes)
{
    g_autofree char *dir = path_of(fixture, disk, map, NULL);
    g_autofree char *path = path_of(fixture, disk, map, name);

    assert_int_equal(g_mkdir_with_parents(dir, 0755), 0);
    auto_fd int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    assert_true(fd_write(fd, bytes->data, bytes->len));
}

static void append_segment(GByteArray *out, const char *map, int reduce, size_t size)
{
    size_t start = out->len;

    g_byte_array_set_size(out, start + size);
    for (size_t i = 0; i < size; i++)
        out->data[start + i] = (i % 251) + map[0] + reduce;
}

/* The index goes to the first disk and the data to the second. */
static void write_map(const Fixture *fixture, const char *map, size_t segment_size)
{
    g_autoptr(GByteArray) data = g_byte_array_new();
    g_autoptr(GByteArray) index = g_byte_array_new();

    for (int reduce = 0; reduce < REDUCERS; reduce++) {
        writable_put_u64(index, data->len);
        writable_put_u64(index, 2 * segment_size);
        writable_put_u64(index, segment_size);
        append_segment(data, map, reduce, segment_size);
    }
    writable_put_u64(index, crc32_gzip_refl(0, index->data, index->len));
    write_file(fixture, 0, map, "file.out.index", index);
    write_file(fixture, 1, map, "file.out", data);
}

static void expect_map(GByteArray *out, const char *map, int reduce, int64_t size)
{
    writable_put_text(out, map);
    writable_put_vint(out, size);
    writable_put_vint(out, 2 * size);
    writable_put_vint(out, reduce);
    append_segment(out, map, reduce, size);
}

static char *sign(const char *text)
{
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;

    HMAC(EVP_sha1(), secret, (int)strlen(secret), (const unsigned char *)text, strlen(text), digest, &size);
    return g_base64_encode(digest, size);
}

static char *hash_url(const Fixture *fixture, const char *target)
{
    g_autofree char *text = g_strdup_printf("%d%s", ntohs(fixture->address.sin_port), target);

    return sign(text);
}

static int dial(const Fixture *fixture)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    struct timeval patience = {.tv_sec = PATIENCE_MS / 1000};

    assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience), 0);
    assert_int_equal(connect(fd, (const struct sockaddr *)&fixture->address, sizeof fixture->address), 0);
    return fd;
}

static char *signed_request(const Fixture *fixture, const char *target)
{
    g_autofree char *hash = hash_url(fixture, target);

    return g_strdup_printf("GET %s HTTP/1.1\r\n" VERSION_HEADERS "UrlHash: %s\r\n\r\n", target, hash);
}

static void ask(const Fixture *fixture, int fd, const char *target)
{
    g_autofree char *request = signed_request(fixture, target);

    assert_true(fd_write(fd, request, strlen(request)));
}

static Reply read_reply(int fd)
{
    GString *head = g_string_new(NULL);
    Reply reply = {.body = g_string_new(NULL)};

    while (!g_str_has_suffix(head->str, "\r\n\r\n")) {
        char byte = 0;

        assert_true(fd_read(fd, &byte, 1));
        g_string_append_c(head, byte);
    }
    reply.head = g_string_free(head, false);
    reply.status = (int)g_ascii_strtoll(reply.head + strlen("HTTP/1.1 "), NULL, 10);
    assert_non_null(strstr(reply.head, VERSION_HEADERS));
    g_string_set_size(reply.body,
                      g_ascii_strtoll(strstr(reply.head, "Length: ") + strlen("Length: "), NULL, 10));
    assert_true(fd_read(fd, reply.body->str, reply.body->len));
    return reply;
}

static void assert_closed(int fd)
{
    char byte = 0;

    assert_int_equal(read(fd, &byte, 1), 0);
}

static void assert_body(const Reply *reply, const GByteArray *expected)
{
    assert_int_equal(reply->status, 200);
    assert_int_equal(reply->body->len, expected->len);
    assert_true(memcmp(reply->body->str, expected->data, expected->len) == 0);
}

static void assert_serves(int fd, const char *map, int reduce, int64_t size)
{
    g_autoptr(GByteArray) expected = g_byte_array_new();
    g_auto(Reply) reply = read_reply(fd);

    expect_map(expected, map, reduce, size);
    assert_body(&reply, expected);
}

static void assert_refuses_text(const Fixture *fixture, const char *request, int status, const char *reason)
{
    auto_fd int fd = dial(fixture);

    assert_true(fd_write(fd, request, strlen(request)));
    g_auto(Reply) reply = read_reply(fd);
    assert_int_equal(reply.status, status);
    if (strstr(reply.body->str, reason) == NULL)
        fail_msg("\"%s\" lacks \"%s\"", reply.body->str, reason);
    assert_closed(fd);
}

static void assert_refuses(const Fixture *fixture, const char *target, int status, const char *reason)
{
    g_autofree char *request = signed_request(fixture, target);

    assert_refuses_text(fixture, request, status, reason);
}

static void wait_for_connections(Fixture *fixture, unsigned count)
{
    for (int waited_ms = 0; nm_shuffle_server_get_metrics(fixture->server).connections != count;
         waited_ms++) {
        assert_true(waited_ms < PATIENCE_MS);
        g_usleep(1000);
    }
}

static void maps_arrive_in_order_with_a_signed_reply(void **state)
{
    static const char target[] = QUERY "reduce=1&map=a,empty&map=large";
    Fixture *fixture = *state;
    g_autoptr(GByteArray) expected = g_byte_array_new();
    g_autofree char *url_hash = hash_url(fixture, target);
    g_autofree char *reply_hash = sign(url_hash);
    auto_fd int fd = dial(fixture);

    write_map(fixture, "a", 300);
    write_map(fixture, "empty", 0);
    write_map(fixture, "large", LARGE);
    ask(fixture, fd, target);

    g_auto(Reply) reply = read_reply(fd);
    expect_map(expected, "a", 1, 300);
    expect_map(expected, "empty", 1, 0);
    expect_map(expected, "large", 1, LARGE);
    assert_body(&reply, expected);
    assert_non_null(strstr(reply.head, reply_hash));
    assert_closed(fd);
    assert_int_equal(nm_shuffle_server_get_metrics(fixture->server).output_bytes, LARGE + 300);
}

static void kept_connection_takes_pipelined_requests(void **state)
{
    Fixture *fixture = *state;
    g_autofree char *first = signed_request(fixture, QUERY "reduce=0&map=a&keepAlive=true");
    g_autofree char *second = signed_request(fixture, QUERY "reduce=2&map=a");
    g_autofree char *both = g_strconcat(first, second, NULL);
    auto_fd int fd = dial(fixture);

    write_map(fixture, "a", 5000);
    assert_true(fd_write(fd, both, strlen(both)));

    assert_serves(fd, "a", 0, 5000);
    assert_serves(fd, "a", 2, 5000);
    assert_closed(fd);
}

static void request_may_arrive_byte_by_byte(void **state)
{
    g_autoptr(NmShuffleRequest) request = nm_shuffle_request_new();
    g_autofree char *text = signed_request(*state, QUERY "reduce=2&map=a%2Cb");

    for (const char *byte = text; *byte != '\0'; byte++) {
        assert_int_equal(request->status, 0);
        assert_int_equal(nm_shuffle_request_feed(request, byte, 1), 1);
    }
    assert_int_equal(request->status, 200);
    assert_int_equal(request->maps->len, 2);
    assert_non_null(strstr(text, request->url_hash));
}

static void malformed_requests_get_stock_errors(void **state)
{
    Fixture *fixture = *state;
    g_autofree char *name = g_strnfill((size_t)3 * NM_SHUFFLE_REQUEST_MAX, 'a');
    g_autofree char *long_target = g_strconcat(QUERY "reduce=0&map=", name, NULL);

    assert_refuses_text(fixture, "POST / HTTP/1.1\r\n" VERSION_HEADERS "\r\n", 405, "");
    assert_refuses_text(fixture, "GET / HTTP/1.1\r\nname: mapreduce\r\nversion: 2\r\n\r\n", 400,
                        "Incompatible");
    assert_refuses_text(fixture, "\x16\x03\x01 not HTTP", 400, "Malformed");
    assert_refuses(fixture, QUERY "map=a", 400, "Required param job, map and reduce");
    assert_refuses(fixture, QUERY "map=a&reduce=0&reduce=1", 400, "Too many job/reduce parameters");
    assert_refuses(fixture, QUERY "map=a&reduce=2147483648", 400, "Bad reduce parameter");
    assert_refuses(fixture, QUERY "map=a%00&reduce=0", 400, "Bad escape");
    assert_refuses(fixture, long_target, 400, "too long");
}

static void requests_need_the_secret_of_a_live_job(void **state)
{
    Fixture *fixture = *state;
    g_autofree char *altered = signed_request(fixture, QUERY "reduce=0&map=a");

    write_map(fixture, "a", 10);
    *strstr(altered, "0&map") = '1';

    assert_refuses_text(fixture, altered, 401, "Verification");
    assert_refuses_text(fixture, "GET " QUERY "reduce=0&map=a HTTP/1.1\r\n" VERSION_HEADERS "\r\n", 401,
                        "cannot be authenticated");
    assert_refuses(fixture, "/mapOutput?job=job_17_0008&reduce=0&map=a", 401, "job_17_0008");
    nm_shuffle_jobs_remove(fixture->jobs, APPLICATION);
    assert_refuses(fixture, QUERY "reduce=0&map=a", 401, "job_17_0007");
}

static void missing_or_damaged_outputs_fail_before_any_data(void **state)
{
    Fixture *fixture = *state;
    g_autofree char *data = path_of(fixture, 1, "cut", "file.out");
    g_autofree char *index = path_of(fixture, 0, "flipped", "file.out.index");

    write_map(fixture, "a", 10);
    write_map(fixture, "cut", 10);
    write_map(fixture, "flipped", 10);
    assert_int_equal(truncate(data, 25), 0);
    auto_fd int fd = open(index, O_WRONLY);
    assert_true(fd_write_at(fd, "\x01", 1, 7));

    assert_refuses(fixture, QUERY "reduce=0&map=a,absent", 500, "Could not find");
    assert_refuses(fixture, QUERY "reduce=3&map=a", 500, "no reducer 3");
    assert_refuses(fixture, QUERY "reduce=-1&map=a", 500, "no reducer -1");
    assert_refuses(fixture, QUERY "reduce=2&map=cut", 500, "shorter than its index");
    assert_refuses(fixture, QUERY "reduce=0&map=flipped", 500, "Checksum error");
}

static void no_name_or_link_leaves_the_application(void **state)
{
    Fixture *fixture = *state;
    g_autofree char *file = path_of(fixture, 1, "file", "file.out");
    g_autofree char *fifo = path_of(fixture, 1, "fifo", "file.out");

    write_map(fixture, "file", 10);
    write_map(fixture, "fifo", 10);
    write_map(fixture, "../../other/output/a", 10);
    write_map(fixture, "..", 10);
    assert_true(unlink(file) == 0 && symlink("../../../other/output/a/file.out", file) == 0);
    assert_true(unlink(fifo) == 0 && mkfifo(fifo, 0644) == 0);
    for (int disk = 0; disk < 2; disk++) {
        g_autofree char *dir = path_of(fixture, disk, "dir", NULL);

        assert_int_equal(symlink("../../other/output/a", dir), 0);
    }

    assert_refuses(fixture, QUERY "reduce=0&map=../../other/output/a", 500, "not the name of a map");
    assert_refuses(fixture, QUERY "reduce=0&map=..", 500, "");
    assert_refuses(fixture, QUERY "reduce=0&map=file", 500, "file/file.out");
    assert_refuses(fixture, QUERY "reduce=0&map=dir", 500, "dir/file.out");
    assert_refuses(fixture, QUERY "reduce=0&map=fifo", 500, "fifo/file.out");
}

static void file_of_another_user_is_not_served(void **state)
{
    write_map(*state, "a", 10);
    add_job(*state, getuid() + 1);

    assert_refuses(*state, QUERY "reduce=0&map=a", 500, "file.out.index");
}

static void full_server_asks_for_a_retry(void **state)
{
    Fixture *fixture = *state;

    write_map(fixture, "a", LARGE);
    fixture->settings.max_connections = 1;
    restart(fixture);
    auto_fd int busy = dial(fixture);
    ask(fixture, busy, QUERY "reduce=0&map=a");
    assert_int_equal(poll(&(struct pollfd){.fd = busy, .events = POLLIN}, 1, PATIENCE_MS), 1);

    auto_fd int fd = dial(fixture);
    g_auto(Reply) reply = read_reply(fd);
    assert_int_equal(reply.status, 429);
    assert_non_null(strstr(reply.head, "Retry-After: 1000\r\n"));
    assert_serves(busy, "a", 0, LARGE);
}

static void idle_peer_gives_way_in_a_full_server(void **state)
{
    Fixture *fixture = *state;
    int status = 429;

    write_map(fixture, "a", 10);
    fixture->settings.max_connections = 1;
    restart(fixture);
    auto_fd int idle = dial(fixture);

    for (int waited_ms = 0; status == 429 && waited_ms < PATIENCE_MS; waited_ms += 100) {
        auto_fd int fd = dial(fixture);

        ask(fixture, fd, QUERY "reduce=0&map=a");
        g_auto(Reply) reply = read_reply(fd);
        status = reply.status;
        g_usleep(100000);
    }
    assert_int_equal(status, 200);
    assert_closed(idle);
}

static void unfinished_request_meets_its_deadline(void **state)
{
    Fixture *fixture = *state;

    fixture->settings.request_timeout_ms = 200;
    restart(fixture);
    auto_fd int fd = dial(fixture);

    /* Each byte is progress, yet the deadline does not move. */
    assert_true(fd_write(fd, "GET /", strlen("GET /")));
    for (int sent = 0; poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 20) == 0; sent++) {
        assert_true(sent < PATIENCE_MS / 20);
        send(fd, "a", 1, 0);
    }
    wait_for_connections(fixture, 0);
}

static void reader_that_stops_is_dropped(void **state)
{
    Fixture *fixture = *state;

    write_map(fixture, "a", LARGE);
    fixture->settings.stall_timeout_ms = 100;
    restart(fixture);
    auto_fd int fd = dial(fixture);
    ask(fixture, fd, QUERY "reduce=0&map=a,a,a,a,a,a,a,a");
    assert_int_equal(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, PATIENCE_MS), 1);

    wait_for_connections(fixture, 0);
    assert_int_equal(nm_shuffle_server_get_metrics(fixture->server).outputs_failed, 1);
}

static void five_hundred_readers_are_served_at_once(void **state)
{
    Fixture *fixture = *state;
    int readers[500];

    write_map(fixture, "a", 50000);
    for (int i = 0; i < (int)G_N_ELEMENTS(readers); i++) {
        g_autofree char *target = g_strdup_printf(QUERY "reduce=%d&map=a&keepAlive=true", i % REDUCERS);

        readers[i] = dial(fixture);
        ask(fixture, readers[i], target);
    }
    wait_for_connections(fixture, G_N_ELEMENTS(readers));
    for (int i = G_N_ELEMENTS(readers) - 1; i >= 0; i--) {
        assert_serves(readers[i], "a", i % REDUCERS, 50000);
        fd_clear(&readers[i]);
    }
    wait_for_connections(fixture, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(maps_arrive_in_order_with_a_signed_reply),
        TEST(kept_connection_takes_pipelined_requests),
        TEST(request_may_arrive_byte_by_byte),
        TEST(malformed_requests_get_stock_errors),
        TEST(requests_need_the_secret_of_a_live_job),
        TEST(missing_or_damaged_outputs_fail_before_any_data),
        TEST(no_name_or_link_leaves_the_application),
        TEST(file_of_another_user_is_not_served),
        TEST(full_server_asks_for_a_retry),
        TEST(idle_peer_gives_way_in_a_full_server),
        TEST(unfinished_request_meets_its_deadline),
        TEST(reader_that_stops_is_dropped),
        TEST(five_hundred_readers_are_served_at_once),
    };
    struct rlimit files = {};

    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    (void)signal(SIGPIPE, SIG_IGN);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
