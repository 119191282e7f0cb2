#include "gateway/gateway.h"

#include "gateway/request.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define DEFAULT_MAX_BODY_BYTES (UINT64_C(100) * 1024 * 1024)
/* Without a total, one HTTP/2 client that reads nothing could claim a full buffer for each of its streams. */
#define RESPONSES_MEMORY_BYTES ((uint64_t)32 * 1024 * 1024)
#define MALLOC_KEPT_BYTES (2 * 1024 * 1024)
#define DEFAULT_BODY_SPOOL_BYTES (UINT64_C(4) << 30)
#define DEFAULT_BODIES_IN_SPOOL 16

void gateway_notify_loops(struct gateway *gateway)
{
    for (uint32_t i = 0; i < gateway->loop_count; i++)
        uv_async_send(&gateway->loops[i]->notice);
}

static void raise_flag(struct gateway *gateway, atomic_bool *flag)
{
    atomic_store(flag, true);
    gateway_notify_loops(gateway);
}

static void make_wish(struct gateway *gateway, struct gateway_wish *wish, void (*done)(void *), void *context)
{
    wish->done = done;
    wish->context = context;
    atomic_store(&wish->loops, UINT64_MAX >> (64 - gateway->loop_count));
    gateway_notify_loops(gateway);
}

static void report_if_fulfilled(struct gateway *gateway, struct gateway_wish *wish)
{
    void (*done)(void *) = wish->done;
    if (done == NULL || atomic_load(&wish->loops) != 0 || atomic_load(&gateway->is_stopping))
        return;
    wish->done = NULL;
    done(wish->context);
}

static void on_fulfilled(uv_async_t *async)
{
    struct gateway *gateway = CONTAINER_OF(async, struct gateway, fulfilled);
    uint32_t seats = gateway->front->channel.geometry.seats;
    for (uint32_t seat = 0; seat < seats; seat++)
        report_if_fulfilled(gateway, &gateway->reclaims[seat]);
    report_if_fulfilled(gateway, &gateway->drain);
}

static void on_closed(uv_handle_t *handle)
{
    struct gateway *gateway = CONTAINER_OF(handle, struct gateway, fulfilled);
    site_free(&gateway->site);
    proxies_free(&gateway->proxies);
    free(gateway->boot_error);
    free(gateway);
}

static void tear_down(struct gateway *gateway, uint32_t thread_count)
{
    raise_flag(gateway, &gateway->is_stopping);
    for (uint32_t i = 0; i < thread_count; i++)
        pthread_join(gateway->loops[i]->thread, NULL);
    if (gateway->acceptor.loop != NULL)
        acceptor_close(&gateway->acceptor);
    while (gateway->loop_count > 0)
        loop_destroy(gateway->loops[--gateway->loop_count]);
    uv_close((uv_handle_t *)&gateway->fulfilled, on_closed);
}

static void close_listeners(struct gateway_listeners listeners)
{
    close(listeners.main);
    if (listeners.redirecting >= 0)
        close(listeners.redirecting);
}

static int start_loops(struct gateway *gateway, struct gateway_listeners listeners)
{
    int error = site_init(&gateway->site, gateway->config);
    while (error == 0 && gateway->loop_count < gateway->front->channel.geometry.loops) {
        error = loop_create(&gateway->loops[gateway->loop_count], gateway, gateway->loop_count);
        gateway->loop_count += error == 0;
    }
    if (error == 0)
        error = acceptor_init(&gateway->acceptor, gateway->loops[0], listeners);
    if (error < 0) {
        gateway->acceptor.loop = NULL;
        close_listeners(listeners);
    }
    uint32_t started = 0;
    while (error == 0 && started < gateway->loop_count) {
        error = -pthread_create(&gateway->loops[started]->thread, NULL, loop_run, gateway->loops[started]);
        started += error == 0;
    }
    if (error < 0)
        tear_down(gateway, started);
    return error;
}

