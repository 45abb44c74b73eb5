/* Auxiliary services that are Java classes. They run in a side JVM, which exists only if one is configured.
 */
#pragma once
#include "nmd/module.h"

extern const NmModule nm_auxiliary_module;
