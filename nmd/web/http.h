/* An HTTP server on libmicrohttpd. Each connection has a thread of its own, so a handler may block. */
#pragma once
#include "nmd/web/keystore.h"
#include <stdint.h>

#define HTTP_TEXT "text/plain; charset=utf-8"
#define HTTP_HTML "text/html; charset=utf-8"
#define HTTP_JSON "application/json; charset=utf-8"
#define HTTP_XML "application/xml; charset=utf-8"

typedef struct NmHttpServer NmHttpServer;
typedef struct NmHttpRequest NmHttpRequest;

/* Gets GET, HEAD and OPTIONS requests, and replies exactly once. `path` is decoded. */
typedef void (*NmHttpHandler)(NmHttpRequest *request, const char *method, const char *path, void *data);

/* A *port of 0 becomes a free one. With an identity, which it borrows, the server speaks only TLS. */
NmHttpServer *nm_http_server_new(const char *host, uint16_t *port, const NmTlsIdentity *identity,
                                 NmHttpHandler handler, void *data, GError **error);
/* Waits for the handlers that are running. */
void nm_http_server_free(NmHttpServer *server);

/* Borrowed, or NULL if absent. */
const char *nm_http_get_header(NmHttpRequest *request, const char *name);
const char *nm_http_get_cookie(NmHttpRequest *request, const char *name);
const char *nm_http_get_parameter(NmHttpRequest *request, const char *name);
/* *value holds the default on entry. False if the parameter is not an integer. */
bool nm_http_get_integer(NmHttpRequest *request, const char *name, int64_t *value);
/* All parameters but `except`, encoded and joined by "&". The caller frees the result. */
char *nm_http_get_query(NmHttpRequest *request, const char *except);

/* For the reply that follows. A value with a line break is dropped. */
void nm_http_add_header(NmHttpRequest *request, const char *name, const char *value);

void nm_http_reply(NmHttpRequest *request, unsigned status, const char *type, const char *text);
void nm_http_redirect(NmHttpRequest *request, unsigned status, const char *location);

/* A part of a file between two texts. */
typedef struct {
    const char *head, *tail;
    int fd;
    uint64_t offset, size;
    bool escape; /* the file's bytes are to appear as text in HTML */
} NmHttpFile;

/* Replies 200 in constant memory. Takes the descriptor. A file that has shrunk ends early. */
void nm_http_reply_file(NmHttpRequest *request, const char *type, const NmHttpFile *file);
