/*
 * Pooled raw fiber contexts. A fiber has a C stack, a VM stack, and a payload for its user, and runs the same function
 * again each time that it is taken from the pool. PHP code cannot see it: there is no Fiber object.
 */
#pragma once

#include "engine/engine.h"

#include <zend_fibers.h>

struct fiber {
    zend_fiber_context context;
    zend_fiber_context *resume_at; /* ours, or that of the application's Fiber in which it yielded */
    zend_vm_stack vm_stack;
    zend_execute_data *bottom; /* below all frames, so that PHP hands exceptions back to us */
    struct fiber *next_idle;
    bool is_done;
};

struct fiber_role {
    size_t size; /* of a structure that begins with the fiber. It is zero when new and kept while pooled */
    void (*run)(struct fiber *fiber);
    void (*dispose)(struct fiber *fiber);
};

/* Fibers yield to the context that calls this. */
void fiber_pool_open(struct fiber_role role);
void fiber_pool_close(void);

/* Returns NULL if the system or fiber.stack_size does not allow another. */
struct fiber *fiber_acquire(void);
void fiber_release(struct fiber *fiber);

/* Frees the fibers that nobody needed since the last call. Returns how many. */
size_t fiber_pool_trim(void);
bool fiber_pool_is_large(void);

/* Runs it until it yields or is done. */
void fiber_enter(struct fiber *fiber);
void fiber_yield(struct fiber *fiber);

/* Drops all frames of the running fiber, after a bailout. */
void fiber_reset_frames(struct fiber *fiber);
