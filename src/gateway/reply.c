#include "gateway/request.h"

#define RETRY_AFTER_OVERLOAD "3"
#define RETRY_AFTER_SHUTDOWN "5"
#define RESUME_BYTES ((size_t)64 * 1024)
#define RESUMES_PER_TURN 16

void reply_add_own_fields(const struct request *request, struct field *fields)
{
    fields[0] = (struct field){SPAN("Server"), SPAN("Yoke")};
    fields[1] = (struct field){SPAN("X-Request-ID"), request_id(request)};
}

/* Returns how many bytes the stream took. */
static size_t transmit(struct request *request, const struct http_response *head, struct span bytes, bool is_last)
{
    ssize_t taken = http_stream_send(request->stream, head, bytes, is_last);
    if (taken < 0) {
        request_lose_stream(request);
        return 0;
    }
    counter_add(&request->loop->stats.response_bytes, (uint64_t)taken);
    if (is_last && (size_t)taken == bytes.length)
        request->stream = NULL;
    return (size_t)taken;
}

static size_t deliver(struct request *request, const struct http_response *head, struct span bytes, bool is_last)
{
    size_t taken = spool_length(&request->response) == 0 ? transmit(request, head, bytes, is_last) : 0;
    if (request->stream == NULL)
        return bytes.length;
    int error = spool_append(&request->response, &request->loop->gateway->response_limits, span_after(bytes, taken));
    if (error == 0)
        return bytes.length;
    request_warn_of_spool(request, "Cannot spool a response, so PHP waits for the client", error);
    return taken;
}

/* What is spooled still goes out first. */
static void cut(struct request *request)
{
    request->phase = REQUEST_CUT;
    if (request->stream != NULL && spool_length(&request->response) == 0) {
        http_stream_cut(request->stream);
        request->stream = NULL;
    }
}

size_t reply_send(struct request *request, const struct http_response *head, struct span bytes, enum reply_end end)
{
    if (request->stream == NULL || request->phase >= REQUEST_ENDED) {
        /* Nobody will read this, and an event stream would otherwise go on for ever. */
        if (request->has_slot && bytes.length > 0)
            channel_exchange_abandon(&request->exchange);
        return bytes.length;
    }
    if (head != NULL) {
        request->phase = REQUEST_SENDING;
        request->response_left = head->has_body ? head->length : 0;
        report_answer(request, head->status);
    }

    bool is_counted = request->response_left != HTTP_LENGTH_UNKNOWN;
    bool is_last = is_counted ? bytes.length >= request->response_left : end == REPLY_WHOLE;
    struct span allowed = is_counted && is_last ? span_before(bytes, request->response_left) : bytes;
    size_t taken = deliver(request, head, allowed, is_last);
    if (is_counted)
        request->response_left -= taken;
    if (taken < allowed.length)
        return taken;
    if (is_last)
        request->phase = REQUEST_ENDED;
    else if (end != REPLY_OPEN)
        cut(request);
    return bytes.length;
}

void reply_resume(struct request *request)
{
    struct spool *spool = &request->response;
    for (int turn = 0; request->stream != NULL && spool_length(spool) > 0; turn++) {
        if (turn == RESUMES_PER_TURN) {
            http_stream_yield(request->stream);
            return;
        }
        struct span bytes;
        int error = spool_peek(spool, request->loop->scratch, RESUME_BYTES, &bytes);
        if (error < 0) {
            request_warn_of_spool(request, "Cannot read a spooled response", error);
            spool_clear(spool);
            request->phase = REQUEST_CUT;
            break;
        }
        bool is_last = request->phase == REQUEST_ENDED && bytes.length == spool_length(spool);
        size_t taken = transmit(request, NULL, bytes, is_last);
        spool_consume(spool, taken);
        if (taken < bytes.length)
            return;
    }
    if (request->phase == REQUEST_CUT)
        cut(request);
}

void reply_error(struct request *request, uint16_t status, const char *text)
{
    if (request->phase == REQUEST_SENDING)
        cut(request);
    if (request->phase >= REQUEST_SENDING)
        return;

    char standard[64];
    struct span body = {standard, 0};
    if (text != NULL) {
        body = span_of(text);
    } else {
        struct span reason = http_reason(status);
        char *end = http_number_format(standard, status, 10);
        *end++ = ' ';
        body.length = (size_t)((char *)mempcpy(end, reason.data, reason.length) - standard);
    }

    bool is_leaving = request->loop->http.is_draining;
    struct field fields[REPLY_OWN_FIELDS + 3] = {
        [REPLY_OWN_FIELDS] = {SPAN("Content-Type"), SPAN("text/plain; charset=utf-8")},
        {SPAN("X-Content-Type-Options"), SPAN("nosniff")},
        {SPAN("Retry-After"), is_leaving ? SPAN(RETRY_AFTER_SHUTDOWN) : SPAN(RETRY_AFTER_OVERLOAD)},
    };
    reply_add_own_fields(request, fields);
    struct http_response head = {
        .status = status,
        .fields = fields,
        .field_count = ARRAY_LENGTH(fields) - (status != 503),
        .length = body.length,
        .has_body = !request->is_head,
        .closes = status < 500,
    };
    if (reply_send(request, &head, body, REPLY_WHOLE) < body.length)
        cut(request);
}
