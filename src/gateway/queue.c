#include "gateway/request.h"

/* How long a worker that was at hand for a request may take to get to it, on a busy machine. */
#define PICKUP_MS 100
#define DOUBT_INTERVAL_MS 5

static struct request *request_of(struct list *link)
{
    return CONTAINER_OF(link, struct request, queue_link);
}

static void refuse(struct request *request, enum stats_refusal reason)
{
    counter_add(&request->loop->stats.refused[reason], 1);
    reply_error(request, 503, reason == STATS_SHUTTING_DOWN ? NULL : "Site is overloaded");
}

void queue_release_slot(struct request *request)
{
    struct slots *slots = &request->loop->slots;
    list_remove(&request->queue_link);
    if (request->has_slot)
        slots_release(slots, request->exchange.slot - slots->first);
    request->has_slot = false;
}

/* True if it never ran and never will. Either way it is on no list afterwards. */
static bool withdraw(struct request *request)
{
    list_remove(&request->queue_link);
    if (!channel_exchange_withdraw(&request->exchange))
        return false;
    queue_release_slot(request);
    return true;
}

/* A body that came with its head is no larger than one read, but a large head can leave less room than that. */
static int place_body(struct request *request, struct span body)
{
    if (body.length == 0)
        return relay_feed_body(request);
    char *window;
    size_t length = channel_exchange_body_wanted(&request->exchange, &window);
    memcpy(window, body.data, length);
    channel_exchange_body_written(&request->exchange, length);
    return spool_append(&request->body, &request->loop->gateway->body_limits, span_after(body, length));
}

void queue_submit(struct request *request, const struct wire_request *head, const struct field *fields,
                  size_t field_count, struct span body)
{
    struct loop *loop = request->loop;
    struct gateway *gateway = loop->gateway;
    request->phase = REQUEST_WAITING;
    uint32_t index = slots_acquire(&loop->slots, request);
    if (index == CHANNEL_NO_SLOT) {
        refuse(request, STATS_QUEUE_FULL);
        return;
    }

    if (channel_exchange_open(&request->exchange, gateway->front, loop->slots.first + index, head, fields,
                              field_count) < 0) {
        reply_error(request, 431, NULL);
    } else if (place_body(request, body) < 0) {
        reply_error(request, 503, NULL);
    } else if (channel_exchange_submit(&request->exchange) < 0) {
        refuse(request, STATS_QUEUE_FULL);
    } else {
        request->has_slot = true;
        request->queued_ms = uv_now(&loop->uv);
        bool may_wait = gateway->config->queue_wait_timeout_ms > 0;
        list_append(may_wait ? &loop->queue.waiting : &loop->queue.doubtful, &request->queue_link);
        loop->queue.unannounced++;
        loop->queue.end = request->exchange.position + 1;
        return;
    }
    slots_release(&loop->slots, index);
}

void queue_notice_departure(struct request *request)
{
    channel_exchange_abandon(&request->exchange);
    if (list_is_empty(&request->queue_link))
        return;
    if (request->stream == NULL) {
        withdraw(request);
    } else {
        list_remove(&request->queue_link);
        list_append(&request->loop->queue.doubtful, &request->queue_link);
    }
}

/*
 * A worker counts as available neither between its ring and its taking a request, nor between its response and its
 * next look at the queue. So note for which requests one was in either place.
 */
static void wake_workers(struct loop *loop)
{
    struct loop_queue *queue = &loop->queue;
    if (queue->unannounced == 0)
        return;
    if (queue->has_freed_worker || channel_front_available_workers(loop->gateway->front) > 0)
        queue->offered_end = queue->end;
    channel_front_wake(loop->gateway->front, queue->unannounced);
    queue->unannounced = 0;
    queue->has_freed_worker = false;
}

static bool has_worker_at_hand(const struct request *request, uint64_t now)
{
    const struct loop *loop = request->loop;
    return (request->exchange.position < loop->queue.offered_end && now < request->queued_ms + PICKUP_MS) ||
           channel_front_available_workers(loop->gateway->front) > 0;
}

static void resolve_doubts(struct loop *loop, uint64_t now)
{
    for (struct list *link = loop->queue.doubtful.next; link != &loop->queue.doubtful;) {
        struct request *request = request_of(link);
        link = link->next;
        if (channel_exchange_seat(&request->exchange) < 0 && has_worker_at_hand(request, now))
            continue;
        if (!withdraw(request))
            continue;
        if (request->has_hung_up) {
            http_stream_cut(request->stream);
            request_lose_stream(request);
        } else {
            refuse(request, STATS_QUEUE_FULL);
        }
        request_settle(request);
    }
}

static uint64_t expire(struct loop *loop, uint64_t now)
{
    while (!list_is_empty(&loop->queue.waiting)) {
        struct request *request = request_of(loop->queue.waiting.next);
        uint64_t deadline = request->queued_ms + loop->gateway->config->queue_wait_timeout_ms;
        if (deadline > now)
            return deadline;
        if (withdraw(request)) {
            refuse(request, STATS_WAIT_TIMEOUT);
            request_settle(request);
        }
    }
    return UINT64_MAX;
}

uint64_t queue_run(struct loop *loop)
{
    uint64_t now = uv_now(&loop->uv);
    wake_workers(loop);
    resolve_doubts(loop, now);
    uint64_t deadline = expire(loop, now);
    bool looks_again = !list_is_empty(&loop->queue.doubtful) && now + DOUBT_INTERVAL_MS < deadline;
    return looks_again ? now + DOUBT_INTERVAL_MS : deadline;
}

bool queue_is_closed(const struct gateway *gateway)
{
    return atomic_load(&gateway->is_refusing) || atomic_load(&gateway->has_boot_error);
}

void queue_turn_away(struct request *request)
{
    struct gateway *gateway = request->loop->gateway;
    if (atomic_load(&gateway->is_refusing)) {
        refuse(request, STATS_SHUTTING_DOWN);
        return;
    }
    counter_add(&request->loop->stats.refused[STATS_POOL_UNAVAILABLE], 1);
    pthread_mutex_lock(&gateway->boot_error_lock);
    reply_error(request, 500, gateway->boot_error);
    pthread_mutex_unlock(&gateway->boot_error_lock);
}

void queue_turn_all_away(struct loop *loop)
{
    for (struct list *link = loop->requests.next; link != &loop->requests;) {
        struct request *request = CONTAINER_OF(link, struct request, link);
        link = link->next;
        if (request->phase == REQUEST_RECEIVING || (!list_is_empty(&request->queue_link) && withdraw(request))) {
            queue_turn_away(request);
            request_settle(request);
        }
    }
}
