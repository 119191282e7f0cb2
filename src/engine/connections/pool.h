/* Lends each request a connection of its own, from a bounded set that is made on demand. */
#pragma once

#include "engine/connections/lock.h"

struct pool {
    struct lock lock;
    zval factory;
    uint64_t max_idle_ns;
    struct list idle; /* the longest idle first */
    struct list among_pools;
    zend_object object;
};

/* Takes a reference to the factory. A pool that was never opened is all zeros, and may be closed. */
void pool_open(struct pool *pool, zval *factory, size_t size, uint64_t max_idle_ns);
void pool_close(struct pool *pool);

/* The running request's connection, the same each time. Leaves `result` alone if it throws. */
void pool_get(struct pool *pool, zval *result);

/* Takes back the running request's connection, if it has one. */
void pool_release(struct pool *pool);

/* Lists what the pool refers to, for the cycle collector. */
void pool_list_values(struct pool *pool, zend_get_gc_buffer *values);

/* From the loop: closes connections that were idle for too long. Returns whether any other is idle. */
bool pools_expire(uint64_t now_ns);
