/* nmd's control socket, which nmctl uses. proto/nmd.proto describes it. */
#pragma once
#include "nmd/module.h"

extern const NmModule nm_control_module;
