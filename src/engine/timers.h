/* A worker's pending timers, earliest first. Their owners keep them alive while they are set. */
#pragma once

#include "base/list.h"

#include <stddef.h>
#include <stdint.h>

struct timer {
    uint64_t due_ns;
    size_t place; /* in the heap, from 1; SIZE_MAX in the queue; 0 while not set */
    struct list in_queue;
};

void timers_open(void);

void timer_set(struct timer *timer, uint64_t due_ns);

/* Harmless on a timer that is not set. */
void timer_clear(struct timer *timer);

/* The one that is due first, or NULL. */
struct timer *timers_first(void);

void timers_free(void);
