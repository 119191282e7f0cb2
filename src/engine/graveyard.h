/*
 * Values of a request that died, or that turned up too late in its clean-up. They are freed without their destructors,
 * as PHP does after a fatal error, while every object that survives keeps its own.
 */
#pragma once

#include "engine/engine.h"

extern WORKER_LOCAL size_t graveyard_count;

/* Takes over the reference. It neither runs PHP code nor allocates from PHP's heap. */
void graveyard_add_counted(zend_refcounted *value);

static inline void graveyard_add(const zval *value)
{
    if (Z_REFCOUNTED_P(value))
        graveyard_add_counted(Z_COUNTED_P(value));
}

/* Takes over the pending exception. */
void graveyard_add_exception(void);

static inline bool graveyard_is_empty(void)
{
    return graveyard_count == 0;
}

/* Closing a stream can still run PHP code, so call it under a guard. */
void graveyard_clear(void);
