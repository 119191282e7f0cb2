/* One worker, from its spawn until its seat is free again: what it says, and what can be done to it. */
#pragma once

#include "supervisor/state.h"

/* Asks the engine for a worker on a free seat. Fails if the engine cannot take the message now. */
int worker_spawn(struct worker *worker, struct generation *generation, uint32_t id);
int worker_spawn_for_tasks(struct worker *worker, struct generation *generation);

/* Acts on a message from it, or about it. */
void worker_handle(struct worker *worker, const struct control_packet *packet);

/* Adds to its orders. */
void worker_order(struct worker *worker, uint32_t orders);

/* Takes CHANNEL_ORDER_HOLD back. */
void worker_release(struct worker *worker);

/* It leaves the pool, and drains. */
void worker_dismiss(struct worker *worker);

void worker_interrupt(const struct worker *worker);

/* Kills a process. A thread spoils its generation instead, and dies with it. */
void worker_kill(struct worker *worker);

/* It is as good as dead: it gets no more requests, and its end is not reported. */
void worker_write_off(struct worker *worker);

/* Reports a boot that failed, once, to whomever it concerns. */
void worker_fail_boot(struct worker *worker, const char *error);

/* Call once it can no longer write to the channel. Has its requests answered, and then frees the seat. */
void worker_vacate(struct worker *worker);

/* Logs a line that names the worker, and the request that it runs. */
void worker_log(const struct worker *worker, enum log_level level, const char *message, struct log_field detail);

static inline const struct channel_vitals *worker_vitals(const struct worker *worker)
{
    return &worker->supervisor->front->channel.seats[worker->seat].vitals;
}

static inline bool worker_is_serving(const struct worker *worker)
{
    return worker->generation != NULL && worker->generation->phase == GENERATION_SERVING && worker->ready_ns != 0 &&
           worker->draining_ns == 0 && !worker->runs_tasks;
}
