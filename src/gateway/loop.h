/* One of the gateway's event loops, and what the loops share with the main thread. Private to this folder. */
#pragma once

#include "gateway/acceptor.h"
#include "gateway/files/router.h"
#include "gateway/gateway.h"
#include "gateway/proxies.h"
#include "gateway/slots.h"
#include "gateway/spool.h"
#include "gateway/stats.h"
#include "http/server.h"

/* No field in a slot is shorter than its two lengths. The rest is for the fields that the gateway adds. */
#define LOOP_MAX_FIELDS (CHANNEL_SLOT_BYTES / 8 + 8)

/* The main thread sets a wish and notifies the loops. A loop that has fulfilled one clears its bit and notifies back.
 */
struct gateway {
    const struct config *config;
    struct channel_front *front;
    uint32_t loop_count;
    struct loop *loops[CHANNEL_MAX_LOOPS];
    struct acceptor acceptor; /* the first loop's */
    struct spool_limits body_limits;
    uint64_t crowded_body_files;
    struct spool_limits response_limits;
    _Atomic uint64_t max_body_bytes;
    _Atomic uint64_t heap_trim_ms;
    struct site site;
    struct proxies proxies;

    atomic_bool is_open;
    atomic_bool is_draining;
    atomic_bool is_listener_closed;
    atomic_bool is_refusing;
    atomic_bool is_stopping;

    atomic_bool has_boot_error;
    pthread_mutex_t boot_error_lock;
    char *boot_error;

    uv_async_t fulfilled;
    struct gateway_wish {
        _Atomic uint64_t loops; /* those that have yet to do it */
        uint32_t overdue_slot;
        void (*done)(void *);
        void *context;
    } drain, reclaims[]; /* by seat */
};

struct loop {
    uv_loop_t uv;
    struct gateway *gateway;
    uint32_t index;
    pthread_t thread;
    uv_async_t notice;
    uv_prepare_t before_sleep;
    uv_poll_t bell;
    uv_timer_t alarm;
    uint64_t alarm_ms;
    uint64_t trim_ms;
    bool has_announced_sleep;

    _Atomic uint64_t connections; /* counted from the moment they are dealt to this loop */
    pthread_mutex_t dealt_lock;
    struct buffer dealt; /* sockets that it has yet to adopt */

    struct slots slots;
    struct list requests;
    struct list spare_requests;
    struct loop_queue {
        struct list waiting;  /* in order of deadline; a worker may have taken some meanwhile */
        struct list doubtful; /* those that stay only while a worker is about to take them */
        uint64_t unannounced; /* how many were queued since workers were last woken */
        uint64_t end;         /* the position after this loop's latest */
        uint64_t offered_end; /* a worker was at hand for those before this position */
        bool has_freed_worker;
    } queue;

    uint64_t next_id;
    uint64_t next_spool_warning_ms;
    size_t compression_backlog; /* bytes that are with the thread pool */
    struct gateway_stats stats;
    struct router router;

    struct http_server http;
    /* Scratch space, free again when a call returns. Only the pages that are used cost anything. */
    char scratch[CHANNEL_SLOT_BYTES];
    struct field fields[LOOP_MAX_FIELDS];
};

/* From the main thread, before the loop's thread starts and after it has ended. */
int loop_create(struct loop **created, struct gateway *gateway, uint32_t index);
void loop_destroy(struct loop *loop);

/* The thread's function. It returns once the gateway is stopping. */
void *loop_run(void *loop);

/* Gives a connected socket to `to`, from the thread of `from`. */
void loop_hand_over(const struct loop *from, struct loop *to, int descriptor, struct tls *tls);

/* Call on the first sign of work, so that workers stop ringing. */
static inline void loop_announce_awake(struct loop *loop)
{
    if (loop->has_announced_sleep)
        channel_loop_wake(loop->gateway->front, loop->index);
    loop->has_announced_sleep = false;
}

/* Any thread. */
void gateway_notify_loops(struct gateway *gateway);
