#include "gateway/request.h"

#include "base/clock.h"
#include "gateway/redirect.h"

#include <errno.h>
#include <stdlib.h>

#define SPARE_HEAD_BYTES 4096
#define SPOOL_WARNING_INTERVAL_MS 10000

static struct request *first_of(const struct list *list)
{
    return CONTAINER_OF(list->next, struct request, link);
}

static struct request *create(struct loop *loop, struct http_stream *stream)
{
    struct request *request;
    if (list_is_empty(&loop->spare_requests)) {
        request = calloc(1, sizeof(*request));
        if (request == NULL)
            return NULL;
    } else {
        request = first_of(&loop->spare_requests);
        list_remove(&request->link);
        memset(request, 0, offsetof(struct request, id));
        request->head.end = 0;
    }
    request->loop = loop;
    request->stream = stream;
    list_init(&request->queue_link);
    list_append(&loop->requests, &request->link);
    return request;
}

void request_settle(struct request *request)
{
    if (request->stream != NULL)
        return;
    report_end(request);
    spool_clear(&request->response);
    if (request->held_head != NULL)
        compress_forget(request);
    if (request->content != NULL)
        content_end_reading(request->content);
    request->content = NULL;
    if (request->held_bytes > 0)
        atomic_fetch_sub(&request->loop->gateway->response_limits.held_bytes, request->held_bytes);
    request->held_bytes = 0;
    if (request->has_slot)
        return;
    spool_clear(&request->body);
    if (request->head.capacity > SPARE_HEAD_BYTES)
        buffer_release(&request->head);
    list_remove(&request->link);
    list_append(request->loop->spare_requests.next, &request->link);
}

void request_free_spares(struct loop *loop)
{
    for (struct list *link = loop->spare_requests.next; link != &loop->spare_requests;) {
        struct request *request = CONTAINER_OF(link, struct request, link);
        link = link->next;
        buffer_release(&request->head);
        free(request);
    }
    list_init(&loop->spare_requests);
}

void request_free_all(struct loop *loop)
{
    while (!list_is_empty(&loop->requests)) {
        struct request *request = first_of(&loop->requests);
        queue_release_slot(request);
        request_settle(request);
    }
    request_free_spares(loop);
}

void request_lose_stream(struct request *request)
{
    request->stream = NULL;
    request->has_hung_up = true;
    if (request->has_slot)
        queue_notice_departure(request);
    if (request->status == 0)
        report_answer(request, REQUEST_STATUS_CLIENT_GONE);
}

void request_warn_of_storage(const struct request *request, const char *message, const char *cause)
{
    struct loop *loop = request->loop;
    if (uv_now(&loop->uv) < loop->next_spool_warning_ms)
        return;
    loop->next_spool_warning_ms = uv_now(&loop->uv) + SPOOL_WARNING_INTERVAL_MS;
    log_warn(message, LOG_SPAN("request_id", request_id(request)),
             LOG_TEXT("directory", loop->gateway->config->temporary_directory), LOG_TEXT("error", cause));
}

void request_warn_of_spool(const struct request *request, const char *message, int error)
{
    request_warn_of_storage(request, message,
                            error == -ENOBUFS ? "RESPONSE_SPOOL_MAX_BYTES is reached" : strerror(-error));
}

static struct wire_request describe(const struct request *request, const struct http_request *head)
{
    const struct http_endpoints *endpoints = http_stream_endpoints(request->stream);
    return (struct wire_request){
        .facts.queued_ns = request->begun_ns,
        .facts.body_length = head->body_length,
        .facts.remote_port = endpoints->remote.port,
        .facts.local_port = endpoints->local.port,
        .facts.protocol = (uint8_t)head->protocol,
        .facts.is_secure = endpoints->is_secure,
        .facts.has_body = head->has_body,
        .texts[WIRE_METHOD] = head->method,
        .texts[WIRE_TARGET] = head->target,
        .texts[WIRE_AUTHORITY] = head->authority,
        .texts[WIRE_ID] = request_id(request),
        .texts[WIRE_REMOTE_ADDRESS] = {endpoints->remote.text, endpoints->remote.length},
        .texts[WIRE_LOCAL_ADDRESS] = {endpoints->local.text, endpoints->local.length},
    };
}

static int keep_head(struct request *request, const struct wire_request *described, const struct http_request *head)
{
    struct loop *loop = request->loop;
    size_t length =
        wire_request_encode(loop->scratch, sizeof(loop->scratch), described, head->fields, head->field_count);
    return length > 0 ? buffer_append(&request->head, (struct span){loop->scratch, length}) : -E2BIG;
}

static bool is_too_large(const struct request *request, uint64_t body_length)
{
    return body_length > counter_get(&request->loop->gateway->max_body_bytes);
}

static bool has_content_type(const struct http_request *head)
{
    for (size_t i = 0; i < head->field_count; i++) {
        if (span_equals_folded(head->fields[i].name, SPAN("content-type")))
            return true;
    }
    return false;
}

