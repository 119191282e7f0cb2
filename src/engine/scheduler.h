/*
 * A worker's loop: takes requests from the channel, runs each on a fiber, and resumes those that parked. Requests
 * overlap only where one calls a wait below.
 */
#pragma once

#include "engine/request.h"

enum wait_result {
    WAIT_WOKEN,
    WAIT_ELAPSED,
    WAIT_CANCELLED, /* the request is being ended, and the exit is thrown: return to PHP */
    WAIT_REFUSED,   /* only another request could end the wait, and none can run from here */
};

enum wait_kind {
    WAIT_OVERLAPPING, /* the application asked for it, so the worker may take new requests meanwhile */
    WAIT_EXCLUSIVE,   /* the application expects to be alone: without hooks, only those parked already may run */
};

int scheduler_open(void);
void scheduler_close(void);

/* Returns once the worker is to leave and nothing is in flight. */
void scheduler_run(void);

/* Runs PHP code between requests, on a fiber and under the time limit. Call it only from the loop itself. */
void scheduler_run_chore(void (*chore)(void));

/* Reads the clock, and lets the loop use the reading too. */
uint64_t scheduler_read_clock(void);

/* The loop has taken all the events from before this time. */
uint64_t scheduler_heard_ns(void);

/* The waits park the running request. Where that is unsafe, or there is no request, they block instead. */
enum wait_result scheduler_sleep(uint64_t until_ns, enum wait_kind kind);

/* Waits until scheduler_wake(), or scheduler_wake_all() on `line`, which may be NULL. It never blocks. */
enum wait_result scheduler_wait_in_line(struct list *line, uint64_t until_ns, enum wait_kind kind);
void scheduler_wake(struct request *request);
void scheduler_wake_all(struct list *line);

/* From the loop: has a parked request look again at why it waits. */
void scheduler_rouse(struct request *request);

bool scheduler_can_park(void);

/* Waits for the gateway. The bell may have rung for something else. */
enum wait_result scheduler_wait_for_bell(void);

/* The same without parking, for waits that are always short. Returns false if the request is cancelled. */
bool scheduler_block_for_bell(void);
enum wait_result scheduler_block_until(uint64_t until_ns);
