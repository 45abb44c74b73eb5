#include "locfs/source/http.h"
#include "common/error.h"
#include "locfs/source/libcurl.h"
#include "proto/ipc/idle.h"
#include <string.h>

enum {
    IDLE_MS = 10000,
    MAX_REDIRECTS = 10,
    MAX_HEADER_BYTES = 256 << 10,
    MAX_TEXT = 64 << 20,
};

struct HttpClient {
    int timeout_ms;
    const char *ca_file;
    IdleSet *idle;
};

/* Holds open connections between requests. */
typedef struct {
    const Libcurl *curl;
    CURLM *multi;
    CURL *easy;
} Session;

struct HttpReply {
    HttpClient *client;
    Cancel *cancel;
    char *origin;
    Session *session;
    struct curl_slist *request_headers;
    char cause[CURL_ERROR_SIZE];
    int64_t heard_us;
    bool done;
    CURLcode result;

    int status;
    GHashTable *headers;
    size_t header_bytes;
    bool headers_done, follow_redirects;

    GByteArray *early; /* body that came before there was a sink */
    Sink *sink;
    uint64_t skip, wanted;
    GError *sink_error;
};

static void session_free(void *data)
{
    Session *session = data;

    session->curl->easy_cleanup(session->easy);
    session->curl->multi_cleanup(session->multi);
    g_free(session);
}

HttpClient *http_client_new(int timeout_ms, const char *ca_file)
{
    HttpClient *client = g_new(HttpClient, 1);

    *client = (HttpClient){timeout_ms, ca_file, idle_set_new(IDLE_MS, session_free)};
    return client;
}

void http_client_free(HttpClient *client)
{
    idle_set_free(client->idle);
    g_free(client);
}

void http_request_add_header(HttpRequest *request, const char *header)
{
    size_t i = 0;

    while (i < HTTP_MAX_HEADERS && request->headers[i] != NULL)
        i++;
    g_assert(i < HTTP_MAX_HEADERS);
    request->headers[i] = header;
}

static Session *take_session(HttpClient *client, const char *origin, GError **error)
{
    Session *session = idle_set_take(client->idle, origin);
    const Libcurl *curl = session != NULL ? NULL : libcurl_load(error);

    if (curl == NULL)
        return session;
    session = g_new(Session, 1);
    *session = (Session){curl, curl->multi_init(), curl->easy_init()};
    if (session->multi == NULL || session->easy == NULL) {
        error_format(error, NODE_ERROR_UNAVAILABLE, "libcurl is out of memory or descriptors");
        g_clear_pointer(&session, session_free);
    }
    return session;
}

static size_t on_header(char *bytes, size_t unit, size_t count, void *data)
{
    HttpReply *reply = data;
    g_autofree char *line = g_strstrip(g_strndup(bytes, unit * count));
    char *colon = strchr(line, ':');

    reply->header_bytes += unit * count;
    if (reply->header_bytes > MAX_HEADER_BYTES)
        return 0;
    if (reply->headers_done)
        return unit * count;
    if (g_str_has_prefix(line, "HTTP/")) {
        reply->status = (int)g_ascii_strtoll(line + strcspn(line, " "), NULL, 10);
        g_hash_table_remove_all(reply->headers);
    } else if (colon != NULL) {
        g_hash_table_replace(reply->headers, g_ascii_strdown(line, colon - line),
                             g_strdup(g_strchug(colon + 1)));
    } else if (*line == '\0') {
        reply->headers_done =
            reply->status >= HTTP_OK && !(reply->follow_redirects && reply->status / 100 == 3);
    }
    return unit * count;
}

/* False to end the transfer. */
static bool pass_on(HttpReply *reply, const uint8_t *bytes, size_t size)
{
    size_t skipped = MIN(size, reply->skip);
    size_t taken = MIN(size - skipped, reply->wanted);

    reply->skip -= skipped;
    if (reply->wanted != UINT64_MAX)
        reply->wanted -= taken;
    return (taken == 0 || sink_write(reply->sink, bytes + skipped, taken, &reply->sink_error)) &&
           skipped + taken == size;
}

static size_t on_body(char *bytes, size_t unit, size_t count, void *data)
{
    HttpReply *reply = data;
    bool more = true;

    reply->headers_done = true;
    if (reply->sink == NULL)
        g_byte_array_append(reply->early, (const uint8_t *)bytes, (guint)(unit * count));
    else
        more = pass_on(reply, (const uint8_t *)bytes, unit * count);
    reply->heard_us = g_get_monotonic_time();
    return more ? unit * count : 0;
}

