/* Keeps time for the workers, which set no timers: deadlines, boots and exits that hang, and stuck requests. */
#pragma once

#include "supervisor/state.h"

void watchdog_tick(struct supervisor *supervisor);
