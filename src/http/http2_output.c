/* Makes frames of the responses on an HTTP/2 connection. */
#include "http/http2.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#define FRAME_HEADER_BYTES 9
#define FRAME_BYTES ((size_t)16 * 1024)
/* Any stream may hold a frame's worth. It may hold more of what the client is ready for, up to this for all. */
#define SHARED_BYTES (HTTP2_BATCH_BYTES - FRAME_BYTES)
/* :status, date and content-length. */
#define OWN_FIELDS 3
#define USUAL_FIELDS 32
#define MAX_FRAMES_BEFORE_HINT 256

_Static_assert(HTTP2_BATCH_BYTES + 2 * FRAME_BYTES <= sizeof(((struct http_server *)0)->output), "a batch must fit");

static struct http2_stream *from_base(struct http_stream *base)
{
    return CONTAINER_OF(base, struct http2_stream, base);
}

static void add_to_batch(struct http2 *http2, const void *bytes, size_t length)
{
    memcpy(http2->connection.server->output + http2->batch_length, bytes, length);
    http2->batch_length += length;
}

static ssize_t on_frame_ready(nghttp2_session *session, const uint8_t *bytes, size_t length, int flags, void *context)
{
    (void)session;
    (void)flags;
    struct http2 *http2 = context;
    if (http2->batch_length >= HTTP2_BATCH_BYTES)
        return NGHTTP2_ERR_WOULDBLOCK;
    length = MIN(length, 2 * FRAME_BYTES);
    add_to_batch(http2, bytes, length);
    return (ssize_t)length;
}

/* Call after anything was taken or sent. */
static void settle(struct http2_stream *stream, bool has_progressed)
{
    bool has_output = buffer_length(&stream->output) > 0;
    if (!has_output && stream->owes_writable && list_is_empty(&stream->hungry))
        list_append(&http2_of(stream)->hungry, &stream->hungry);
    bool waits = has_output || stream->owes_writable || stream->base.owner == NULL;
    enum http_wait wait = waits ? HTTP_WAIT_SEND : HTTP_WAIT_OWNER;
    if (wait != stream->timer.wait || has_progressed)
        http2_stream_wait(stream, wait);
}

static ssize_t measure_data(nghttp2_session *session, int32_t id, uint8_t *out, size_t room, uint32_t *flags,
                            nghttp2_data_source *source, void *context)
{
    (void)session;
    (void)id;
    (void)out;
    (void)context;
    const struct http2_stream *stream = source->ptr;
    size_t left = buffer_length(&stream->output);
    if (left == 0 && !stream->is_whole)
        return stream->is_cut ? NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE : NGHTTP2_ERR_DEFERRED;
    size_t length = MIN(left, MIN(room, FRAME_BYTES));
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY | (stream->is_whole && length == left ? NGHTTP2_DATA_FLAG_EOF : 0);
    return (ssize_t)length;
}

static int on_data_ready(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *header, size_t length,
                         nghttp2_data_source *source, void *context)
{
    (void)session;
    (void)frame;
    struct http2 *http2 = context;
    struct http2_stream *stream = source->ptr;
    if (http2->batch_length >= HTTP2_BATCH_BYTES)
        return NGHTTP2_ERR_WOULDBLOCK;
    add_to_batch(http2, header, FRAME_HEADER_BYTES);
    add_to_batch(http2, buffer_bytes(&stream->output).data, length);
    buffer_consume(&stream->output, length);
    http2->taken_bytes -= length;
    http2->data_sent_ms = uv_now(http2->connection.server->loop);
    settle(stream, true);
    return 0;
}

/*
 * A client that has its whole answer can stop sending the request. It is told so only after a pause, because curl 7.88
 * drops an answer that comes together with a reset.
 */
static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    (void)context;
    bool is_last = (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
                   (frame->hd.flags & NGHTTP2_FLAG_END_STREAM);
    if (is_last && nghttp2_session_get_stream_remote_close(session, frame->hd.stream_id) == 0)
        http2_stream_wait(nghttp2_session_get_stream_user_data(session, frame->hd.stream_id), HTTP_WAIT_PARTING);
    return 0;
}

