/* Makes requests of an HTTP/2 connection's frames. nghttp2 has checked the rules of RFC 9113, section 8. */
#include "http/http2.h"

#include <stdlib.h>
#include <sys/param.h>

/* What the protocol counts for each field, besides its name and value. */
#define FIELD_OVERHEAD_BYTES 32
/* A head over the limit is still decoded, since later ones depend on it. Past these, that is not worth the work. */
#define MAX_BLOCK_BYTES ((size_t)256 * 1024)
#define MAX_BLOCK_FRAMES 16
#define RESET_FORGIVEN_EVERY_MS 100

struct field_lengths {
    uint32_t name;
    uint32_t value;
};

static struct http2_stream *find_stream(nghttp2_session *session, int32_t id)
{
    return nghttp2_session_get_stream_user_data(session, id);
}

static void stop_receiving(struct http2_stream *stream)
{
    stream->is_receiving = false;
    http2_stream_wait(stream, HTTP_WAIT_OWNER);
}

static void expire(struct http_timer *timer)
{
    struct http2_stream *stream = CONTAINER_OF(timer, struct http2_stream, timer);
    if (timer->wait == HTTP_WAIT_SEND) {
        http2_stream_expire_sending(stream);
    } else if (timer->wait == HTTP_WAIT_PARTING) {
        http2_stream_dismiss(stream);
    } else if (timer->wait == HTTP_WAIT_BODY) {
        stop_receiving(stream);
        stream->base.connection->server->events->refused(stream->base.owner, 408);
    } else {
        /* Nothing else can come on the connection before the end of this head. */
        stop_receiving(stream);
        http2_terminate(http2_of(stream), NGHTTP2_ENHANCE_YOUR_CALM);
    }
}

void http2_stream_destroy(struct http2_stream *stream)
{
    struct http2 *http2 = http2_of(stream);
    void *owner = stream->base.owner;
    http2->bodies -= stream->brings_body;
    http2->taken_bytes -= buffer_length(&stream->output);
    buffer_release(&stream->output);
    list_remove(&stream->timer.link);
    list_remove(&stream->hungry);
    list_remove(&stream->link);
    free(stream);
    if (owner != NULL)
        http2->connection.server->events->lost(owner);
}

