/* A client of the control socket, and one of its requests. */
#pragma once
#include "locfs/cache/holders.h"

/* Reference-counted, since replies can come after the connection has gone. */
typedef struct {
    Worker *worker;
    Channel *channel; /* NULL once closed */
    struct ucred credentials;
    Account *account;    /* NULL for an administrator */
    GHashTable *holders; /* id -> Holder, for those that end with the connection */
    unsigned n_calls;    /* that await their reply */
} Peer;

Peer *peer_ref(Peer *peer);
void peer_unref(Peer *peer);
void peer_close(Peer *peer);

/* A HolderListener. */
void peer_send(void *peer, const Locfs__Message *message);

/* Whether the peer may see a resource in that scope, which is NULL for the public one. */
bool peer_may_see(const Peer *peer, const Scope *scope);
bool peer_may_change(const Peer *peer, const Scope *scope);

typedef struct {
    Peer *peer;
    uint64_t tag;
} Call;

Call *call_new(Peer *peer, uint64_t tag);
/* Sends a part of the reply, with more to come. */
void call_send(Call *call, Locfs__Message *part);
/* Both end the reply and free the call. call_finish is a DoneFunc. */
void call_reply(Call *call, Locfs__Message *message);
void call_finish(void *call, const GError *error);
