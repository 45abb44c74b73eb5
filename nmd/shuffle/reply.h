/* The answer to one request, sent piece by piece to a non-blocking socket. It holds one file at most. */
#pragma once
#include "nmd/shuffle/outputs.h"

typedef struct NmShuffleReply NmShuffleReply;

typedef enum {
    NM_SHUFFLE_MORE,       /* call again when the socket is writable */
    NM_SHUFFLE_KEEP_ALIVE, /* all sent, and another request may follow */
    NM_SHUFFLE_CLOSE,      /* all sent */
    NM_SHUFFLE_REFUSED,    /* an error status was sent */
    NM_SHUFFLE_BROKEN,
} NmShuffleProgress;

/* Takes the request and the grant. With keep_alive_s 0 the reply announces a close. */
NmShuffleReply *nm_shuffle_reply_new(NmShuffleRequest *request, NmShuffleGrant *grant, int keep_alive_s);
NmShuffleReply *nm_shuffle_reply_new_refusal(int status, const char *text);
void nm_shuffle_reply_free(NmShuffleReply *reply);

/* Blocks on the disk, unless the reply began as a refusal. Adds the map output that it sent to *sent. */
NmShuffleProgress nm_shuffle_reply_send(NmShuffleReply *reply, NmShuffleOutputs *outputs, int socket,
                                        uint64_t *sent);
