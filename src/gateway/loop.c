#include "gateway/loop.h"

#include "gateway/request.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <unistd.h>

#define TRIM_INTERVAL_MS 1000
#define NAP_MS 1
#define NAP_QUEUE_DEPTH 2

static uint64_t earlier(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t bit_of(const struct loop *loop)
{
    return UINT64_C(1) << loop->index;
}

static bool is_wished(const struct loop *loop, struct gateway_wish *wish)
{
    return atomic_load(&wish->loops) & bit_of(loop);
}

static void fulfil(struct loop *loop, struct gateway_wish *wish)
{
    if (atomic_fetch_and(&wish->loops, ~bit_of(loop)) == bit_of(loop))
        uv_async_send(&loop->gateway->fulfilled);
}

static void take_news(struct loop *loop)
{
    for (uint32_t word = 0; word < loop->slots.active_words; word++) {
        uint64_t news = channel_loop_take_news(loop->gateway->front, loop->index, word);
        for (; news != 0; news &= news - 1) {
            struct request *request = loop->slots.requests[word * 64 + (uint32_t)__builtin_ctzll(news)];
            if (request != NULL) {
                relay_take_news(request);
                request_settle(request);
            }
        }
    }
}

/* malloc() keeps the holes that large bodies leave. Giving them back serves all threads, so one loop does it. */
static void trim_heap(struct gateway *gateway, uint64_t now)
{
    uint64_t due_ms = atomic_load(&gateway->heap_trim_ms);
    if (due_ms <= now && atomic_compare_exchange_strong(&gateway->heap_trim_ms, &due_ms, now + TRIM_INTERVAL_MS))
        malloc_trim(0);
}

static uint64_t trim(struct loop *loop, uint64_t now)
{
    if (loop->trim_ms <= now) {
        loop->trim_ms = slots_trim(&loop->slots) ? now + TRIM_INTERVAL_MS : UINT64_MAX;
        request_free_spares(loop);
        trim_heap(loop->gateway, now);
    }
    if (loop->trim_ms == UINT64_MAX && !list_is_empty(&loop->spare_requests))
        loop->trim_ms = now + TRIM_INTERVAL_MS;
    return loop->trim_ms;
}

static uint64_t retry_accepting(struct loop *loop, uint64_t now)
{
    struct acceptor *acceptor = &loop->gateway->acceptor;
    if (loop->index != 0)
        return UINT64_MAX;
    if (acceptor->retry_ms <= now)
        acceptor_retry(acceptor);
    return acceptor->retry_ms;
}

static void report_if_drained(struct loop *loop)
{
    struct gateway *gateway = loop->gateway;
    if (loop->http.is_draining && atomic_load(&gateway->is_listener_closed) && atomic_load(&loop->connections) == 0 &&
        list_is_empty(&loop->requests) && is_wished(loop, &gateway->drain))
        fulfil(loop, &gateway->drain);
}

/*
 * Decides how deeply to sleep, and returns when to wake at the latest. While several requests are queued, workers go
 * straight from one to the next. Collecting their responses every millisecond then costs far less than a ring for each.
 */
static uint64_t announce_sleep(struct loop *loop, uint64_t now)
{
    struct channel_front *front = loop->gateway->front;
    uint32_t slots = loop->slots.active_words * 64;
    bool naps = slots > 0 && channel_front_depth(front) >= NAP_QUEUE_DEPTH;
    loop->has_announced_sleep = channel_loop_sleep(front, loop->index, slots, naps ? CHANNEL_NAPPING : CHANNEL_ASLEEP);
    if (!loop->has_announced_sleep)
        return now;
    return naps ? now + NAP_MS : UINT64_MAX;
}

/* The alarm only ends the sleep. All that is due is done before the next one. */
static void on_alarm(uv_timer_t *alarm)
{
    CONTAINER_OF(alarm, struct loop, alarm)->alarm_ms = UINT64_MAX;
}

/* An alarm that is too early is left alone, so a busy loop hardly ever sets it. */
static void wake_by(struct loop *loop, uint64_t deadline_ms, uint64_t now)
{
    if (deadline_ms >= loop->alarm_ms)
        return;
    loop->alarm_ms = deadline_ms;
    uv_timer_start(&loop->alarm, on_alarm, deadline_ms > now ? deadline_ms - now : 0, 0);
}

static void on_before_sleep(uv_prepare_t *prepare)
{
    struct loop *loop = CONTAINER_OF(prepare, struct loop, before_sleep);
    uint64_t now = uv_now(&loop->uv);
    loop_announce_awake(loop);
    take_news(loop);
    http_server_run(&loop->http);
    uint64_t deadline = queue_run(loop);
    deadline = earlier(deadline, retry_accepting(loop, now));
    deadline = earlier(deadline, trim(loop, now));
    deadline = earlier(deadline, file_cache_trim(&loop->router.files, now));
    deadline = earlier(deadline, http_server_deadline(&loop->http));
    report_if_drained(loop);
    wake_by(loop, earlier(deadline, announce_sleep(loop, now)), now);
}

static void on_bell(uv_poll_t *bell, int status, int events)
{
    (void)status;
    (void)events;
    struct loop *loop = CONTAINER_OF(bell, struct loop, bell);
    eventfd_read(loop->gateway->front->channel.loop_bells[loop->index], &(eventfd_t){0});
}

struct dealt_socket {
    int descriptor;
    struct tls *tls;
};

void loop_hand_over(const struct loop *from, struct loop *to, int descriptor, struct tls *tls)
{
    atomic_fetch_add(&to->connections, 1);
    if (to == from) {
        http_server_adopt(&to->http, descriptor, tls);
        return;
    }
    struct dealt_socket socket = {descriptor, tls};
    pthread_mutex_lock(&to->dealt_lock);
    int error = buffer_append(&to->dealt, (struct span){(const char *)&socket, sizeof(socket)});
    pthread_mutex_unlock(&to->dealt_lock);
    if (error < 0) {
        close(descriptor);
        atomic_fetch_sub(&to->connections, 1);
    }
    uv_async_send(&to->notice);
}

static void adopt_dealt(struct loop *loop)
{
    pthread_mutex_lock(&loop->dealt_lock);
    struct buffer dealt = loop->dealt;
    loop->dealt = (struct buffer){0};
    pthread_mutex_unlock(&loop->dealt_lock);
    for (struct dealt_socket socket; buffer_length(&dealt) > 0; buffer_consume(&dealt, sizeof(socket))) {
        memcpy(&socket, buffer_bytes(&dealt).data, sizeof(socket));
        http_server_adopt(&loop->http, socket.descriptor, socket.tls);
    }
}

static void reclaim_seat(struct loop *loop, uint32_t seat, uint32_t overdue_slot)
{
    for (uint32_t i = 0; i < loop->slots.active_words * 64; i++) {
        struct request *request = loop->slots.requests[i];
        if (request != NULL && channel_exchange_seat(&request->exchange) == (int)seat) {
            relay_lose_worker(request, request->exchange.slot == overdue_slot);
            request_settle(request);
        }
    }
}

static void direct_acceptor(struct gateway *gateway)
{
    if (atomic_load(&gateway->is_open))
        acceptor_open(&gateway->acceptor);
    if (atomic_load(&gateway->is_draining))
        acceptor_finish(&gateway->acceptor);
}

static void on_notice(uv_async_t *notice)
{
    struct loop *loop = CONTAINER_OF(notice, struct loop, notice);
    struct gateway *gateway = loop->gateway;
    if (atomic_load(&gateway->is_stopping)) {
        uv_stop(&loop->uv);
        return;
    }
    if (loop->index == 0)
        direct_acceptor(gateway);
    adopt_dealt(loop);
    if (atomic_load(&gateway->is_draining) && !loop->http.is_draining)
        http_server_drain(&loop->http);
    if (queue_is_closed(gateway))
        queue_turn_all_away(loop);
    for (uint32_t seat = 0; seat < gateway->front->channel.geometry.seats; seat++) {
        if (is_wished(loop, &gateway->reclaims[seat])) {
            reclaim_seat(loop, seat, gateway->reclaims[seat].overdue_slot);
            fulfil(loop, &gateway->reclaims[seat]);
        }
    }
}

static int start_handles(struct loop *loop)
{
    int error = uv_async_init(&loop->uv, &loop->notice, on_notice);
    if (error == 0)
        error = uv_poll_init(&loop->uv, &loop->bell, loop->gateway->front->channel.loop_bells[loop->index]);
    if (error < 0)
        return error;
    uv_poll_start(&loop->bell, UV_READABLE, on_bell);
    uv_timer_init(&loop->uv, &loop->alarm);
    uv_prepare_init(&loop->uv, &loop->before_sleep);
    return uv_prepare_start(&loop->before_sleep, on_before_sleep);
}

int loop_create(struct loop **created, struct gateway *gateway, uint32_t index)
{
    struct loop *loop = calloc(1, sizeof(*loop));
    int error = loop != NULL ? uv_loop_init(&loop->uv) : -ENOMEM;
    if (error < 0) {
        free(loop);
        return error;
    }
    loop->gateway = gateway;
    loop->index = index;
    loop->alarm_ms = loop->trim_ms = UINT64_MAX;
    pthread_mutex_init(&loop->dealt_lock, NULL);
    list_init(&loop->requests);
    list_init(&loop->spare_requests);
    list_init(&loop->queue.waiting);
    list_init(&loop->queue.doubtful);
    router_init(&loop->router, &gateway->site, &loop->stats);
    http_server_init(&loop->http, &loop->uv, gateway->config, &request_events, loop);

    error = getrandom(&loop->next_id, sizeof(loop->next_id), 0) < 0 ? -errno : 0;
    if (error == 0)
        error = slots_init(&loop->slots, gateway->front, index);
    if (error == 0)
        error = start_handles(loop);
    if (error < 0)
        loop_destroy(loop);
    else
        *created = loop;
    return error;
}

void *loop_run(void *loop)
{
    struct loop *self = loop;
    pthread_setname_np(pthread_self(), "yoke-gateway");
    /*
     * Woken on a core where PHP runs, the loop then waits for the end of that time slice and deals with all that came
     * meanwhile. Pre-empting PHP for each request costs a third more CPU. An idle core is taken at once either way.
     */
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0});
    uv_run(&self->uv, UV_RUN_DEFAULT);
    /* Responses that workers finished just before they left. */
    take_news(self);
    return NULL;
}

static void close_handle(uv_handle_t *handle, void *unused)
{
    (void)unused;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

void loop_destroy(struct loop *loop)
{
    adopt_dealt(loop);
    http_server_close_all(&loop->http);
    request_free_all(loop);
    uv_walk(&loop->uv, close_handle, NULL);
    uv_run(&loop->uv, UV_RUN_DEFAULT);
    uv_loop_close(&loop->uv);
    router_free(&loop->router);
    slots_destroy(&loop->slots);
    free(loop);
}
