#include "nmd/core.h"
#include "tests/unit/nmd/scratch.h"

static const Transition *get_cell(const Machine *machine, int state, int event)
{
    return &machine->table[state * machine->n_events + event];
}

static unsigned find_reachable(const Machine *machine, int state, unsigned found)
{
    found |= 1U << state;
    for (int event = 0; event < machine->n_events; event++) {
        const Transition *cell = get_cell(machine, state, event);

        if (cell->action != NULL && (found & 1U << cell->to) == 0)
            found = find_reachable(machine, cell->to, found);
    }
    return found;
}

static void check_shape(const Machine *machine)
{
    int last = machine->n_states - 1;

    assert_int_equal(find_reachable(machine, 0, 0), (1U << machine->n_states) - 1);
    assert_int_equal(find_reachable(machine, last, 0), 1U << last);
    for (int state = 0; state < machine->n_states; state++) {
        assert_non_null(machine->state_names[state]);
        assert_true(find_reachable(machine, state, 0) & 1U << last);
    }
    for (int event = 0; event < machine->n_events; event++)
        assert_non_null(machine->event_names[event]);
}

static void every_state_is_reachable_and_leads_to_a_final_one(void **)
{
    check_shape(&nm_container_machine);
    check_shape(&nm_application_machine);
}

static void kill_and_lost_resource_are_accepted_at_rest_and_never_lead_to_a_launch(void **)
{
    static const NmEvent events[] = {NM_EVENT_KILL, NM_EVENT_RESOURCE_LOST};

    for (int from = 0; from < NM_N_STATES; from++) {
        /* That state is left within the event that enters it. */
        for (size_t i = 0; from != NM_STATE_EXITED_WITH_FAILURE && i < G_N_ELEMENTS(events); i++) {
            const Transition *cell = get_cell(&nm_container_machine, from, (int)events[i]);

            assert_non_null(cell->action);
            assert_false(find_reachable(&nm_container_machine, cell->to, 0) & 1U << NM_STATE_RUNNING);
        }
    }
}

static void state_with_a_process_accepts_every_way_that_it_can_end(void **)
{
    static const NmContainerState states[] = {NM_STATE_RUNNING, NM_STATE_REINITIALIZING,
                                              NM_STATE_REINITIALIZING_AWAITING_KILL, NM_STATE_KILLING};

    for (size_t i = 0; i < G_N_ELEMENTS(states); i++) {
        for (int event = NM_EVENT_SUCCEEDED; event <= NM_EVENT_NEVER_RAN; event++)
            assert_non_null(get_cell(&nm_container_machine, (int)states[i], event)->action);
        assert_int_equal(get_cell(&nm_container_machine, (int)states[i], NM_EVENT_KILL)->to,
                         NM_STATE_KILLING);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_state_is_reachable_and_leads_to_a_final_one),
        cmocka_unit_test(kill_and_lost_resource_are_accepted_at_rest_and_never_lead_to_a_launch),
        cmocka_unit_test(state_with_a_process_accepts_every_way_that_it_can_end),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
