/* One worker's life: it runs the entry script, which calls worker_serve() at some point. */
#pragma once

#include "channel/back.h"
#include "engine/engine.h"

struct worker_post {
    uint32_t seat;
    uint32_t id;
    int bell; /* borrowed */
    bool runs_tasks;
};

enum worker_stage {
    WORKER_ABSENT, /* this is the host, or a thread that some library started */
    WORKER_BOOTSTRAPPING,
    WORKER_IN_LOOP,
    WORKER_AFTER_LOOP,
};

struct worker {
    enum worker_stage stage;
    struct worker_post post;
    struct channel_back back;
    struct channel_vitals *vitals;
    double start_time;
    uint64_t request_count;
    uint64_t in_flight;
    uint32_t own_orders;  /* what it decided itself, as enum channel_order */
    bool is_classic;      /* see classic.h */
    bool is_forked_child; /* a copy that pcntl_fork() made: it must leave the channel alone */
    bool forbids_overlap; /* these two are the bootstrap's wishes */
    bool prefers_dynamic_pool;
    zend_fcall_info handler;
    zend_fcall_info_cache handler_cache;
};

extern WORKER_LOCAL struct worker worker;

/* Once, in the host. */
void worker_startup(void);

/* Returns when the entry script has ended and PHP has cleaned up after it. */
void worker_run(struct worker_post post);

/* Serves requests until the worker is to leave. Call it only while bootstrapping. */
void worker_serve(const zend_fcall_info *handler, const zend_fcall_info_cache *cache);

/* Keeps the first fatal error of the bootstrap, to be reported if the script then ends without serving. */
void worker_note_boot_error(const char *text);

void worker_tell(struct control_message message);

/* Requests and tasks in flight share one heap, so past this mark no more should join them. */
static inline bool worker_has_heap_to_spare(void)
{
    return zend_memory_usage(false) < (size_t)PG(memory_limit) / 4 * 3;
}

static inline uint32_t worker_orders(void)
{
    if (worker.is_forked_child)
        return 0;
    return atomic_load_explicit(&worker.back.seat->orders, memory_order_relaxed) | worker.own_orders;
}
