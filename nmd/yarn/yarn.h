/* Makes the node a member of a YARN cluster. It is off unless the configuration names a ResourceManager. */
#pragma once
#include "nmd/module.h"

extern const NmModule nm_yarn_module;
