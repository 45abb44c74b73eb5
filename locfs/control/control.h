/* The control socket: who may ask what, and where each request goes. */
#pragma once
#include "locfs/worker.h"

void control_start(Worker *worker);
