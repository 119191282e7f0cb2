/*
 * The async pool, as the rest of the engine sees it. A task worker is a worker whose requests are tasks: each has a
 * fiber, its own state and no client, and parks as a request does. A worker that has no use for the pool has no board.
 */
#pragma once

#include "engine/tasks/intake.h"
#include "engine/tasks/promises.h"

static inline bool tasks_are_in_use(void)
{
    return task_board != NULL;
}

/* From the loop: wakes the requests whose promises have settled, and the tasks that are cancelled. */
void tasks_poll(void);

/* After channel_back_sleep(), if the worker `would_admit`. Returns false if there is work for the loop already. */
bool tasks_sleep(bool would_admit);

/* After the worker's PHP request. */
void tasks_release_worker(void);

/* In a task worker, in place of the entry script. */
void tasks_serve(void);

/* Whether a task worker with tasks in flight may take one more. */
bool tasks_have_room(void);

/* Prepares a fiber from the pool. */
void task_open(struct request *request, const struct channel_job *job, uint64_t now_ns);

/* Throws into the running task if it is cancelled. Returns whether it did. */
bool task_enforce(struct request *request);
bool task_is_unwinding(const struct request *request);

/* The task that a parked task awaits, if it runs on this worker too; otherwise NULL. */
const struct request *task_awaited_by(const struct request *request);

/* Once its state has ended: sends the result. */
void task_end(struct request *request);
