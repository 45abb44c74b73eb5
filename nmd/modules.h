#pragma once
#include "nmd/node.h"

/* The parts of nmd around its core, in the order in which they start. Ends with NULL. */
extern const NmModule *const nm_modules[];

/* The checks of their starts that create nothing, so that they can run beside another NodeManager. */
bool nm_modules_check(const Conf *conf, GError **error);
