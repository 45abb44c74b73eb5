#include "locfs/keeper/journal.h"

struct Journal {
    Ledger *ledger;
    GMutex lock;
    GCond slot_freed;
    GHashTable *by_unique; /* of Slot */
    GPtrArray *free_slots;
};

static bool gets_answer(uint32_t opcode)
{
    return opcode != FUSE_FORGET && opcode != FUSE_BATCH_FORGET && opcode != FUSE_INTERRUPT &&
           opcode != FUSE_NOTIFY_REPLY;
}

Journal *journal_new(Ledger *ledger)
{
    Journal *journal = g_new0(Journal, 1);

    journal->ledger = ledger;
    journal->by_unique = g_hash_table_new(g_int64_hash, g_int64_equal);
    journal->free_slots = g_ptr_array_new();
    g_mutex_init(&journal->lock);
    g_cond_init(&journal->slot_freed);
    for (unsigned i = ledger_count_slots(ledger); i > 0; i--) {
        Slot *slot = &ledger->slots[i - 1];

        if (slot->in_use)
            g_hash_table_insert(journal->by_unique, &slot->header.unique, slot);
        else
            g_ptr_array_add(journal->free_slots, slot);
    }
    /* A worker can die between reading a request and noting it. */
    for (Inbox *inbox = ledger->inboxes; inbox < ledger->inboxes + LEDGER_MAX_THREADS; inbox++) {
        if (inbox->header.unique != 0 && !inbox->is_in_journal)
            journal_add(journal, inbox);
        inbox->header.unique = 0;
    }
    return journal;
}

void journal_free(Journal *journal)
{
    g_hash_table_unref(journal->by_unique);
    g_ptr_array_unref(journal->free_slots);
    g_mutex_clear(&journal->lock);
    g_cond_clear(&journal->slot_freed);
    g_free(journal);
}

static int compare_age(const void *a, const void *b)
{
    uint64_t first = ((const Slot *)a)->header.unique;
    uint64_t second = ((const Slot *)b)->header.unique;

    return (first > second) - (first < second);
}

GArray *journal_list(Journal *journal)
{
    GArray *slots = g_array_new(false, false, sizeof(Slot));
    GHashTableIter iter;
    void *slot = NULL;

    g_mutex_lock(&journal->lock);
    g_hash_table_iter_init(&iter, journal->by_unique);
    while (g_hash_table_iter_next(&iter, NULL, &slot))
        g_array_append_vals(slots, slot, 1);
    g_mutex_unlock(&journal->lock);
    g_array_sort(slots, compare_age);
    return slots;
}

static Slot *take_slot(Journal *journal)
{
    GPtrArray *free_slots = journal->free_slots;

    if (free_slots->len == 0)
        return &journal->ledger->slots[journal->ledger->n_slots++];
    return g_ptr_array_remove_index(free_slots, free_slots->len - 1);
}

static void note(Journal *journal, Inbox *inbox)
{
    if (gets_answer(inbox->header.opcode) &&
        !g_hash_table_contains(journal->by_unique, &inbox->header.unique)) {
        Slot *slot = take_slot(journal);

        slot->header = inbox->header;
        memcpy(slot->body, inbox->body, MIN(inbox->header.len - sizeof inbox->header, sizeof slot->body));
        slot->in_use = true;
        g_hash_table_insert(journal->by_unique, &slot->header.unique, slot);
    }
    inbox->is_in_journal = true;
}

void journal_add(Journal *journal, Inbox *inbox)
{
    g_mutex_lock(&journal->lock);
    note(journal, inbox);
    g_mutex_unlock(&journal->lock);
}

void journal_await_room(Journal *journal)
{
    g_mutex_lock(&journal->lock);
    while (g_hash_table_size(journal->by_unique) >= LEDGER_MAX_SLOTS - LEDGER_MAX_THREADS)
        g_cond_wait(&journal->slot_freed, &journal->lock);
    g_mutex_unlock(&journal->lock);
}

void journal_remove(Journal *journal, uint64_t unique)
{
    g_mutex_lock(&journal->lock);
    Slot *slot = g_hash_table_lookup(journal->by_unique, &unique);

    if (slot != NULL) {
        slot->in_use = false;
        g_hash_table_remove(journal->by_unique, &unique);
        g_ptr_array_add(journal->free_slots, slot);
        g_cond_broadcast(&journal->slot_freed);
    }
    g_mutex_unlock(&journal->lock);
}
