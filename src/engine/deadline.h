/*
 * Ends a request from outside: at its time limit, on the supervisor's order, or when its client is missed. No timer is
 * ever set. The worker publishes the deadline of the code that runs, and the supervisor interrupts it when that passes.
 * The request then unwinds as if by exit(), so nothing leaks and its shutdown functions run, under a fresh limit.
 */
#pragma once

#include "base/clock.h"
#include "engine/request.h"

/* From MINIT, since the JIT compiles the interrupt function in. */
void deadline_startup(void);

/* Around the worker's PHP request. */
void deadline_prepare_worker(void);
void deadline_release_worker(void);

/* The deadline of code that starts now under max_execution_time. */
uint64_t deadline_from(uint64_t now_ns);

/* That of the code that runs, in a request or after the loop. */
uint64_t deadline_current(void);
void deadline_restart(void);

static inline void deadline_publish(uint64_t deadline_ns)
{
    counter_set(&worker.vitals->deadline_ns, deadline_ns != CLOCK_NEVER ? deadline_ns : 0);
}

/* Ends the running code if it is due. Returns true if it is unwinding, from now or before: do not wait. */
bool deadline_enforce(uint64_t now_ns, bool is_parked);

/* Whether the running request is unwinding because it was ended. */
bool deadline_is_unwinding(void);

/* After output was sent: ends a stream, or a request that nothing else would end, if the client has left. */
void deadline_check_client(struct request *request);

/* Whether the supervisor's signal came since the last call. */
bool deadline_take_interrupt(void);

/* Makes a socket unusable whose exchange was cut short, so that its reply never reaches a later request. */
void deadline_cut_socket(int descriptor);

/* At the end of a request: recycles the worker if the application still holds that socket. */
void deadline_check_cut_socket(const struct request *request);
