#include "gateway/request.h"

#include <errno.h>

#define WORKER_ERROR_TEXT "500 PHP Worker Error"

int relay_feed_body(struct request *request)
{
    char *window;
    size_t length = spool_length(&request->body) > 0 ? channel_exchange_body_wanted(&request->exchange, &window) : 0;
    if (length == 0)
        return 0;
    int error = spool_read(&request->body, window, length);
    if (error < 0) {
        request_warn_of_spool(request, "Cannot read a stored request body", error);
        spool_clear(&request->body);
        return error;
    }
    channel_exchange_body_written(&request->exchange, length);
    return 0;
}

/* Those that concern one connection only, and those that the gateway sets itself. */
static bool is_reserved(struct span name)
{
    return span_equals_folded(name, SPAN("date")) || span_equals_folded(name, SPAN("server")) ||
           span_equals_folded(name, SPAN("x-request-id")) || span_equals_folded(name, SPAN("transfer-encoding")) ||
           span_equals_folded(name, SPAN("keep-alive")) || span_equals_folded(name, SPAN("proxy-connection")) ||
           span_equals_folded(name, SPAN("upgrade")) || span_equals_folded(name, SPAN("te")) ||
           span_equals_folded(name, SPAN("trailer"));
}

/* A cache copies the fields of a 304 onto what it has stored, and PHP's default type is seldom that one's. */
static bool would_spoil_cache(uint16_t status, struct span name)
{
    return status == 304 && span_equals_folded(name, SPAN("content-type"));
}

/* Adds the script's fields to those of `response`, and reads its Content-Length and Connection. */
static int read_fields(const struct request *request, struct wire_fields encoded, struct http_response *response)
{
    bool is_length_valid = true;
    struct field field;
    int found;
    while ((found = wire_fields_next(&encoded, &field)) > 0) {
        field.value = http_trim(field.value);
        if (!http_is_token(field.name) || !http_is_text(field.value)) {
            log_warn("Dropped a response header that HTTP does not allow", LOG_SPAN("request_id", request_id(request)),
                     LOG_SPAN("name", field.name));
        } else if (span_equals_folded(field.name, SPAN("content-length"))) {
            uint64_t length = 0;
            is_length_valid &= http_length_parse(field.value, &length) &&
                               (response->length == HTTP_LENGTH_UNKNOWN || response->length == length);
            response->length = length;
        } else if (span_equals_folded(field.name, SPAN("connection"))) {
            response->closes |= http_list_has(field.value, SPAN("close"));
        } else if (!is_reserved(field.name) && !would_spoil_cache(response->status, field.name)) {
            request->loop->fields[response->field_count++] = field;
        }
    }
    if (!is_length_valid)
        response->length = HTTP_LENGTH_UNKNOWN;
    return found;
}

/* Returns the head's length. `response` refers to a copy, which the worker cannot change once it is checked. */
static int read_head(const struct request *request, struct span output, struct http_response *response)
{
    struct loop *loop = request->loop;
    struct wire_head head;
    int length = wire_head_decode(output, &head);
    if (length < 0)
        return length;
    memcpy(loop->scratch, output.data, (size_t)length);
    head.reason.data = loop->scratch + (head.reason.data - output.data);
    head.fields.rest.data = loop->scratch + (head.fields.rest.data - output.data);

    *response = (struct http_response){
        .status = head.status,
        .reason = http_is_text(head.reason) ? head.reason : SPAN(""),
        .fields = loop->fields,
        .length = HTTP_LENGTH_UNKNOWN,
    };
    if (head.status >= 200) {
        reply_add_own_fields(request, loop->fields);
        response->field_count = REPLY_OWN_FIELDS;
    }
    return read_fields(request, head.fields, response) < 0 ? -EPROTO : length;
}

static enum reply_end end_of(enum channel_ending ending)
{
    return ending == CHANNEL_OPEN ? REPLY_OPEN : ending == CHANNEL_CUT_SHORT ? REPLY_BROKEN : REPLY_WHOLE;
}

static void choose_length(const struct request *request, struct http_response *response, size_t body_length,
                          enum reply_end end)
{
    response->has_body = !request->is_head && response->status != 204 && response->status != 304;
    /* PHP drops the output for HEAD, so finding none says nothing of its length. */
    bool is_measured_head = request->is_head && response->status != 304 && body_length > 0;
    if (response->status == 204 || (end == REPLY_BROKEN && response->has_body))
        response->length = HTTP_LENGTH_UNKNOWN;
    else if (end == REPLY_WHOLE &&
             (response->has_body || (is_measured_head && response->length == HTTP_LENGTH_UNKNOWN)))
        response->length = body_length;
}

