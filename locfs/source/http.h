/* Blocking HTTP requests. The client is thread-safe; a reply belongs to one thread. Connections are reused,
 * and closed after 10 idle seconds. No error quotes a URL, whose query may hold a token. */
#pragma once
#include "common/cancel.h"
#include "proto/ipc/sink.h"

typedef struct HttpClient HttpClient;
typedef struct HttpReply HttpReply;

enum {
    HTTP_OK = 200,
    HTTP_PARTIAL_CONTENT = 206,
    HTTP_MOVED = 301,
    HTTP_BAD_REQUEST = 400,
    HTTP_PRECONDITION_FAILED = 412,
    HTTP_RANGE_NOT_SATISFIABLE = 416,
    HTTP_MAX_HEADERS = 8,
};

typedef struct {
    const char *url;
    const char *method;                    /* NULL for GET */
    const char *body;                      /* may be NULL */
    const char *headers[HTTP_MAX_HEADERS]; /* "Name: value"; NULLs are skipped */
    bool follow_redirects;
    bool bypass_proxy;
    /* If set, the request is signed for AWS: "aws:amz:region:service", and the key. */
    const char *aws_scope, *aws_key_id, *aws_secret;
} HttpRequest;

/* A server that is silent for timeout_ms has failed. `ca_file` (borrowed, may be NULL) replaces the system's
 * certificate authorities. */
HttpClient *http_client_new(int timeout_ms, const char *ca_file);
void http_client_free(HttpClient *client);

/* Puts a header in the request's first free place. */
void http_request_add_header(HttpRequest *request, const char *header);

/* Returns when the last reply's headers are in, whatever its status. */
HttpReply *http_open(HttpClient *client, const HttpRequest *request, Cancel *cancel, GError **error);
void http_reply_free(HttpReply *reply);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HttpReply, http_reply_free)

int http_reply_get_status(const HttpReply *reply);
/* `name` is in lower case. Borrowed, or NULL. */
const char *http_reply_get_header(const HttpReply *reply, const char *name);
/* A date header in seconds since the epoch, or -1. */
int64_t http_reply_get_time(const HttpReply *reply, const char *name);

/* False unless the status is 2xx, with an error whose code suits the status. */
bool http_reply_check(const HttpReply *reply, GError **error);

/* Passes on `length` bytes of the body after the first `skip`, or with UINT64_MAX all the rest. A body that
 * is cut or too short is NODE_ERROR_UNAVAILABLE. Once for each reply. */
bool http_reply_read(HttpReply *reply, uint64_t skip, uint64_t length, Sink *sink, GError **error);
/* The whole body, up to 64 MiB, instead. */
char *http_reply_read_text(HttpReply *reply, GError **error);
