/*
 * What the supervisor's files share. An event (a message, a signal, a call) only changes this state and asks for a
 * tick. The tick compares the state with what it should be, acts, and sleeps until the next moment that matters.
 */
#pragma once

#include "base/clock.h"
#include "base/list.h"
#include "channel/back.h"
#include "supervisor/backoff.h"
#include "supervisor/supervisor.h"

#define SUPERVISOR_ERROR_MAX 8192

/* A worker's use of CPU and of PHP's interpreter up to one moment. */
struct progress_sample {
    uint64_t taken_ns; /* 0 if there is no sample */
    uint64_t cpu_ns;
    uint64_t heartbeats;
};

/* One for each seat. The seat is free when it has no generation and is not being reclaimed. */
struct worker {
    struct supervisor *supervisor;
    uint32_t seat;
    struct generation *generation;
    bool is_being_reclaimed;

    bool runs_tasks; /* then it has no id and is no part of the pool's size */
    uint32_t id;
    int pid; /* 0 until it has said */
    int tid;
    uint32_t orders;
    bool has_failed_to_boot;

    /* Each is 0 until it happens. */
    uint64_t spawned_ns;
    uint64_t ready_ns;
    uint64_t draining_ns;
    uint64_t left_ns;
    uint64_t killed_ns; /* a thread only dies with its engine, so it may run on after this */

    uint64_t overdue_deadline_ns;
    uint64_t overdue_since_ns; /* when we first saw it run under that deadline, past it */
    uint32_t overdue_slot;
    struct progress_sample sample;
    uint64_t counted_stuck_ns;
};

enum generation_phase {
    GENERATION_STARTING, /* PHP itself */
    GENERATION_BOOTING,  /* the application, in workers that are held */
    GENERATION_SERVING,
    GENERATION_ENDING,
};

struct generation {
    struct list link;
    struct supervisor *supervisor;
    uint64_t number;
    enum generation_phase phase;
    uint64_t started_ns;
    uint64_t post_max_size;
    struct generation_paths paths;
    bool uses_threads;
    bool prefers_dynamic_pool;
    bool is_spoiled; /* it has a fault that only a new generation cures */

    int pid;
    int control;
    uv_poll_t control_poll;
    bool has_exited;
    bool has_stream_ended;
    uint64_t kill_ns; /* when to stop waiting for the engine to end by itself; 0 if it was not asked to */

    uint32_t seated;     /* its workers, draining ones included */
    uint32_t pool_size;  /* those that hold an id */
    uint32_t booted;     /* how many ever entered the loop */
    uint32_t vacated_id; /* the next worker inherits it, if it is still free */
    struct backoff failed_boots;
    struct backoff early_exits;

    uint64_t serving_ns;
    uint64_t handled_before; /* the server's total of requests when it took over */
    bool resets_opcache_at_boot;
    uint64_t wants_reload_ns;

    struct task_pool *tasks; /* NULL until a worker starts a task */

    struct worker *by_id[];
};

struct reloads {
    struct list waiting;  /* callers for whom a generation is yet to start */
    struct list attached; /* callers who wait for the one that boots */
    uint64_t due_ns;      /* CLOCK_NEVER if none was asked for */
    uint64_t held_ns;     /* since when a reload has waited for workers to drain, or 0 */
    bool is_boot_requested;
    bool has_given_up;
    struct backoff failures;
    struct backoff crashes;
    struct backoff opcache;
    uint64_t last_changed_generation;
    uint32_t boots_with_changes; /* in a row */
};

struct growth {
    struct channel_back lookout;
    uv_poll_t bell;
    uint64_t rung_ns;
    uint64_t short_since_ns;
};

struct stall {
    uint64_t next_scan_ns;
    uint64_t handled;
    uint64_t stalled_scans;
    uint64_t clear_scans;
};

enum supervisor_phase {
    SUPERVISOR_RUNNING,
    SUPERVISOR_DRAINING,
    SUPERVISOR_STOPPING,
};

struct supervisor {
    uv_loop_t *loop;
    const struct config *config;
    struct channel_front *front;
    struct supervisor_events events;
    int engine;
    char engine_path[PATH_MAX];

    uv_timer_t timer;
    uv_signal_t child_signal;
    int open_handles;
    uint64_t now_ns; /* of the current tick or event */
    uint64_t next_tick_ns;

    struct list generations;
    struct generation *serving;
    struct generation *booting;
    uint64_t generations_started;
    struct list outputs;
    struct file_watch *file_watch;

    struct worker *workers;
    uint32_t seats; /* for workers. The channel has one more, for the lookout */
    bool is_out_of_seats;

    struct reloads reloads;
    struct growth growth;
    struct stall stall;

    enum supervisor_phase phase;
    uint32_t standing_orders;
    uint64_t stopping_ns;
    uint64_t cancelled_ns;
    bool is_forced;
    void (*stopped)(void *context);
    void *stopped_context;

    struct supervisor_stats stats;
    struct worker_id_stats *id_stats;
    struct control_packet packet;
};

/* Call at the start of each event: reads the clock, and has a tick follow. */
void supervisor_note_event(struct supervisor *supervisor);

/* For use in a tick. If the moment is yet to come, there will be a tick then. */
bool supervisor_is_due(struct supervisor *supervisor, uint64_t moment_ns);

/* For use in a tick. */
void supervisor_tick_within(struct supervisor *supervisor, uint64_t delay_ns);

uint64_t supervisor_requests_handled(const struct supervisor *supervisor);

/* Rings as many sleeping workers as requests wait. */
void supervisor_wake_workers(struct supervisor *supervisor);
