/* A worker's side of the channel. Only the worker's own thread uses these, and none of them blocks. */
#pragma once

#include "channel/channel.h"
#include "channel/wire.h"

struct channel_back {
    const struct channel *channel;
    struct channel_seat *seat;
    uint32_t seat_index;
    bool is_free;
    bool is_sleeping;
    uint64_t napping_loops; /* those that have news from us and were left to find it themselves */
};

/* The worker's record of a request that it took. */
struct channel_job {
    struct channel_back *back;
    struct channel_slot *slot;
    uint32_t slot_index;
    char *area;
    uint32_t head_length;
    uint32_t output_offset;
    uint64_t body_length;
    uint64_t body_read;
    uint64_t window_start;
    uint64_t base;
    uint64_t published;
    uint64_t filled;   /* output written, published or not */
    bool is_unflushed; /* the caller's to set before it publishes: see CHANNEL_UNFLUSHED */
};

void channel_back_init(struct channel_back *back, const struct channel *channel, uint32_t seat);

/* Takes the oldest queued request. A worker that `is_busy` with others leaves to free workers what they can take. */
bool channel_back_take(struct channel_back *back, bool is_busy, struct channel_job *job);

/*
 * Announces that the worker waits for its bell and would take a request. Returns false if there is one for it already.
 * Either way, call channel_back_wake() next.
 */
bool channel_back_sleep(struct channel_back *back, bool is_busy);
void channel_back_wake(struct channel_back *back);

/* Call when the worker stops taking requests, so that nothing is left to it. */
void channel_back_close(struct channel_back *back);

/* Rings the loops that were left napping. Call before any wait. */
void channel_back_flush(struct channel_back *back);

/* In the place of a worker that is gone, before its seat is used again: ends what it had taken as cut short. */
void channel_back_bury(const struct channel *channel, uint32_t seat);

/* Copies body bytes. Returns how many, 0 at the end, or -EAGAIN after asking for more: wait for the bell. */
int64_t channel_job_read(struct channel_job *job, char *out, size_t length);

/* Where the next output goes, and how much fits. Put bytes there, and add their number to `filled`. */
size_t channel_job_room(struct channel_job *job, char **out);

/* Lets the gateway see all output so far, now. */
void channel_job_publish(struct channel_job *job);

/* Whether the gateway has consumed all that is published. If not, it rings the bell when it consumes more. */
bool channel_job_is_drained(struct channel_job *job);

bool channel_job_client_gone(const struct channel_job *job);

/* Publishes the rest and gives up the slot. A napping loop is rung only by the next flush. */
void channel_job_end(struct channel_job *job, enum channel_ending ending);
