#include "nmd/web/http.h"
#include "common/error.h"
#include "common/fd.h"
#include "proto/ipc_server/listen.h"
#include <microhttpd.h>
#include <string.h>

enum {
    MAX_CONNECTIONS = 256,
    MAX_CONNECTIONS_PER_PEER = 128,
    MAX_HEADER_BYTES = 128 << 10, /* a Kerberos ticket from Active Directory takes up to 64 KB */
    IDLE_TIMEOUT_S = 30,
    PIECE_SIZE = 64 << 10,
};

struct NmHttpServer {
    struct MHD_Daemon *daemon;
    NmHttpHandler handler;
    void *data;
};

struct NmHttpRequest {
    struct MHD_Connection *connection;
    GPtrArray *headers; /* name, value, name... */
    enum MHD_Result result;
};

static enum MHD_Result on_request(void *data, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *, const char *, size_t *body_size,
                                  void **state)
{
    NmHttpServer *server = data;
    g_autoptr(GPtrArray) headers = g_ptr_array_new_with_free_func(g_free);
    NmHttpRequest request = {.connection = connection, .headers = headers, .result = MHD_NO};

    if (!g_strv_contains((const char *[]){"GET", "HEAD", "OPTIONS", NULL}, method)) {
        nm_http_add_header(&request, "Allow", "GET,HEAD,OPTIONS");
        nm_http_reply(&request, MHD_HTTP_METHOD_NOT_ALLOWED, HTTP_TEXT, "This server only reads.\n");
    } else if (*state == NULL) {
        /* A reply from the first call, before the request is complete, would close the connection. */
        *state = server;
        return MHD_YES;
    } else if (*body_size == 0) {
        server->handler(&request, method, path, server->data);
    }
    return request.result;
}

NmHttpServer *nm_http_server_new(const char *host, uint16_t *port, const NmTlsIdentity *identity,
                                 NmHttpHandler handler, void *data, GError **error)
{
    g_autofree NmHttpServer *server = g_new(NmHttpServer, 1);
    int fd = listen_on_host(host, port, error);

    if (fd < 0)
        return NULL;
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, fd},
        {MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS},
        {MHD_OPTION_PER_IP_CONNECTION_LIMIT, MAX_CONNECTIONS_PER_PEER},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, MAX_HEADER_BYTES},
        {MHD_OPTION_CONNECTION_TIMEOUT, IDLE_TIMEOUT_S},
        {identity != NULL ? MHD_OPTION_HTTPS_PRIORITIES : MHD_OPTION_END, 0,
         "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, identity != NULL ? identity->key : NULL},
        {MHD_OPTION_HTTPS_MEM_CERT, 0, identity != NULL ? identity->certificates : NULL},
        {MHD_OPTION_END},
    };
    unsigned flags = MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC |
                     (identity != NULL ? MHD_USE_TLS : 0);
    *server = (NmHttpServer){.handler = handler, .data = data};
    server->daemon =
        MHD_start_daemon(flags, 0, NULL, NULL, on_request, server, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    if (server->daemon == NULL) {
        error_format(error, NODE_ERROR_FAILED, "cannot start the web server%s",
                     identity != NULL ? " with that key and certificate" : "");
        return NULL;
    }
    return g_steal_pointer(&server);
}

void nm_http_server_free(NmHttpServer *server)
{
    MHD_stop_daemon(server->daemon);
    g_free(server);
}

const char *nm_http_get_header(NmHttpRequest *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

const char *nm_http_get_cookie(NmHttpRequest *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_COOKIE_KIND, name);
}

const char *nm_http_get_parameter(NmHttpRequest *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, name);
}

bool nm_http_get_integer(NmHttpRequest *request, const char *name, int64_t *value)
{
    const char *text = nm_http_get_parameter(request, name);

    return text == NULL || *text == '\0' ||
           g_ascii_string_to_signed(text, 10, INT64_MIN, INT64_MAX, value, NULL);
}

typedef struct {
    GString *text;
    const char *except;
} Query;

static enum MHD_Result append_parameter(void *data, enum MHD_ValueKind, const char *name, const char *value)
{
    Query *query = data;

    if (g_strcmp0(name, query->except) == 0)
        return MHD_YES;
    g_string_append_uri_escaped(g_string_append(query->text, query->text->len > 0 ? "&" : ""), name, NULL,
                                false);
    if (value != NULL)
        g_string_append_uri_escaped(g_string_append_c(query->text, '='), value, NULL, false);
    return MHD_YES;
}