static uint16_t refusal_of(const struct request *request, const struct http_request *head)
{
    if (head->refusal != 0)
        return head->refusal;
    if (head->field_count > request->loop->gateway->config->max_header_count)
        return 431;
    if (head->body_length != HTTP_LENGTH_UNKNOWN && is_too_large(request, head->body_length))
        return 413;
    return span_equals(head->method, SPAN("QUERY")) && !has_content_type(head) ? 400 : 0;
}

static void answer_without_php(struct request *request, const struct http_request *head, const struct route *route)
{
    if (route->kind == ROUTE_FILE)
        asset_send(request, head, route->file);
    else if (route->kind == ROUTE_FOLDER)
        asset_redirect_to_folder(request, head);
    else if (route->status == 403 || route->status == 404)
        reply_status(request, route->status, NULL);
    else
        reply_error(request, route->status, NULL);
}

static void on_begun(void *context, struct http_stream *stream, const struct http_request *head,
                     const struct span *body)
{
    struct loop *loop = context;
    loop_announce_awake(loop);
    struct request *request = create(loop, stream);
    if (request == NULL) {
        http_stream_cut(stream);
        return;
    }
    http_stream_own(stream, request);
    request->is_head = span_equals(head->method, SPAN("HEAD"));
    report_begin(request, head);

    struct wire_request described = describe(request, head);
    const struct config *config = loop->gateway->config;
    struct proxied proxied;
    if (config->trusted_proxies != NULL)
        proxies_apply(&loop->gateway->proxies, head, &described, &proxied);
    uint16_t refusal = refusal_of(request, head);
    struct route route = refusal == 0 ? router_find(&loop->router, head->target, uv_now(&loop->uv)) : (struct route){0};
    described.texts[WIRE_SCRIPT_NAME] = route.script_name;
    described.texts[WIRE_PATH_INFO] = route.path_info;
    if (route.kind == ROUTE_PHP)
        request->coding = coding_choose(head, config->compression_levels, CODING_ZSTD);
    bool needs_head = body == NULL || config->access_log != ACCESS_LOG_OFF;
    if (needs_head && keep_head(request, &described, head) < 0 && refusal == 0)
        refusal = 503;

    if (refusal != 0) {
        reply_error(request, refusal, head->explanation);
    } else if (redirect_is_due(request)) {
        redirect_answer(request, head, route.kind == ROUTE_FILE && !route.is_fallback ? route.file : NULL);
    } else if (route.kind != ROUTE_PHP) {
        answer_without_php(request, head, &route);
    } else if (queue_is_closed(loop->gateway)) {
        queue_turn_away(request);
    } else if (body != NULL) {
        counter_add(&loop->stats.request_bytes, body->length);
        queue_submit(request, &described, head->fields, head->field_count, *body);
    } else {
        body_expect(request, head->body_length);
    }
    request_settle(request);
}

static void submit_kept(struct request *request)
{
    struct field *fields = request->loop->fields;
    struct wire_request head;
    struct wire_fields encoded = wire_request_decode(request->head.data, &head);
    size_t count = 0;
    while (wire_fields_next(&encoded, &fields[count]) > 0)
        count++;
    head.facts.queued_ns = clock_now_ns();
    head.facts.body_length = spool_length(&request->body);
    if (queue_is_closed(request->loop->gateway))
        queue_turn_away(request);
    else
        queue_submit(request, &head, fields, count, SPAN(""));
}

static void on_received(void *owner, struct span bytes, bool is_last)
{
    struct request *request = owner;
    struct loop *loop = request->loop;
    counter_add(&loop->stats.request_bytes, bytes.length);
    /* A file that waits to be compressed is the answer already, though the stream does not know yet. */
    if (request->phase != REQUEST_RECEIVING)
        return;
    if (is_too_large(request, spool_length(&request->body) + bytes.length)) {
        reply_error(request, 413, NULL);
    } else if (body_store(request, bytes) && is_last) {
        submit_kept(request);
    }
    request_settle(request);
}

static void on_refused(void *owner, uint16_t status)
{
    reply_error(owner, status, NULL);
    request_settle(owner);
}

static void on_hung_up(void *owner)
{
    struct request *request = owner;
    request->has_hung_up = true;
    if (request->has_slot)
        queue_notice_departure(request);
}

static void on_writable(void *owner)
{
    struct request *request = owner;
    reply_resume(request);
    if (request->has_slot)
        relay_take_news(request);
    request_settle(request);
}

static void on_lost(void *owner)
{
    struct request *request = owner;
    request_lose_stream(request);
    /* A worker that was being held back is waiting for its output to go. */
    if (request->has_slot)
        relay_take_news(request);
    request_settle(request);
}

static void on_disconnected(void *context)
{
    struct loop *loop = context;
    atomic_fetch_sub(&loop->connections, 1);
}

const struct http_events request_events = {
    .begun = on_begun,
    .received = on_received,
    .refused = on_refused,
    .hung_up = on_hung_up,
    .writable = on_writable,
    .lost = on_lost,
    .disconnected = on_disconnected,
};
