/* Makes the node a member of a YARN cluster. It is off unless the configuration names a ResourceManager. */
#pragma once
#include "nmd/node.h"

extern const NmModule nm_yarn_module;

/* Reads the settings as the module's start would, but neither listens nor calls anyone. */
bool nm_yarn_check(const Conf *conf, Security *security, GError **error);