static int on_frame_begun(nghttp2_session *session, const nghttp2_frame_hd *header, void *context)
{
    (void)session;
    struct http2 *http2 = context;
    http2->block.frames = header->type == NGHTTP2_CONTINUATION ? http2->block.frames + 1 : 1;
    return http2->block.frames > MAX_BLOCK_FRAMES ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static int on_block_begun(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct http2 *http2 = context;
    http2->block.fields.end = 0;
    http2->block.size = 0;
    http2->block.is_malformed = false;
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;

    struct http2_stream *stream = malloc(sizeof(*stream));
    if (stream == NULL)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    *stream = (struct http2_stream){.base = {.calls = &http2_stream_calls, .connection = &http2->connection},
                                    .id = frame->hd.stream_id};
    list_init(&stream->hungry);
    list_append(&http2->streams, &stream->link);
    http_timer_init(&stream->timer, expire);
    http2_stream_wait(stream, HTTP_WAIT_HEAD);
    nghttp2_session_set_stream_user_data(session, stream->id, stream);
    return 0;
}

static int count_field(struct http2 *http2, size_t length)
{
    http2->block.size += length + FIELD_OVERHEAD_BYTES;
    return http2->block.size > MAX_BLOCK_BYTES ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static int on_field(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name, size_t name_length,
                    const uint8_t *value, size_t value_length, uint8_t flags, void *context)
{
    (void)session;
    (void)flags;
    struct http2 *http2 = context;
    int error = count_field(http2, name_length + value_length);
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST ||
        http2->block.size > http2->connection.server->http2.max_head_bytes)
        return error;
    struct buffer *fields = &http2->block.fields;
    struct field_lengths lengths = {(uint32_t)name_length, (uint32_t)value_length};
    if (buffer_append(fields, (struct span){(const char *)&lengths, sizeof(lengths)}) < 0 ||
        buffer_append(fields, (struct span){(const char *)name, name_length}) < 0 ||
        buffer_append(fields, (struct span){(const char *)value, value_length}) < 0)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    return 0;
}

static int on_invalid_field(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                            size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags, void *context)
{
    (void)session;
    (void)frame;
    (void)name;
    (void)value;
    (void)flags;
    struct http2 *http2 = context;
    http2->block.is_malformed = true;
    return count_field(http2, name_length + value_length);
}

static struct field take_field(struct span *encoded)
{
    struct field_lengths lengths;
    memcpy(&lengths, encoded->data, sizeof(lengths));
    const char *name = encoded->data + sizeof(lengths);
    *encoded = span_after(*encoded, sizeof(lengths) + lengths.name + lengths.value);
    return (struct field){{name, lengths.name}, {name + lengths.name, lengths.value}};
}

/* This function and the next return the status to refuse with, or 0. */
static uint16_t read_field(struct field field, struct http_request *request)
{
    if (field.name.data[0] == ':') {
        if (span_equals(field.name, SPAN(":method")))
            request->method = field.value;
        else if (span_equals(field.name, SPAN(":path")))
            request->target = field.value;
        else if (span_equals(field.name, SPAN(":authority")))
            request->authority = field.value;
    } else if (span_equals(field.name, SPAN("host"))) {
        if (request->authority.length > 0 && !span_equals(request->authority, field.value))
            return 400;
        request->authority = field.value;
    } else if (span_equals(field.name, SPAN("content-length"))) {
        request->has_body = true;
        return http_length_parse(field.value, &request->body_length) ? 0 : 400;
    } else if (span_equals(field.name, SPAN("expect"))) {
        request->expects_continue = true;
        return span_equals_folded(field.value, SPAN("100-continue")) ? 0 : 417;
    } else if (request->field_count < HTTP_MAX_FIELDS) {
        request->fields[request->field_count++] = field;
    } else {
        return 431;
    }
    return 0;
}

static uint16_t read_head(const struct http2 *http2, struct http_request *request)
{
    uint16_t refusal = 0;
    request->field_count = 1;
    for (struct span encoded = buffer_bytes(&http2->block.fields); encoded.length > 0 && refusal == 0;)
        refusal = read_field(take_field(&encoded), request);
    request->fields[0] = (struct field){SPAN("host"), request->authority};

    if (http2->block.size > http2->connection.server->http2.max_head_bytes)
        return 431;
    if (refusal != 0)
        return refusal;
    if (span_equals(request->method, SPAN("CONNECT")))
        return 501;
    bool is_path = request->target.length > 0 && request->target.data[0] == '/';
    bool is_server = span_equals(request->target, SPAN("*")) && span_equals(request->method, SPAN("OPTIONS"));
    return !http2->block.is_malformed && (is_path || is_server) && http_is_authority(request->authority) ? 0 : 400;
}

static void begin_request(struct http2_stream *stream, bool is_whole)
{
    struct http2 *http2 = http2_of(stream);
    struct http_server *server = http2->connection.server;
    struct http_request *request = &server->request;
    http_request_clear(request);
    request->protocol = WIRE_HTTP_2;
    request->refusal = read_head(http2, request);
    if (!is_whole && !request->has_body) {
        request->has_body = true;
        request->body_length = HTTP_LENGTH_UNKNOWN;
    }
    http2->block.fields.end = 0;
    http2->has_served = true;
    /* The request may be answered within this turn, and the pause that follows is a new one. */
    if (http2->connection.timer.wait == HTTP_WAIT_IDLE)
        http_timer_start(&http2->connection.timer, server, HTTP_WAIT_OWNER);

    stream->is_receiving = !is_whole && request->refusal == 0;
    http2_stream_wait(stream, stream->is_receiving ? HTTP_WAIT_BODY : HTTP_WAIT_OWNER);
    server->events->begun(server->context, &stream->base, request,
                          is_whole && request->refusal == 0 ? &SPAN("") : NULL);
    void *owner = stream->base.owner;
    if (stream->is_receiving && request->expects_continue &&
        http_stream_inform(&stream->base, &(struct http_response){.status = 100}) < 0)
        server->events->lost(owner);
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data, size_t length,
                   void *context)
{
    (void)flags;
    const struct http2 *http2 = context;
    struct http2_stream *stream = find_stream(session, id);
    if (stream != NULL && stream->is_receiving) {
        http2_stream_wait(stream, HTTP_WAIT_BODY);
        http2->connection.server->events->received(stream->base.owner, (struct span){(const char *)data, length},
                                                   false);
    }
    return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    const struct http2 *http2 = context;
    if (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA)
        return 0;
    struct http2_stream *stream = find_stream(session, frame->hd.stream_id);
    bool is_last = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    if (stream == NULL)
        return 0;
    if (frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
        begin_request(stream, is_last);
    } else if (is_last && stream->is_receiving) {
        stop_receiving(stream);
        http2->connection.server->events->received(stream->base.owner, SPAN(""), true);
    }
    return 0;
}

/*
 * A stream that ends unanswered frees its place at once, though its work may go on. So those are counted, whether the
 * client reset them or made us do so. Each answered request forgives one, and so does time.
 */
static void count_reset(struct http2 *http2)
{
    const struct http_server *server = http2->connection.server;
    uint64_t forgiven = (uv_now(server->loop) - http2->resets_forgiven_ms) / RESET_FORGIVEN_EVERY_MS;
    http2->resets_forgiven_ms += forgiven * RESET_FORGIVEN_EVERY_MS;
    http2->resets -= MIN(forgiven, http2->resets);
    if (++http2->resets > server->http2.max_resets)
        http2_terminate(http2, NGHTTP2_ENHANCE_YOUR_CALM);
}

static int on_stream_closed(nghttp2_session *session, int32_t id, uint32_t code, void *context)
{
    (void)code;
    struct http2 *http2 = context;
    struct http2_stream *stream = find_stream(session, id);
    if (stream == NULL)
        return 0;
    if (!stream->is_whole && !stream->is_cut)
        count_reset(http2);
    else if (http2->resets > 0)
        http2->resets--;
    http2_stream_destroy(stream);
    return 0;
}

void http2_input_set_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks, on_frame_begun);
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_block_begun);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
    nghttp2_session_callbacks_set_on_invalid_header_callback(callbacks, on_invalid_field);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
}
