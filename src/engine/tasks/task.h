/* What the pool's own files need of the tasks that this worker runs. tasks.h has the rest. */
#pragma once

#include "engine/engine.h"

/* From the loop. */
void task_wake_cancelled(void);

/* As set_time_limit(), even if that is disabled. */
void task_set_time_limit(zend_long seconds);
