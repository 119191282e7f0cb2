/*
 * `yoke`'s side of the channel: the queue, the seats, and each request in flight. It keeps its own record of all that
 * matters and checks whatever a worker wrote. Any thread may call the channel_front_* functions; a slot, and so an
 * exchange, belongs to one gateway loop.
 */
#pragma once

#include "channel/channel.h"
#include "channel/wire.h"

#include <pthread.h>

struct channel_front {
    struct channel channel;
    int memory;
    int *seat_bells;
    int (*find_bell)(uint32_t seat); /* in their place, if it was attached */

    /* Orders the loops that queue requests. No worker ever holds it. */
    pthread_mutex_t lock;
    uint64_t tail;
    uint64_t swept; /* the head, as last checked */
    uint64_t withdrawn_count;
    bool *withdrawn; /* by ring index, from `swept` to `tail` */
};

int channel_front_create(struct channel_front *front, struct channel_geometry geometry);

/* The same on new memory that another made. It takes over `memory`; destroy it even after a failure. */
int channel_front_attach(struct channel_front *front, int memory, struct channel_geometry geometry,
                         int (*find_bell)(uint32_t seat));
void channel_front_destroy(struct channel_front *front);

/* How many requests wait for a worker. */
uint64_t channel_front_depth(struct channel_front *front);

/* How many workers have nothing in flight or sleep ready to take one more. */
uint32_t channel_front_available_workers(const struct channel_front *front);

/* Rings up to `requests` sleeping workers, those with nothing in flight first. */
void channel_front_wake(struct channel_front *front, uint64_t requests);

/* Clears what a worker that is gone left on its seat, and gives the next one its first orders. */
void channel_front_reset_seat(struct channel_front *front, uint32_t seat, uint32_t orders);

/* Replaces a worker's orders and rings it. One that runs PHP code sees them only when interrupted: see control.h. */
void channel_front_order(struct channel_front *front, uint32_t seat, uint32_t orders);

/* A copy whose texts end in NUL. Returns false if there is no such request. */
bool channel_activity_read(const struct channel_activity *shared, struct channel_activity *copy);

/* Announces a loop's sleep. Returns false, and stays awake, if one of its first `slots` slots has news. */
bool channel_loop_sleep(struct channel_front *front, uint32_t loop, uint32_t slots, enum channel_sleep depth);
void channel_loop_wake(struct channel_front *front, uint32_t loop);

/* Takes the news of a loop's slots from 64 * `word` on, a bit each. A bit can be stale, or name a free slot. */
uint64_t channel_loop_take_news(struct channel_front *front, uint32_t loop, uint32_t word);

/* Gives the pages of free slots back to the system. */
void channel_slots_trim(struct channel_front *front, uint32_t first_slot, uint32_t count);

/* The gateway's record of one slot in use. Loop n has the slots from n * slots_per_loop on. */
struct channel_exchange {
    struct channel_front *front;
    uint32_t slot;
    uint32_t body_offset;
    uint32_t output_offset;
    uint64_t body_length;
    uint64_t body_filled;
    uint64_t consumed;
    uint64_t position;
};

struct channel_output {
    struct span bytes;          /* not yet consumed; valid until they are */
    enum channel_ending ending; /* if not open, these are the last bytes and the slot may be reused after them */
    bool is_unflushed;          /* open, and nobody waits for these bytes to go out before the rest */
};

/* Writes a request into a free slot. Returns -E2BIG if its head does not fit. */
int channel_exchange_open(struct channel_exchange *exchange, struct channel_front *front, uint32_t slot,
                          const struct wire_request *request, const struct field *fields, size_t field_count);

/*
 * How many bytes of the body are wanted now, from `body_filled` on, and where. Ask after opening and after news. Write
 * exactly that many, then call channel_exchange_body_written().
 */
size_t channel_exchange_body_wanted(const struct channel_exchange *exchange, char **window);
void channel_exchange_body_written(struct channel_exchange *exchange, size_t length);

/* Queues it, or returns -ENOSPC. Wakes nobody: call channel_front_wake() for each batch. */
int channel_exchange_submit(struct channel_exchange *exchange);

/* Takes it out of the queue. True: it never ran, never will, and the slot is free. False: a worker has it. */
bool channel_exchange_withdraw(struct channel_exchange *exchange);

/* The seat of the worker that took it, or -1. */
int channel_exchange_seat(const struct channel_exchange *exchange);

/* Tells the worker. It may go on writing, so go on consuming until the exchange ends. */
void channel_exchange_abandon(struct channel_exchange *exchange);

/* Returns -EPROTO if the worker wrote nonsense. A head is always published whole. */
int channel_exchange_peek(const struct channel_exchange *exchange, struct channel_output *output);

/* Leaving bytes unconsumed pushes back on the worker. */
void channel_exchange_consume(struct channel_exchange *exchange, size_t length);
