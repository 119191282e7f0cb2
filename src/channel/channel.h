/*
 * The shared memory through which the gateway hands requests to workers and gets their responses. `yoke` creates it
 * once and every generation maps it, so a queued request outlives any worker or engine. front.h is `yoke`'s side and
 * back.h a worker's. It holds offsets and indexes, never pointers, and nobody locks it.
 *
 *   queue      two positions, the sets of free and of sleeping workers
 *   ring       a slot index for each position from `head` to `tail`
 *   mailboxes  one for each gateway loop: how deeply it sleeps, and a bit for each of its slots that has news
 *   seats      one for each worker, serving or draining
 *   slots      one for each request in flight: a control block, and a data area
 *                  [ request head | body, or a window on it | response heads and body ]
 *
 * Each field below names its writer. A step, its memory order, and what a worker's death right after it leaves:
 *
 *   1. The gateway fills a slot, sets `claim` to the next position, then moves `tail` (seq_cst) and rings one sleeper.
 *      If that sleeper dies, the supervisor rings again for whatever is queued; no flag waits to be cleared.
 *   2. A worker swaps `claim` from that position to its seat (acquire). This one step takes the request and names the
 *      taker; the gateway withdraws a request by winning the same swap. After a death, the slots that name the seat
 *      are the lost requests, and all others are untouched.
 *   3. The worker moves `head`. Anyone who finds a claim gone does the same, so a death before it costs nothing.
 *   4. It writes output, then moves `written` (release). Only bytes below `written` are ever read.
 *   5. Its last move of `written` carries the ending too, and it never touches the slot again. The response is whole
 *      even if it dies now.
 *   6. It sets the slot's bit in the mailbox (seq_cst), and rings a loop that sleeps. After a death each loop looks
 *      at all the slots of that seat, so a missing bit or ring costs nothing.
 *
 * Both sides sleep the same way: announce it (seq_cst), look for work once more, then wait on an eventfd, a "bell".
 */
#pragma once

#include "base/counter.h"

#include <stdalign.h>
#include <stdbool.h>

#define CHANNEL_CACHE_LINE 64
#define CHANNEL_MAX_LOOPS 64
#define CHANNEL_MAX_SEATS 4096
#define CHANNEL_SLOT_BYTES ((size_t)256 * 1024)
/* The part of a slot that a request may fill. The response has the rest, from wherever the request ends. */
#define CHANNEL_REQUEST_BYTES (CHANNEL_SLOT_BYTES / 2)
#define CHANNEL_NO_SLOT UINT32_MAX

struct channel_geometry {
    uint32_t loops;
    uint32_t slots_per_loop; /* a multiple of 64 */
    uint32_t seats;
    uint32_t queue_capacity;
};

struct channel_queue {
    alignas(CHANNEL_CACHE_LINE) _Atomic uint64_t tail; /* gateway */
    alignas(CHANNEL_CACHE_LINE) _Atomic uint64_t head; /* anyone, by swap */
    struct channel_seat_set {
        alignas(CHANNEL_CACHE_LINE) _Atomic uint64_t free; /* the worker: it has nothing in flight, and will look */
        _Atomic uint64_t sleeping; /* set by a worker that would take a request; cleared by whoever rings it */
    } seat_sets[CHANNEL_MAX_SEATS / 64];
};

enum channel_sleep {
    CHANNEL_AWAKE,
    CHANNEL_NAPPING, /* it looks again within a millisecond, so only urgent news is worth a ring */
    CHANNEL_ASLEEP,
};

struct channel_mailbox {
    alignas(CHANNEL_CACHE_LINE) _Atomic uint32_t sleep; /* the loop; whoever rings sets it to awake */
    _Atomic uint64_t news[];                            /* set by workers, cleared by the loop */
};

#define CHANNEL_ENDING_BITS 3

enum channel_ending {
    CHANNEL_OPEN,
    CHANNEL_COMPLETE,
    CHANNEL_TIMED_OUT, /* These three are whole responses too. They differ in what is counted */
    CHANNEL_CANCELLED_BY_SHUTDOWN,
    CHANNEL_CANCELLED_BY_RECYCLE,
    CHANNEL_CUT_SHORT, /* the client must not take what it got for a whole response */
};

/* In place of CHANNEL_OPEN: all output so far was published only to make room, and the script has flushed none. */
#define CHANNEL_UNFLUSHED 7

/* Output and body positions count bytes from the start of the exchange. */
struct channel_slot {
    alignas(CHANNEL_CACHE_LINE) _Atomic uint64_t claim; /* see channel_claim_*() */
    _Atomic uint64_t written;     /* worker: the output's length, above CHANNEL_ENDING_BITS that hold the ending */
    _Atomic uint64_t base;        /* worker, only while all is consumed: the position at the start of the area */
    _Atomic uint64_t consumed;    /* gateway */
    _Atomic uint64_t body_read;   /* worker: when equal to `body_filled`, it asks for the next piece */
    _Atomic uint64_t body_filled; /* gateway: the window holds the bytes from `body_read` to here */
    _Atomic uint32_t wants_room;  /* set by the worker; cleared by the gateway, which then rings */
    _Atomic uint32_t client_gone; /* gateway */
};