char *nm_http_get_query(NmHttpRequest *request, const char *except)
{
    Query query = {.text = g_string_new(NULL), .except = except};

    MHD_get_connection_values(request->connection, MHD_GET_ARGUMENT_KIND, append_parameter, &query);
    return g_string_free(query.text, false);
}

void nm_http_add_header(NmHttpRequest *request, const char *name, const char *value)
{
    if (strpbrk(value, "\r\n") != NULL)
        return;
    g_ptr_array_add(request->headers, g_strdup(name));
    g_ptr_array_add(request->headers, g_strdup(value));
}

static void send_response(NmHttpRequest *request, unsigned status, const char *type,
                          struct MHD_Response *response)
{
    if (response == NULL)
        return;
    nm_http_add_header(request, "Content-Type", type);
    nm_http_add_header(request, "Cache-Control", "no-cache");
    nm_http_add_header(request, "X-Content-Type-Options", "nosniff");
    for (unsigned i = 0; i < request->headers->len; i += 2)
        MHD_add_response_header(response, request->headers->pdata[i], request->headers->pdata[i + 1]);
    request->result = MHD_queue_response(request->connection, status, response);
    MHD_destroy_response(response);
}

void nm_http_reply(NmHttpRequest *request, unsigned status, const char *type, const char *text)
{
    send_response(request, status, type,
                  MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY));
}

void nm_http_redirect(NmHttpRequest *request, unsigned status, const char *location)
{
    g_autofree char *text = g_strdup_printf("Redirecting to %s\n", location);

    nm_http_add_header(request, "Location", location);
    nm_http_reply(request, status, HTTP_TEXT, text);
}

typedef struct {
    GString *pending;
    size_t n_sent; /* of pending */
    char *tail;    /* NULL once it is pending */
    int fd;
    uint64_t offset, left;
    bool escape;
} Transfer;

/* A carriage return is escaped because a browser would turn it into a line feed. */
static void append_escaped(GString *out, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] == '<' || bytes[i] == '>' || bytes[i] == '&' || bytes[i] == '\r')
            g_string_append_printf(out, "&#%d;", bytes[i]);
        else
            g_string_append_c(out, bytes[i]);
    }
}

static ssize_t read_transfer(void *data, uint64_t, char *buffer, size_t room)
{
    Transfer *transfer = data;

    while (transfer->n_sent == transfer->pending->len) {
        if (transfer->tail == NULL)
            return MHD_CONTENT_READER_END_OF_STREAM;
        ssize_t size = TEMP_FAILURE_RETRY(
            pread(transfer->fd, buffer, MIN(room, transfer->left), (off_t)transfer->offset));
        if (size < 0)
            return MHD_CONTENT_READER_END_WITH_ERROR;
        transfer->offset += (uint64_t)size;
        transfer->left -= (uint64_t)size;
        if (size > 0 && !transfer->escape)
            return size;
        transfer->n_sent = 0;
        append_escaped(g_string_truncate(transfer->pending, 0), buffer, (size_t)size);
        if (size == 0) {
            g_string_append(transfer->pending, transfer->tail);
            g_clear_pointer(&transfer->tail, g_free);
        }
    }
    size_t size = MIN(room, transfer->pending->len - transfer->n_sent);
    memcpy(buffer, transfer->pending->str + transfer->n_sent, size);
    transfer->n_sent += size;
    return (ssize_t)size;
}

static void free_transfer(void *data)
{
    Transfer *transfer = data;

    g_string_free(transfer->pending, true);
    g_free(transfer->tail);
    fd_clear(&transfer->fd);
    g_free(transfer);
}

void nm_http_reply_file(NmHttpRequest *request, const char *type, const NmHttpFile *file)
{
    Transfer *transfer = g_new(Transfer, 1);

    *transfer = (Transfer){.pending = g_string_new(file->head),
                           .tail = g_strdup(file->tail),
                           .fd = file->fd,
                           .offset = file->offset,
                           .left = file->size,
                           .escape = file->escape};
    struct MHD_Response *response = MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, PIECE_SIZE,
                                                                      read_transfer, transfer, free_transfer);
    if (response == NULL)
        free_transfer(transfer);
    send_response(request, MHD_HTTP_OK, type, response);
}
