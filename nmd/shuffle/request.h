/* A reducer's request for map outputs, parsed as its bytes arrive. */
#pragma once
#include <glib.h>
#include <stdint.h>

enum {
    NM_SHUFFLE_REQUEST_MAX = 16384
};

typedef struct {
    int status;          /* 0 while incomplete, 200 if well-formed, else the HTTP status that refuses it */
    const char *refusal; /* the body of that refusal */
    /* The rest is valid with status 200. */
    GString *target; /* path and query as they were sent */
    char *url_hash;  /* NULL if absent */
    char *job;
    GPtrArray *maps; /* of strings, at least one */
    int32_t reduce;
    bool keep_alive;
} NmShuffleRequest;

NmShuffleRequest *nm_shuffle_request_new(void);
void nm_shuffle_request_free(NmShuffleRequest *request);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(NmShuffleRequest, nm_shuffle_request_free)

/* Returns how many of the bytes belong to this request. Call it only while status is 0. */
size_t nm_shuffle_request_feed(NmShuffleRequest *request, const char *data, size_t size);
