/* Counters and histograms with one writer and any number of readers, in private or shared memory. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

typedef _Atomic uint64_t counter;

static inline uint64_t counter_get(const counter *value)
{
    return atomic_load_explicit(value, memory_order_relaxed);
}

static inline void counter_set(counter *value, uint64_t to)
{
    atomic_store_explicit(value, to, memory_order_relaxed);
}

/* A plain load and store: with one writer, a locked instruction would only cost time. */
static inline void counter_add(counter *value, uint64_t amount)
{
    counter_set(value, counter_get(value) + amount);
}

#define HISTOGRAM_MAX_BOUNDS 13

/* Inclusive upper bounds, rising. */
struct histogram_scale {
    size_t count;
    uint64_t bounds_us[HISTOGRAM_MAX_BOUNDS];
};

/* Buckets are not cumulative. The one at the scale's `count` takes what is above every bound. */
struct histogram {
    counter sum_us;
    counter buckets[HISTOGRAM_MAX_BOUNDS + 1];
};

static inline void histogram_observe(struct histogram *histogram, const struct histogram_scale *scale, uint64_t us)
{
    size_t bucket = 0;
    while (bucket < scale->count && us > scale->bounds_us[bucket])
        bucket++;
    counter_add(&histogram->buckets[bucket], 1);
    counter_add(&histogram->sum_us, us);
}
