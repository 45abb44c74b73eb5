/* The node's web server: stock's REST API, logs, metrics and the node's page. It is off on a single node,
 * unless the configuration gives its address. Start it after the module that sets the node's port. */
#pragma once
#include "nmd/node.h"

extern const NmModule nm_web_module;
