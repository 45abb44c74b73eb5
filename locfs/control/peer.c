#include "locfs/control/peer.h"

Peer *peer_ref(Peer *peer)
{
    return g_rc_box_acquire(peer);
}

static void peer_clear(void *data)
{
    Peer *peer = data;

    g_clear_pointer(&peer->account, account_unref);
    g_hash_table_unref(peer->holders);
}

void peer_unref(Peer *peer)
{
    g_rc_box_release_full(peer, peer_clear);
}

void peer_close(Peer *peer)
{
    if (holders_get_nmd(peer->worker->holders) == peer->channel) {
        holders_attach(peer->worker->holders, NULL);
        grant_guard_connection(peer->worker->grant, -1);
    }
    g_clear_pointer(&peer->channel, channel_free);
    g_hash_table_remove_all(peer->holders);
}

void peer_send(void *data, const Locfs__Message *message)
{
    Peer *peer = data;

    if (peer->channel != NULL)
        channel_send(peer->channel, &message->base);
}

bool peer_may_change(const Peer *peer, const Scope *scope)
{
    return peer->account == NULL || (scope != NULL && g_str_equal(scope->user, peer->account->name));
}

bool peer_may_see(const Peer *peer, const Scope *scope)
{
    return scope == NULL || peer_may_change(peer, scope);
}

Call *call_new(Peer *peer, uint64_t tag)
{
    Call *call = g_new(Call, 1);

    *call = (Call){peer_ref(peer), tag};
    peer->n_calls++;
    return call;
}

static void send_tagged(Call *call, Locfs__Message *message, bool more)
{
    message->has_tag = true;
    message->tag = call->tag;
    message->has_more = message->more = more;
    peer_send(call->peer, message);
}

void call_send(Call *call, Locfs__Message *part)
{
    send_tagged(call, part, true);
}

void call_reply(Call *call, Locfs__Message *message)
{
    send_tagged(call, message, false);
    call->peer->n_calls--;
    peer_unref(call->peer);
    g_free(call);
}

void call_finish(void *call, const GError *error)
{
    Locfs__Message message = LOCFS__MESSAGE__INIT;

    message.error = error == NULL ? NULL : error->message;
    call_reply(call, &message);
}