int gateway_create(struct gateway **created, uv_loop_t *main_loop, const struct config *config,
                   struct channel_front *front, struct gateway_listeners listeners)
{
    struct gateway *gateway = calloc(1, sizeof(*gateway) + front->channel.geometry.seats * sizeof(struct gateway_wish));
    int error = gateway != NULL ? uv_async_init(main_loop, &gateway->fulfilled, on_fulfilled) : -ENOMEM;
    if (error < 0) {
        free(gateway);
        close_listeners(listeners);
        return error;
    }
    gateway->config = config;
    gateway->front = front;
    /* Left to adapt these, malloc() keeps twice the largest body in each thread, which malloc_trim() cannot free. */
    mallopt(M_MMAP_THRESHOLD, MALLOC_KEPT_BYTES);
    mallopt(M_TRIM_THRESHOLD, MALLOC_KEPT_BYTES);
    body_limits_init(gateway);
    gateway->response_limits = (struct spool_limits){
        .directory = config->temporary_directory,
        .memory_bytes = config->response_buffer_bytes,
        .max_held_bytes = MAX(RESPONSES_MEMORY_BYTES, 4 * config->response_buffer_bytes),
        .max_file_bytes = config->response_spool_max_bytes,
    };
    proxies_init(&gateway->proxies, config);
    pthread_mutex_init(&gateway->boot_error_lock, NULL);
    gateway_set_post_max_size(gateway, 0);

    error = start_loops(gateway, listeners);
    if (error == 0)
        *created = gateway;
    return error;
}

void gateway_open(struct gateway *gateway)
{
    raise_flag(gateway, &gateway->is_open);
}

void gateway_set_post_max_size(struct gateway *gateway, uint64_t bytes)
{
    uint64_t limit = gateway->config->max_body_size;
    if (limit == CONFIG_UNSET)
        limit = bytes > DEFAULT_MAX_BODY_BYTES ? bytes : DEFAULT_MAX_BODY_BYTES;
    uint64_t space = gateway->config->body_spool_max_bytes;
    if (space == CONFIG_UNSET)
        space =
            MAX(DEFAULT_BODY_SPOOL_BYTES, DEFAULT_BODIES_IN_SPOOL * MIN(limit, UINT64_MAX / DEFAULT_BODIES_IN_SPOOL));
    atomic_store(&gateway->body_limits.max_file_bytes, space);
    /* Trying again would not help a body that can never fit. */
    atomic_store(&gateway->max_body_bytes, MIN(limit, space));
}

void gateway_set_root(struct gateway *gateway, const char *document_root, const char *entry_file)
{
    site_move(&gateway->site, document_root, entry_file);
}

void gateway_reclaim_seat(struct gateway *gateway, uint32_t seat, uint32_t overdue_slot, void (*done)(void *),
                          void *context)
{
    gateway->reclaims[seat].overdue_slot = overdue_slot;
    make_wish(gateway, &gateway->reclaims[seat], done, context);
}

void gateway_show_boot_error(struct gateway *gateway, const char *text)
{
    pthread_mutex_lock(&gateway->boot_error_lock);
    free(gateway->boot_error);
    gateway->boot_error = text != NULL ? strdup(text) : NULL;
    atomic_store(&gateway->has_boot_error, text != NULL);
    pthread_mutex_unlock(&gateway->boot_error_lock);
    gateway_notify_loops(gateway);
}

void gateway_drain(struct gateway *gateway, void (*done)(void *), void *context)
{
    atomic_store(&gateway->is_draining, true);
    make_wish(gateway, &gateway->drain, done, context);
}

void gateway_refuse_queued(struct gateway *gateway)
{
    raise_flag(gateway, &gateway->is_refusing);
}

void gateway_read_stats(const struct gateway *gateway, struct gateway_stats *stats)
{
    memset(stats, 0, sizeof(*stats));
    counter *sums = (counter *)stats;
    for (uint32_t i = 0; i < gateway->loop_count; i++) {
        const counter *values = (const counter *)&gateway->loops[i]->stats;
        for (size_t j = 0; j < sizeof(*stats) / sizeof(counter); j++)
            counter_add(&sums[j], counter_get(&values[j]));
        counter_add(&stats->active_connections, counter_get(&gateway->loops[i]->connections));
    }
}

void gateway_destroy(struct gateway *gateway)
{
    tear_down(gateway, gateway->loop_count);
}
