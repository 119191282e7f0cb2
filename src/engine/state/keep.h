/* WORKER_KEEP: the kinds of state and ini settings that stay with the worker when a request changes them. */
#pragma once

#include "engine/engine.h"

/* Once in the host. Refuses to start if a name means nothing. */
void keep_check(void);

/* An item that ends in `*`, such as `session.*`, stands for all names that begin like it. */
bool keep_includes(struct span name);