static int on_frame_dropped(nghttp2_session *session, const nghttp2_frame *frame, int error, void *context)
{
    (void)context;
    if (frame->hd.type == NGHTTP2_HEADERS && error == NGHTTP2_ERR_FRAME_SIZE_ERROR)
        nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, frame->hd.stream_id, NGHTTP2_INTERNAL_ERROR);
    return 0;
}

void http2_output_set_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_send_callback(callbacks, on_frame_ready);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, on_data_ready);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, on_frame_dropped);
}

/* nghttp2 copies it, with the name in lower case. */
static nghttp2_nv pair_of(struct span name, struct span value)
{
    /* It never recurs, and would push the fields that do out of the table. */
    bool is_unique = span_equals(name, SPAN("X-Request-ID"));
    return (nghttp2_nv){(uint8_t *)name.data, (uint8_t *)value.data, name.length, value.length,
                        is_unique ? NGHTTP2_NV_FLAG_NO_INDEX : NGHTTP2_NV_FLAG_NONE};
}

static struct span format_number(char out[HTTP_NUMBER_MAX_LENGTH], uint64_t number)
{
    return (struct span){out, (size_t)(http_number_format(out, number, 10) - out)};
}

static int submit_head(struct http2_stream *stream, const struct http_response *head, bool has_data)
{
    struct http2 *http2 = http2_of(stream);
    nghttp2_nv usual[USUAL_FIELDS + OWN_FIELDS];
    nghttp2_nv *pairs =
        head->field_count <= USUAL_FIELDS ? usual : calloc(head->field_count + OWN_FIELDS, sizeof(*pairs));
    if (pairs == NULL)
        return -ENOMEM;
    char status[HTTP_NUMBER_MAX_LENGTH];
    char length[HTTP_NUMBER_MAX_LENGTH];
    size_t count = 0;
    pairs[count++] = pair_of(SPAN(":status"), format_number(status, head->status));
    for (size_t i = 0; i < head->field_count; i++)
        pairs[count++] = pair_of(head->fields[i].name, head->fields[i].value);

    int result;
    if (head->status < 200) {
        result = nghttp2_submit_headers(http2->session, NGHTTP2_FLAG_NONE, stream->id, NULL, pairs, count, NULL);
    } else {
        pairs[count++] = pair_of(SPAN("date"), http_server_date(http2->connection.server));
        if (head->length != HTTP_LENGTH_UNKNOWN)
            pairs[count++] = pair_of(SPAN("content-length"), format_number(length, head->length));
        nghttp2_data_provider data = {.source.ptr = stream, .read_callback = measure_data};
        result = nghttp2_submit_response(http2->session, stream->id, pairs, count, has_data ? &data : NULL);
    }
    if (pairs != usual)
        free(pairs);
    return result < 0 ? -ENOMEM : 0;
}

static void disown(struct http2_stream *stream)
{
    stream->base.owner = NULL;
    stream->is_receiving = false;
    stream->owes_writable = false;
    list_remove(&stream->hungry);
}

/* Drops what is unsent. */
static int reset(struct http2_stream *stream, uint32_t code, int error)
{
    struct http2 *http2 = http2_of(stream);
    disown(stream);
    stream->is_cut = true;
    http2_stream_wait(stream, HTTP_WAIT_SEND);
    nghttp2_submit_rst_stream(http2->session, NGHTTP2_FLAG_NONE, stream->id, code);
    http_connection_schedule(&http2->connection);
    return error;
}

static int inform(struct http_stream *base, const struct http_response *response)
{
    struct http2_stream *stream = from_base(base);
    struct http2 *http2 = http2_of(stream);
    /* Hints to a client that is not reading would only pile up. */
    if (response->status != 100 && (buffer_length(&http2->output) > 0 ||
                                    nghttp2_session_get_outbound_queue_size(http2->session) > MAX_FRAMES_BEFORE_HINT))
        return 0;
    http_connection_schedule(base->connection);
    int error = submit_head(stream, response, false);
    return error < 0 ? reset(stream, NGHTTP2_INTERNAL_ERROR, error) : 0;
}

