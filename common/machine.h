/* Table-driven state machines, and their diagrams. */
#pragma once
#include <glib.h>

typedef void (*MachineAction)(void *object, void *argument);

/* A cell without an action is an event that the state does not accept. */
typedef struct {
    int to;
    MachineAction action;
} Transition;

typedef struct {
    const char *name;
    int n_states, n_events;
    const char *const *state_names, *const *event_names;
    const Transition *table; /* [n_states][n_events]; state 0 is the first */
} Machine;

/* Sets *state, then runs the action, which may free the object. `id` names the object in logs.
 * Fails with NODE_ERROR_BAD_EVENT, changing nothing, if the state has no such transition. */
[[nodiscard]] bool machine_handle(const Machine *machine, const char *id, int *state, int event, void *object,
                                  void *argument, GError **error);

void machine_do_nothing(void *object, void *argument);

/* A Markdown section with a Mermaid diagram of the transitions that change the state. */
char *machine_to_markdown(const Machine *machine);
