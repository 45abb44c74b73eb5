/* Auxiliary services that are Java classes. They run in a side JVM, which exists only if one is configured.
 */
#pragma once
#include "nmd/node.h"

extern const NmModule nm_auxiliary_module;

/* Reads the list of services as the module's start would, but starts no JVM. */
bool nm_auxiliary_check(const Conf *conf, GError **error);