static void set_protocols(const Session *session)
{
#if LIBCURL_VERSION_NUM >= 0x075500
    session->curl->easy_setopt(session->easy, CURLOPT_PROTOCOLS_STR, "http,https");
    session->curl->easy_setopt(session->easy, CURLOPT_REDIR_PROTOCOLS_STR, "http,https");
#else
    session->curl->easy_setopt(session->easy, CURLOPT_PROTOCOLS, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
    session->curl->easy_setopt(session->easy, CURLOPT_REDIR_PROTOCOLS,
                               (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
#endif
}

static bool set_options(HttpReply *reply, const HttpRequest *request, GError **error)
{
    const Libcurl *curl = reply->session->curl;
    CURL *easy = reply->session->easy;

    for (size_t i = 0; i < HTTP_MAX_HEADERS; i++) {
        if (request->headers[i] == NULL)
            continue;
        if (strpbrk(request->headers[i], "\r\n") != NULL)
            return error_set(error, NODE_ERROR_INVALID, "a request header holds a line break");
        reply->request_headers = curl->slist_append(reply->request_headers, request->headers[i]);
    }
    set_protocols(reply->session);
    curl->easy_setopt(easy, CURLOPT_URL, request->url);
    curl->easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    curl->easy_setopt(easy, CURLOPT_HTTPHEADER, reply->request_headers);
    curl->easy_setopt(easy, CURLOPT_USERAGENT, "locfs/" VERSION);
    curl->easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl->easy_setopt(easy, CURLOPT_FOLLOWLOCATION, (long)request->follow_redirects);
    curl->easy_setopt(easy, CURLOPT_MAXREDIRS, (long)MAX_REDIRECTS);
    curl->easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl->easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl->easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)SINK_PIECE_SIZE);
    curl->easy_setopt(easy, CURLOPT_ERRORBUFFER, reply->cause);
    curl->easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl->easy_setopt(easy, CURLOPT_HEADERDATA, reply);
    curl->easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl->easy_setopt(easy, CURLOPT_WRITEDATA, reply);
    if (request->body != NULL)
        curl->easy_setopt(easy, CURLOPT_COPYPOSTFIELDS, request->body);
    if (request->bypass_proxy)
        curl->easy_setopt(easy, CURLOPT_PROXY, "");
    if (reply->client->ca_file != NULL) {
        curl->easy_setopt(easy, CURLOPT_CAINFO, reply->client->ca_file);
        curl->easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
    if (request->aws_scope == NULL)
        return true;
#if LIBCURL_VERSION_NUM >= 0x074B00
    curl->easy_setopt(easy, CURLOPT_USERNAME, request->aws_key_id);
    curl->easy_setopt(easy, CURLOPT_PASSWORD, request->aws_secret);
    if (curl->easy_setopt(easy, CURLOPT_AWS_SIGV4, request->aws_scope) == CURLE_OK)
        return true;
#endif
    return error_set(error, NODE_ERROR_UNSUPPORTED, "signing requests to S3 needs libcurl 7.75 or later");
}

static bool fail_transfer(const HttpReply *reply, GError **error)
{
    const char *summary = reply->session->curl->easy_strerror(reply->result);

    switch (reply->result) {
    case CURLE_COULDNT_CONNECT:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_GOT_NOTHING:
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_PARTIAL_FILE:
    case CURLE_RECV_ERROR:
    case CURLE_SEND_ERROR:
    case CURLE_SSL_CONNECT_ERROR:
        return error_set(error, NODE_ERROR_UNAVAILABLE, "%s", *reply->cause != '\0' ? reply->cause : summary);
    case CURLE_PEER_FAILED_VERIFICATION:
        return error_set(error, NODE_ERROR_DENIED, "%s (locfs.source.ca-file names the authorities to trust)",
                         reply->cause);
    case CURLE_UNSUPPORTED_PROTOCOL:
        return error_set(error, NODE_ERROR_FAILED,
                         "the server does not speak HTTP, or redirects away from it");
    default:
        return error_set(error, NODE_ERROR_FAILED, "%s", summary);
    }
}

/* Runs the transfer until it ends or *until is true. */
static bool drive(HttpReply *reply, const bool *until, GError **error)
{
    const Session *session = reply->session;
    struct curl_waitfd cancelled = {.fd = cancel_get_fd(reply->cancel), .events = CURL_WAIT_POLLIN};
    int count;

    reply->heard_us = g_get_monotonic_time();
    while (!reply->done && cancel_check(reply->cancel, error)) {
        if (session->curl->multi_perform(session->multi, &count) != CURLM_OK)
            return error_set(error, NODE_ERROR_FAILED, "libcurl cannot run the transfer");
        const CURLMsg *message = session->curl->multi_info_read(session->multi, &count);
        if (message != NULL) {
            reply->done = true;
            reply->result = message->data.result;
        }
        if (reply->done || *until)
            return true;

        int64_t left_ms = reply->client->timeout_ms - (g_get_monotonic_time() - reply->heard_us) / 1000;
        if (left_ms <= 0)
            return error_set(error, NODE_ERROR_TIMED_OUT, "timed out after %d ms (locfs.source.timeout-ms)",
                             reply->client->timeout_ms);
        session->curl->multi_poll(session->multi, &cancelled, cancelled.fd >= 0 ? 1 : 0, (int)left_ms, NULL);
    }
    return reply->done;
}

HttpReply *http_open(HttpClient *client, const HttpRequest *request, Cancel *cancel, GError **error)
{
    g_autoptr(HttpReply) reply = g_new0(HttpReply, 1);
    size_t scheme_length = MIN(strlen(request->url), strlen("https://"));

    reply->client = client;
    reply->cancel = cancel;
    reply->follow_redirects = request->follow_redirects;
    reply->origin = g_strndup(request->url, scheme_length + strcspn(request->url + scheme_length, "/?"));
    reply->headers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    reply->early = g_byte_array_new();
    reply->session = take_session(client, reply->origin, error);
    if (reply->session == NULL || !set_options(reply, request, error))
        return NULL;
    reply->session->curl->multi_add_handle(reply->session->multi, reply->session->easy);
    if (!drive(reply, &reply->headers_done, error))
        return NULL;
    if (!reply->headers_done && reply->result != CURLE_OK) {
        fail_transfer(reply, error);
        return NULL;
    }
    if (!reply->headers_done && reply->status / 100 != 3) {
        error_format(error, NODE_ERROR_UNAVAILABLE, "the reply was cut off in its headers");
        return NULL;
    }
    return g_steal_pointer(&reply);
}

void http_reply_free(HttpReply *reply)
{
    if (reply == NULL)
        return;
    Session *session = reply->session;
    if (session != NULL) {
        session->curl->multi_remove_handle(session->multi, session->easy);
        session->curl->easy_reset(session->easy);
        session->curl->slist_free_all(reply->request_headers);
        idle_set_put(reply->client->idle, reply->origin, session);
    }
    g_clear_error(&reply->sink_error);
    g_byte_array_unref(reply->early);
    g_hash_table_unref(reply->headers);
    g_free(reply->origin);
    g_free(reply);
}

int http_reply_get_status(const HttpReply *reply)
{
    return reply->status;
}

const char *http_reply_get_header(const HttpReply *reply, const char *name)
{
    return g_hash_table_lookup(reply->headers, name);
}

int64_t http_reply_get_time(const HttpReply *reply, const char *name)
{
    const char *text = http_reply_get_header(reply, name);

    return text == NULL ? -1 : reply->session->curl->getdate(text, NULL);
}

bool http_reply_check(const HttpReply *reply, GError **error)
{
    switch (reply->status) {
    case 401:
    case 403:
        return error_set(error, NODE_ERROR_DENIED, "HTTP %d (access denied)", reply->status);
    case 404:
    case 410:
        return error_set(error, NODE_ERROR_NOT_FOUND, "HTTP %d (not found)", reply->status);
    case 408:
    case 429:
    case 500:
    case 502:
    case 503:
    case 504:
        return error_set(error, NODE_ERROR_UNAVAILABLE, "HTTP %d", reply->status);
    default:
        return reply->status / 100 == 2 || error_set(error, NODE_ERROR_FAILED, "HTTP %d", reply->status);
    }
}

bool http_reply_read(HttpReply *reply, uint64_t skip, uint64_t length, Sink *sink, GError **error)
{
    g_autoptr(GError) failure = NULL;

    reply->sink = sink;
    reply->skip = skip;
    reply->wanted = length;
    if (pass_on(reply, reply->early->data, reply->early->len))
        drive(reply, &reply->done, &failure);
    if (reply->sink_error == NULL && reply->wanted == 0)
        return true;
    if (reply->sink_error != NULL || failure != NULL) {
        g_propagate_error(error, g_error_copy(reply->sink_error != NULL ? reply->sink_error : failure));
        return false;
    }
    if (reply->result != CURLE_OK)
        return fail_transfer(reply, error);
    return (reply->wanted == UINT64_MAX && reply->skip == 0) ||
           error_set(error, NODE_ERROR_UNAVAILABLE, "the transfer ended early");
}

static bool append_text(void *data, const void *bytes, size_t size, GError **error)
{
    GString *text = g_string_append_len(data, bytes, (gssize)size);

    return text->len <= MAX_TEXT ||
           error_set(error, NODE_ERROR_LIMIT, "the reply is over %d MiB", MAX_TEXT >> 20);
}

char *http_reply_read_text(HttpReply *reply, GError **error)
{
    GString *text = g_string_new(NULL);

    return g_string_free(text, !http_reply_read(reply, 0, UINT64_MAX, &(Sink){append_text, text}, error));
}
