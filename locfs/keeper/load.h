/* How busy the machine is at this instant. */
#pragma once

/* Whether some thread waits for a processor, which the caller could leave to it. */
bool load_is_over_capacity(void);