static bool is_event_stream(const struct http_response *response)
{
    const struct span type = SPAN("text/event-stream");
    for (size_t i = 0; i < response->field_count; i++) {
        struct field field = response->fields[i];
        if (span_equals_folded(field.name, SPAN("content-type")) && field.value.length >= type.length)
            return span_equals_folded(span_before(field.value, type.length), type);
    }
    return false;
}

/* Passes on heads up to the final one, and with that one what there is of the body. Leaves the rest in `output`. */
static int forward_heads(struct request *request, struct channel_output *output)
{
    while (request->stream != NULL && request->phase == REQUEST_WAITING && output->bytes.length > 0) {
        struct http_response response;
        int length = read_head(request, output->bytes, &response);
        if (length < 0)
            return length;
        output->bytes = span_after(output->bytes, (size_t)length);
        if (response.status >= 200) {
            enum reply_end end = end_of(output->ending);
            choose_length(request, &response, output->bytes.length, end);
            bool may_never_end = end == REPLY_OPEN && is_event_stream(&response);
            response.field_count =
                reply_add_guards(request, response.status, request->loop->fields, response.field_count);
            bool is_taken = (end == REPLY_WHOLE || output->is_unflushed) &&
                            compress_take_over(request, &response, output->bytes, end == REPLY_WHOLE);
            size_t taken = is_taken ? output->bytes.length : reply_send(request, &response, output->bytes, end);
            output->bytes = span_after(output->bytes, taken);
            if (may_never_end)
                report_end(request);
        } else if (response.status != 101 && http_stream_inform(request->stream, &response) < 0) {
            request_lose_stream(request);
        }
    }
    return 0;
}

static bool is_answerable(const struct request *request)
{
    return request->stream != NULL && request->phase < REQUEST_ENDED;
}

/* The worker may still write to the slot, so that stays in use until it ends the exchange or dies. */
static void give_up(struct request *request, const char *cause)
{
    channel_exchange_abandon(&request->exchange);
    if (!is_answerable(request))
        return;
    log_error("Cannot relay a response", LOG_SPAN("request_id", request_id(request)), LOG_TEXT("cause", cause));
    counter_add(&request->loop->stats.dropped, 1);
    reply_error(request, 500, WORKER_ERROR_TEXT);
}

static void end_exchange(struct request *request, enum channel_ending ending)
{
    struct loop *loop = request->loop;
    queue_release_slot(request);
    loop->queue.has_freed_worker = true;
    if (ending == CHANNEL_TIMED_OUT)
        counter_add(&loop->stats.cancelled[STATS_TIMEOUT], 1);
    else if (ending == CHANNEL_CANCELLED_BY_SHUTDOWN)
        counter_add(&loop->stats.cancelled[STATS_SHUTDOWN], 1);

    if (!is_answerable(request))
        return;
    if (ending == CHANNEL_TIMED_OUT) {
        reply_error(request, 504, NULL);
    } else if (ending == CHANNEL_CANCELLED_BY_SHUTDOWN || ending == CHANNEL_CANCELLED_BY_RECYCLE) {
        reply_error(request, 503, NULL);
    } else {
        counter_add(&loop->stats.dropped, 1);
        reply_error(request, 500, WORKER_ERROR_TEXT);
    }
}

void relay_take_news(struct request *request)
{
    struct channel_output output;
    if (relay_feed_body(request) < 0)
        give_up(request, "the request's body is lost");
    if (channel_exchange_peek(&request->exchange, &output) < 0) {
        give_up(request, "the worker wrote a position outside its slot");
        return;
    }
    size_t length = output.bytes.length;
    if (length == 0 && output.ending == CHANNEL_OPEN)
        return;
    list_remove(&request->queue_link);

    bool had_begun = request->phase != REQUEST_WAITING;
    if (forward_heads(request, &output) < 0)
        give_up(request, "the worker wrote a malformed head");
    bool was_gathering = had_begun && request->phase == REQUEST_GATHERING && request->stream != NULL;
    if (was_gathering && compress_gather(request, output.bytes, end_of(output.ending), output.is_unflushed))
        output.bytes.length = 0;
    else if (had_begun || !is_answerable(request))
        output.bytes = span_after(output.bytes, reply_send(request, NULL, output.bytes, end_of(output.ending)));

    if (output.bytes.length == 0 && output.ending != CHANNEL_OPEN)
        end_exchange(request, output.ending);
    else if (output.bytes.length < length)
        channel_exchange_consume(&request->exchange, length - output.bytes.length);
}

void relay_lose_worker(struct request *request, bool is_overdue)
{
    struct channel_output output;
    bool is_finished = channel_exchange_peek(&request->exchange, &output) == 0 && output.ending != CHANNEL_OPEN;
    if (is_finished || request->phase == REQUEST_SENDING)
        relay_take_news(request);
    if (is_finished || !request->has_slot)
        return;
    end_exchange(request, is_overdue ? CHANNEL_TIMED_OUT : CHANNEL_CUT_SHORT);
}
