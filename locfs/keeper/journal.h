/* Keeps a mount's unanswered requests in its ledger, for kernels that cannot resend them. Thread-safe. */
#pragma once
#include "locfs/keeper/ledger.h"

typedef struct Journal Journal;

/* Takes over what earlier workers left, and empties the inboxes. */
Journal *journal_new(Ledger *ledger);
void journal_free(Journal *journal);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Journal, journal_free)

/* Copies of the Slots in use, oldest request first. */
GArray *journal_list(Journal *journal);

/* Call before reading a request. Waits until there is a free slot for each inbox. */
void journal_await_room(Journal *journal);

/* Notes the request in an inbox, unless it is of a kind that gets no answer. */
void journal_add(Journal *journal, Inbox *inbox);

/* The kernel has had the answer. An unknown request is passed over. */
void journal_remove(Journal *journal, uint64_t unique);
