/* The promises of the code that runs: its request's or task's, or outside of those the worker's. */
#pragma once

#include "engine/request.h"
#include "engine/tasks/call.h"
#include "engine/tasks/outbox.h"

/* Returns the promise's id, or 0 with an exception thrown. */
zend_long promises_start(zval *closure, struct call_arguments arguments);

/* NULL if there is no such promise, or no longer. */
struct promise *promises_find(zend_long id);

/* Waits until some promise may have settled. Returns false with an exception thrown if the code must not go on. */
bool promises_wait(uint64_t until_ns);

/* The same for a caller that needs this very one, so that a cycle of waits through it can be found. */
bool promises_wait_for(const struct promise *promise, uint64_t until_ns);

/* Consumes a settled promise that has not failed. Returns false with an exception thrown. */
bool promises_take_value(zend_long id, zval *value);

/* Consumes one that has failed. */
void promises_take_error(zend_long id, zval *exception);

/* Consumes a promise, and cancels its task. Harmless if there is none. */
void promises_drop(zend_long id);

/* Cancels all that were never awaited. Waits for nothing and runs no PHP code. */
void promises_end(struct promises *promises);
void promises_release_worker(void);

/* Whether any request or task of this worker awaits. */
bool promises_are_awaited(void);
