#include "common/fd.h"
#include "locfs/keeper/journal.h"
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static Ledger *new_ledger(void)
{
    auto_fd int fd = ledger_create(NULL);
    Ledger *ledger = ledger_map(fd, NULL);

    assert_non_null(ledger);
    return ledger;
}

/* Does what the kernel does in a read. */
static Inbox *deliver(Ledger *ledger, unsigned thread, uint32_t opcode, uint64_t unique, const char *name)
{
    Inbox *inbox = &ledger->inboxes[thread];

    inbox->is_in_journal = false;
    inbox->header =
        (struct fuse_in_header){(uint32_t)(sizeof inbox->header + strlen(name) + 1), opcode, unique};
    g_strlcpy(inbox->body, name, sizeof inbox->body);
    return inbox;
}

/* The names in the requests that the next worker would handle, in order. */
static void assert_replays(Ledger *ledger, const char *expected)
{
    g_autoptr(Journal) journal = journal_new(ledger);
    g_autoptr(GArray) slots = journal_list(journal);
    g_autoptr(GString) names = g_string_new(NULL);

    for (unsigned i = 0; i < slots->len; i++)
        g_string_append(names, g_array_index(slots, Slot, i).body);
    assert_string_equal(names->str, expected);
}

static void unanswered_requests_come_back_oldest_first(void **)
{
    g_autoptr(Ledger) ledger = new_ledger();
    g_autoptr(Journal) journal = journal_new(ledger);

    journal_add(journal, deliver(ledger, 0, FUSE_LOOKUP, 2, "a"));
    journal_add(journal, deliver(ledger, 0, FUSE_LOOKUP, 4, "b"));
    journal_remove(journal, 2);
    journal_add(journal, deliver(ledger, 0, FUSE_LOOKUP, 6, "c"));

    assert_replays(ledger, "bc");
    assert_replays(ledger, "bc");
}

static void request_that_was_only_read_comes_back(void **)
{
    g_autoptr(Ledger) ledger = new_ledger();

    deliver(ledger, 3, FUSE_LOOKUP, 2, "a");

    assert_replays(ledger, "a");
    assert_replays(ledger, "a");
}

static void answered_request_in_an_inbox_does_not_come_back(void **)
{
    g_autoptr(Ledger) ledger = new_ledger();
    g_autoptr(Journal) journal = journal_new(ledger);

    journal_add(journal, deliver(ledger, 0, FUSE_SETATTR, 2, "a"));
    journal_remove(journal, 2);

    assert_replays(ledger, "");
}

static void requests_without_an_answer_take_no_slot(void **)
{
    g_autoptr(Ledger) ledger = new_ledger();
    g_autoptr(Journal) journal = journal_new(ledger);

    journal_add(journal, deliver(ledger, 0, FUSE_FORGET, 2, "a"));
    journal_add(journal, deliver(ledger, 0, FUSE_BATCH_FORGET, 4, "b"));
    journal_add(journal, deliver(ledger, 0, FUSE_INTERRUPT, 7, "c"));

    assert_int_equal(ledger_count_slots(ledger), 0);
}

static void slots_are_used_again(void **)
{
    g_autoptr(Ledger) ledger = new_ledger();
    g_autoptr(Journal) journal = journal_new(ledger);

    for (uint64_t unique = 1; unique < 1000; unique++) {
        journal_add(journal, deliver(ledger, 0, FUSE_READ, unique, "a"));
        journal_remove(journal, unique - 1);
    }

    assert_int_equal(ledger_count_slots(ledger), 2);
}

static void ledger_of_another_format_is_refused(void **)
{
    auto_fd int fd = ledger_create(NULL);
    const uint32_t version = LEDGER_VERSION + 1;

    assert_true(fd_write_at(fd, &version, sizeof version, 0));

    assert_null(ledger_map(fd, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unanswered_requests_come_back_oldest_first),
        cmocka_unit_test(request_that_was_only_read_comes_back),
        cmocka_unit_test(answered_request_in_an_inbox_does_not_come_back),
        cmocka_unit_test(requests_without_an_answer_take_no_slot),
        cmocka_unit_test(slots_are_used_again),
        cmocka_unit_test(ledger_of_another_format_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
