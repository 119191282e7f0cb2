/* Keeps time for the workers, which set no timers: deadlines, boots and exits that hang, stuck requests, stalls. */
#pragma once

#include "supervisor/state.h"

void watchdog_tick(struct supervisor *supervisor);
