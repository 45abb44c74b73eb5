/* Files behind plain GET requests: http:, https: and S3's objects. */
#pragma once
#include "locfs/source/backend.h"

/* Turns a reply that is not 2xx into an error. */
typedef bool (*WebCheckFunc)(Visit *visit, HttpReply *reply, GError **error);

typedef struct {
    HttpRequest request;
    WebCheckFunc check;
    bool has_time; /* Last-Modified is the file's time, which otherwise is 0 */
} WebObject;

/* As a Backend's functions. */
SourceFile *web_describe(Visit *visit, const WebObject *object, GError **error);
bool web_read(Visit *visit, const WebObject *object, const SourceFile *file, uint64_t offset, uint64_t length,
              Sink *sink, GError **error);