static size_t takeable(const struct http2_stream *stream, size_t offered)
{
    const struct http2 *http2 = http2_of(stream);
    size_t held = buffer_length(&stream->output);
    if (held + offered <= FRAME_BYTES)
        return offered;
    size_t window = (size_t)MAX(nghttp2_session_get_stream_remote_window_size(http2->session, stream->id), 0);
    size_t share = SHARED_BYTES - MIN(http2->taken_bytes - held, SHARED_BYTES);
    size_t limit = MAX(MIN(window, share), FRAME_BYTES);
    return MIN(offered, limit - MIN(held, limit));
}

static ssize_t send_bytes(struct http_stream *base, const struct http_response *head, struct span bytes, bool is_last)
{
    struct http2_stream *stream = from_base(base);
    struct http2 *http2 = http2_of(stream);
    size_t taken = takeable(stream, bytes.length);
    int error = buffer_append(&stream->output, span_before(bytes, taken));
    http2->taken_bytes += error == 0 ? taken : 0;
    if (error == 0 && head != NULL)
        error = submit_head(stream, head, !is_last || bytes.length > 0);
    if (error < 0)
        return reset(stream, NGHTTP2_INTERNAL_ERROR, error);
    if (head == NULL)
        nghttp2_session_resume_data(http2->session, stream->id);

    stream->has_responded = true;
    stream->is_receiving = false;
    stream->owes_writable |= taken < bytes.length;
    stream->is_whole = is_last && taken == bytes.length;
    if (stream->is_whole)
        disown(stream);
    settle(stream, false);
    http_connection_schedule(base->connection);
    return (ssize_t)taken;
}

static void yield(struct http_stream *base)
{
    from_base(base)->owes_writable = true;
    settle(from_base(base), false);
    http_connection_schedule(base->connection);
}

static void cut(struct http_stream *base)
{
    struct http2_stream *stream = from_base(base);
    if (!stream->has_responded) {
        reset(stream, NGHTTP2_INTERNAL_ERROR, 0);
        return;
    }
    disown(stream);
    stream->is_cut = true;
    settle(stream, false);
    nghttp2_session_resume_data(http2_of(stream)->session, stream->id);
    http_connection_schedule(base->connection);
}

static unsigned count_body(struct http_stream *base)
{
    struct http2_stream *stream = CONTAINER_OF(base, struct http2_stream, base);
    stream->brings_body = true;
    return ++http2_of(stream)->bodies;
}

const struct http_stream_calls http2_stream_calls = {
    .inform = inform, .send = send_bytes, .count_body = count_body, .yield = yield, .cut = cut};

void http2_stream_dismiss(struct http2_stream *stream)
{
    reset(stream, NGHTTP2_NO_ERROR, 0);
}

void http2_stream_expire_sending(struct http2_stream *stream)
{
    const struct http2 *http2 = http2_of(stream);
    const struct http_server *server = http2->connection.server;
    /* The client is ready for this stream and is reading, only others so far. */
    if (nghttp2_session_get_stream_remote_window_size(http2->session, stream->id) > 0 &&
        http2->data_sent_ms + server->wait_ms[HTTP_WAIT_SEND] > uv_now(server->loop)) {
        http2_stream_wait(stream, HTTP_WAIT_SEND);
        return;
    }
    void *owner = stream->base.owner;
    reset(stream, NGHTTP2_CANCEL, 0);
    if (owner != NULL)
        server->events->lost(owner);
}

/* No stream gets more until all have sent what they can, so a large download does not hold up its neighbours. */
void http2_feed_hungry(struct http2 *http2)
{
    if (nghttp2_session_get_remote_window_size(http2->session) <= 0)
        return;
    struct list turn;
    list_take_all(&turn, &http2->hungry);
    while (!list_is_empty(&turn)) {
        struct http2_stream *stream = CONTAINER_OF(turn.next, struct http2_stream, hungry);
        list_remove(&stream->hungry);
        stream->owes_writable = false;
        settle(stream, false);
        http2->connection.server->events->writable(stream->base.owner);
    }
}
