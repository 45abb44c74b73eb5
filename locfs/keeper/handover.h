/* Passing live mounts from one keeper to the next: through systemd's descriptor store if the first dies,
 * and across an exec for an upgrade. The next finds them in the same way. */
#pragma once
#include "locfs/keeper/estate.h"

/* Takes the listener and the mounts that were passed to this process, and removes those of local dirs that
 * are no longer configured. */
void handover_receive(Estate *estate);

/* Tells the service manager what to hold for a volume: its descriptors if it is mounted, else none. */
void handover_store_volume(const Volume *volume);
/* The same for the listener. */
void handover_store_listener(int listener);

/* What `locfs --check` prints if it could take over from this release. It names LEDGER_VERSION. */
#define HANDOVER_ACCEPTANCE "can take over mounts of format 1\n"

/* Runs `program --check`, and waits a few seconds at most. */
bool handover_check(const char *program, const Conf *conf, GError **error);

/* Replaces this process, whose crew must have stopped, by `program`. */
[[noreturn]] void handover_upgrade(const Estate *estate, const char *program);

/* After an upgrade, the descriptor of the binary that ran before. Else -1. */
int handover_take_previous(void);
/* Goes back to that binary, which is told that it was started as `program`. */
[[noreturn]] void handover_roll_back(const Estate *estate, int previous, const char *program);
