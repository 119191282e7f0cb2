/* A task worker's side of all the lanes of its generation. */
#pragma once

#include "engine/tasks/link.h"

/* Has the worker sleep on the board instead of the gateway's queue. */
int intake_open(void);
void intake_close(void);

/* Catches up with the lanes on the board. Returns true if a task of this worker may have been cancelled. */
bool intake_update(void);

/* Whether intake_update() has something to do. */
bool intake_is_stale(void);

/* As for requests, a worker that `is_busy` leaves to free workers what they can take. */
bool intake_has_task(bool is_busy);
bool intake_take(bool is_busy, struct channel_job *job);

/* The rest are for a job from intake_take(). */
bool intake_is_cancelled(const struct channel_job *job);
bool intake_is_own(const struct channel_job *job); /* this worker started it */
struct task_overflow intake_overflow(const struct channel_job *job);

/* Tells the supervisor which task runs now. */
void intake_announce(const struct channel_job *job);

void intake_end(struct channel_job *job, enum channel_ending ending);
