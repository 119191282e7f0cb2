/*
 * The supervisor: starts engines and workers, keeps the pool at its size, enforces deadlines, and replaces one
 * generation by the next. It lives on the main loop. It knows nothing of the gateway, and tells its owner instead.
 */
#pragma once

#include "channel/control.h"
#include "channel/front.h"

#include <uv.h>

struct supervisor;

/* The settings' paths, as they resolved when a generation started. */
struct generation_paths {
    char document_root[PATH_MAX];
    char entry_file[PATH_MAX];
};

struct supervisor_events {
    void *context;
    /* A generation has taken over: the first, or one after a reload. */
    void (*serving)(void *context, uint64_t post_max_size, const struct generation_paths *paths);
    /*
     * A generation could not boot; `error` names the cause and the cure. If it was the first and nothing is watched,
     * the supervisor does no more, and the owner logs the error and stops. It logs all others itself.
     */
    void (*boot_failed)(void *context, const char *error);
    /* See gateway_reclaim_seat(). */
    void (*reclaim_seat)(void *context, uint32_t seat, uint32_t overdue_slot, void (*done)(void *), void *argument);
};

/* How many seats the channel needs. */
uint32_t supervisor_seats_needed(const struct config *config);

/* Starts the first generation. `engine` is the executable, opened before privileges were dropped; it is borrowed. */
int supervisor_start(struct supervisor **started, uv_loop_t *loop, const struct config *config,
                     struct channel_front *front, int engine, struct supervisor_events events);

/* `done`, which may be NULL, gets NULL once code as new as this call serves, or else the error. */
void supervisor_reload(struct supervisor *supervisor, void (*done)(void *context, const char *error), void *context);

/* Shutdown, step 1: event streams end and reloads stop. Workers go on serving what is queued. */
void supervisor_drain(struct supervisor *supervisor);

/* Step 2: workers leave as they finish. `done`: no worker and no engine is left. */
void supervisor_stop(struct supervisor *supervisor, void (*done)(void *context), void *context);

/* Step 3, if time runs out: all requests are cancelled, and whatever is alive about two seconds later is killed. */
void supervisor_cancel(struct supervisor *supervisor);

/* Only after `done` of supervisor_stop(). Run the loop once more afterwards, to finish closing. */
void supervisor_destroy(struct supervisor *supervisor);

enum worker_phase {
    WORKER_BOOTING,
    WORKER_SERVING,
    WORKER_DRAINING,
};

enum stuck_kind {
    STUCK_IO,
    STUCK_C_CALL,
    STUCK_CPU,
    STUCK_KIND_COUNT,
};

struct worker_report {
    bool runs_tasks; /* then it has no id */
    uint32_t id;
    uint64_t generation;
    int pid;
    enum worker_phase phase;
    uint64_t started_ns;
    const struct channel_vitals *vitals;
};

/* By worker id, so it carries over a recycle. */
struct worker_id_stats {
    uint64_t long_running;
    uint64_t stuck[STUCK_KIND_COUNT];
};

struct supervisor_stats {
    uint64_t generation; /* of the one that serves; 0 before the first */
    uint64_t spawned;
    uint64_t retired;
    uint64_t crashed;
    uint64_t recycles[CONTROL_EXIT_COUNT];
    uint64_t reloads;
    uint64_t failed_reloads;
    uint64_t tasks_killed; /* cancelled ones that only the death of their task worker could end */
    bool has_used_tasks;
    bool is_stalled;
    const struct worker_id_stats *by_id; /* workers_max of them */
};

const struct supervisor_stats *supervisor_stats(const struct supervisor *supervisor);

/* The pool's smallest size, which the application that serves may have lowered. */
uint64_t supervisor_workers_min(const struct supervisor *supervisor);

/* Those queued and those running, in all generations. */
uint64_t supervisor_tasks_in_flight(const struct supervisor *supervisor);

/* Describes the worker on a seat. Returns false if the seat is empty. */
bool supervisor_report(const struct supervisor *supervisor, uint32_t seat, struct worker_report *report);
