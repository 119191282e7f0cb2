/* Puts right what a bailout leaves in the engine, which PHP expects to shut down next. */
#pragma once

#include "engine/engine.h"

/* Once, after PHP has started. */
void repair_startup(void);

/* Both return NULL, or what is damaged for good. Call the first while the frames are still there. */
const char *repair_prepare_bailout(void);
const char *repair_after_bailout(void);

/* False while the engine is in the middle of something that another request would trip over. */
bool repair_can_switch_requests(void);
