#include "common/machine.h"
#include "common/error.h"

static const Transition *get_transition(const Machine *machine, int state, int event)
{
    return &machine->table[state * machine->n_events + event];
}

bool machine_handle(const Machine *machine, const char *id, int *state, int event, void *object,
                    void *argument, GError **error)
{
    const Transition *transition = get_transition(machine, *state, event);

    if (transition->action == NULL)
        return error_set(error, NODE_ERROR_BAD_EVENT, "%s: cannot handle %s in state %s", id,
                         machine->event_names[event], machine->state_names[*state]);
    g_debug("%s: %s -> %s on %s", id, machine->state_names[*state], machine->state_names[transition->to],
            machine->event_names[event]);
    *state = transition->to;
    transition->action(object, argument);
    return true;
}

void machine_do_nothing(void *, void *)
{
}

static void append_edge(GString *text, const Machine *machine, int from, int to)
{
    bool found = false;

    for (int event = 0; event < machine->n_events; event++) {
        const Transition *transition = get_transition(machine, from, event);

        if (transition->action == NULL || transition->to != to)
            continue;
        if (!found)
            g_string_append_printf(text, "    %s --> %s", machine->state_names[from],
                                   machine->state_names[to]);
        g_string_append_printf(text, "%s %s", found ? "," : ":", machine->event_names[event]);
        found = true;
    }
    if (found)
        g_string_append_c(text, '\n');
}

char *machine_to_markdown(const Machine *machine)
{
    GString *text = g_string_new(NULL);

    g_string_printf(text, "## %s\n\n```mermaid\nstateDiagram-v2\n    [*] --> %s\n", machine->name,
                    machine->state_names[0]);
    for (int from = 0; from < machine->n_states; from++) {
        for (int to = 0; to < machine->n_states; to++) {
            if (to != from)
                append_edge(text, machine, from, to);
        }
    }
    g_string_append(text, "```\n");
    return g_string_free(text, false);
}
