#include "gateway/request.h"

#include <errno.h>
#include <sys/param.h>

#define RETRY_AFTER_OVERLOAD "3"
#define RETRY_AFTER_SHUTDOWN "5"
#define RESUME_BYTES ((size_t)64 * 1024)
#define RESUMES_PER_TURN 16

void reply_add_own_fields(const struct request *request, struct field *fields)
{
    fields[0] = (struct field){SPAN("Server"), SPAN("Yoke")};
    fields[1] = (struct field){SPAN("X-Request-ID"), request_id(request)};
}

static bool has_directive(struct span policy, struct span lower)
{
    for (size_t i = 0; i + lower.length <= policy.length; i++) {
        if (span_equals_folded((struct span){policy.data + i, lower.length}, lower))
            return true;
    }
    return false;
}

size_t reply_add_guards(const struct request *request, uint16_t status, struct field *fields, size_t count)
{
    /* A cache would put these in place of the ones that the script sent with the stored response. */
    if (status == 304)
        return count;
    enum frame_options framing = request->loop->gateway->config->frame_options;
    bool has_sniffing_rule = false;
    bool has_policy = false;
    for (size_t i = REPLY_OWN_FIELDS; i < count; i++) {
        bool is_policy = span_equals_folded(fields[i].name, SPAN("content-security-policy"));
        has_policy |= is_policy;
        has_sniffing_rule |= span_equals_folded(fields[i].name, SPAN("x-content-type-options"));
        if (is_policy ? has_directive(fields[i].value, SPAN("frame-ancestors"))
                      : span_equals_folded(fields[i].name, SPAN("x-frame-options")))
            framing = FRAME_OPTIONS_OFF;
    }
    bool denies = framing == FRAME_OPTIONS_DENY;
    if (!has_sniffing_rule)
        fields[count++] = (struct field){SPAN("X-Content-Type-Options"), SPAN("nosniff")};
    if (framing != FRAME_OPTIONS_OFF)
        fields[count++] = (struct field){SPAN("X-Frame-Options"), denies ? SPAN("DENY") : SPAN("SAMEORIGIN")};
    if (framing != FRAME_OPTIONS_OFF && !has_policy)
        fields[count++] = (struct field){SPAN("Content-Security-Policy"),
                                         denies ? SPAN("frame-ancestors 'none'") : SPAN("frame-ancestors 'self'")};
    return count;
}

/* Acts on what the stream returned when it was offered `length` bytes. Returns how many it took. */
static size_t note_taken(struct request *request, ssize_t taken, uint64_t length, bool is_last)
{
    if (taken < 0) {
        request_lose_stream(request);
        return 0;
    }
    counter_add(&request->loop->stats.response_bytes, (uint64_t)taken);
    if (is_last && (uint64_t)taken == length)
        request->stream = NULL;
    return (size_t)taken;
}

static size_t transmit(struct request *request, const struct http_response *head, struct span bytes, bool is_last)
{
    return note_taken(request, http_stream_send(request->stream, head, bytes, is_last), bytes.length, is_last);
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

void reply_send_spooled(struct request *request, const struct http_response *head)
{
    request->phase = REQUEST_SENDING;
    request->response_left =
        head->length - (head->length != HTTP_LENGTH_UNKNOWN ? spool_length(&request->response) : 0);
    report_answer(request, head->status);
    transmit(request, head, SPAN(""), false);
    if (request->stream != NULL)
        http_stream_yield(request->stream);
}

static void advance_content(struct request *request, size_t taken)
{
    request->content_offset += taken;
    request->response_left -= taken;
}

/* For a stream that cannot send from a file. */
static void read_and_send(struct request *request, const struct http_response *head)
{
    char *scratch = request->loop->scratch;
    for (int turn = 0; turn < RESUMES_PER_TURN; turn++, head = NULL) {
        size_t length = MIN(request->response_left, RESUME_BYTES);
        if (content_read(request->content, scratch, request->content_offset, length) < 0) {
            cut(request);
            return;
        }
        size_t taken = transmit(request, head, (struct span){scratch, length}, length == request->response_left);
        advance_content(request, taken);
        if (taken < length || request->stream == NULL)
            return;
    }
    http_stream_yield(request->stream);
}

static void send_content(struct request *request, const struct http_response *head)
{
    const struct content *content = request->content;
    uint64_t left = request->response_left;
    if (content->is_in_memory) {
        advance_content(request,
                        transmit(request, head, (struct span){content->bytes + request->content_offset, left}, true));
        return;
    }
    ssize_t taken = http_stream_send_file(request->stream, head, content->descriptor, request->content_offset, left);
    if (taken == -ENOTSUP)
        read_and_send(request, head);
    else
        advance_content(request, note_taken(request, taken, left, true));
}

void reply_send_content(struct request *request, const struct http_response *head, struct content *content,
                        uint64_t offset)
{
    request->phase = REQUEST_ENDED;
    report_answer(request, head->status);
    if (!head->has_body) {
        transmit(request, head, SPAN(""), true);
        return;
    }
    content_begin_reading(content);
    request->content = content;
    request->content_offset = offset;
    request->response_left = head->length;
    send_content(request, head);
}

void reply_resume(struct request *request)
{
    if (request->content != NULL) {
        send_content(request, NULL);
        return;
    }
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

static void send_text(struct request *request, uint16_t status, const char *text, const struct field *field,
                      bool closes)
{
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

    struct field fields[REPLY_OWN_FIELDS + 2 + REPLY_GUARD_FIELDS];
    size_t count = REPLY_OWN_FIELDS;
    reply_add_own_fields(request, fields);
    fields[count++] = (struct field){SPAN("Content-Type"), SPAN("text/plain; charset=utf-8")};
    if (field != NULL)
        fields[count++] = *field;
    struct http_response head = {
        .status = status,
        .fields = fields,
        .field_count = reply_add_guards(request, status, fields, count),
        .length = body.length,
        .has_body = !request->is_head,
        .closes = closes,
    };
    if (reply_send(request, &head, body, REPLY_WHOLE) < body.length)
        cut(request);
}

void reply_status(struct request *request, uint16_t status, const struct field *field)
{
    send_text(request, status, NULL, field, false);
}

void reply_error(struct request *request, uint16_t status, const char *text)
{
    if (request->phase == REQUEST_SENDING)
        cut(request);
    if (request->phase >= REQUEST_SENDING)
        return;
    compress_forget(request);
    spool_clear(&request->response);
    bool is_leaving = request->loop->http.is_draining;
    struct field retry = {SPAN("Retry-After"), is_leaving ? SPAN(RETRY_AFTER_SHUTDOWN) : SPAN(RETRY_AFTER_OVERLOAD)};
    send_text(request, status, text, status == 503 ? &retry : NULL, status < 500);
}
