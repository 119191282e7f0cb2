/* Reports a pool whose workers stand idle while requests wait. It changes nothing. */
#pragma once

#include "supervisor/state.h"

void stall_tick(struct supervisor *supervisor);