/* What the supervisor asks of a worker. Orders add up, and only CHANNEL_ORDER_HOLD is ever taken back. */
enum channel_order {
    CHANNEL_ORDER_HOLD = 1 << 0,          /* take no request yet: the generation is not ready */
    CHANNEL_ORDER_LEAVE = 1 << 1,         /* take no more, and leave the loop once nothing is in flight */
    CHANNEL_ORDER_END_STREAMS = 1 << 2,   /* cancel event streams, now and from now on */
    CHANNEL_ORDER_CANCEL_PARKED = 1 << 3, /* cancel requests that are parked, now and from now on */
    CHANNEL_ORDER_CANCEL_ALL = 1 << 4,    /* cancel the running request too */
    CHANNEL_ORDER_SHUTDOWN = 1 << 5,      /* the reason for the others is that the server stops */
};

/* A request as operators see it. The texts can be torn or unterminated: read them by channel_activity_read(). */
struct channel_activity {
    counter since_ns; /* when the worker took it; 0 if there is none */
    char id[65];
    char line[119]; /* method and path, cut to fit */
};

struct channel_seat {
    alignas(CHANNEL_CACHE_LINE) _Atomic uint32_t orders; /* supervisor */

    /* The worker writes all the rest. The supervisor clears this part for each new worker. */
    alignas(CHANNEL_CACHE_LINE) struct channel_vitals {
        counter deadline_ns;  /* of the PHP code that runs now, in a request or not; 0 if none runs or it has none */
        counter running_slot; /* that code's slot plus one; 0 if it has none */
        counter heartbeats;   /* interrupts that reached PHP code */
        counter in_flight;
        counter requests;
        counter memory_bytes;
        counter idle_since_ns; /* when its latest request ended */
        struct channel_activity running;
        struct channel_activity oldest;
    } vitals;

    /* Never cleared: the sum over all seats is the server's total. */
    struct channel_totals {
        counter requests_handled;
        struct histogram queue_wait;
        struct histogram handler_time;
        struct channel_task_totals {
            counter dispatched; /* these five by the worker that started the task */
            counter rejected;
            counter completed;
            counter failed;
            counter cancelled;
            counter stranded;
            counter discarded_bytes;
        } tasks;
    } totals;
};

extern const struct histogram_scale channel_queue_wait_scale;
extern const struct histogram_scale channel_handler_time_scale;

/* One process's private view. Nothing here is read from the shared memory. */
struct channel {
    struct channel_geometry geometry;
    size_t size;
    uint64_t ring_mask;
    size_t mailbox_bytes;
    struct channel_queue *queue;
    struct channel_seat_set *seat_sets; /* the queue's own, unless its workers serve several channels */
    _Atomic uint32_t *ring;
    char *mailboxes;
    struct channel_seat *seats;
    struct channel_slot *slots;
    char *areas;
    int loop_bells[CHANNEL_MAX_LOOPS];
};

/* The size of the memory. Most of it is never touched, and so costs nothing. */
size_t channel_size(struct channel_geometry geometry);

/* Returns the descriptor of new memory that nobody can resize, or an error. */
int channel_memory_create(const char *name, uint64_t size);

/* Maps `memory`, which stays the caller's. The caller fills in `loop_bells`. */
int channel_map(struct channel *channel, int memory, struct channel_geometry geometry);
void channel_unmap(struct channel *channel);

void channel_bell_ring(int bell);

/* For a worker that is gone. */
void channel_seat_sets_remove(struct channel_seat_set *sets, uint32_t seat);

static inline uint64_t channel_claim_queued(uint64_t position)
{
    return position << 2 | 1;
}

static inline uint64_t channel_claim_taken(uint32_t seat)
{
    return (uint64_t)seat << 2 | 2;
}

static inline struct channel_mailbox *channel_mailbox(const struct channel *channel, uint32_t loop)
{
    return (struct channel_mailbox *)(void *)(channel->mailboxes + loop * channel->mailbox_bytes);
}

static inline char *channel_area(const struct channel *channel, uint32_t slot)
{
    return channel->areas + slot * CHANNEL_SLOT_BYTES;
}

static inline uint32_t channel_seat_set_count(const struct channel *channel)
{
    return (channel->geometry.seats + 63) / 64;
}

/* As workers see it: withdrawn requests count until someone passes them. */
static inline uint64_t channel_depth(const struct channel *channel)
{
    uint64_t head = atomic_load(&channel->queue->head);
    return atomic_load(&channel->queue->tail) - head;
}

static inline uint64_t channel_free_workers(const struct channel *channel)
{
    uint64_t count = 0;
    for (uint32_t i = 0; i < channel_seat_set_count(channel); i++)
        count += (uint64_t)__builtin_popcountll(atomic_load(&channel->seat_sets[i].free));
    return count;
}

/* Where the response begins in a slot. The body, or the window on it, lies between the head and there. */
static inline uint32_t channel_output_offset(size_t head_length, uint64_t body_length)
{
    return (uint32_t)(body_length < CHANNEL_REQUEST_BYTES - head_length ? head_length + body_length
                                                                        : CHANNEL_REQUEST_BYTES);
}
