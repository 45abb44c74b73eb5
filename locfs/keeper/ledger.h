/* The memory that goes with one mount, shared by the keeper and each worker in turn. The worker can write
 * to all of it, so the keeper trusts none of it. */
#pragma once
#include <glib.h>
#include <linux/fuse.h>
#include <stdatomic.h>

enum {
    /* A later release that changes this layout must convert it when it takes over a mount. */
    LEDGER_VERSION = 1,
    LEDGER_MAX_THREADS = 8,
    LEDGER_MAX_WRITE = 128 << 10,
    LEDGER_MAX_SLOTS = 1 << 16,
};

/* Where the kernel puts a request for one thread. header.unique is 0 unless the thread is handling one. */
typedef struct {
    alignas(4096) struct fuse_in_header header;
    char body[LEDGER_MAX_WRITE + 2048];
    atomic_bool is_in_journal;
} Inbox;

/* An unanswered request, cut short if header.len says that it is longer. */
typedef struct {
    atomic_bool in_use;
    struct fuse_in_header header;
    char body[336];
} Slot;

typedef struct {
    uint32_t version;
    /* The kernel cannot resend requests, so the slots keep them. */
    bool uses_journal;
    atomic_bool was_lost;
    atomic_uint n_slots; /* that have ever been used */
    struct {
        struct fuse_in_header header;
        struct fuse_init_in body;
    } init;
    Inbox inboxes[LEDGER_MAX_THREADS];
    Slot slots[LEDGER_MAX_SLOTS];
} Ledger;

/* Returns the descriptor of a new, zeroed ledger of this version. Only the pages in use take memory. */
int ledger_create(GError **error);
Ledger *ledger_map(int fd, GError **error);
void ledger_unmap(Ledger *ledger);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Ledger, ledger_unmap)

unsigned ledger_count_slots(const Ledger *ledger);

/* Drops every record of a request. No worker may be running. */
void ledger_forget(Ledger *ledger, uint64_t unique);
