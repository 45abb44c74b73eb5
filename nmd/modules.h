#pragma once
#include "nmd/module.h"

/* The parts of nmd around its core, in the order in which they start. Ends with NULL. */
extern const NmModule *const nm_modules[];
