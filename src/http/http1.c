/* The life of an HTTP/1 connection, and its input. */
#include "http/http1.h"

#include <errno.h>
#include <stdlib.h>

/* While a request is answered, reading goes on up to here. That shows a client's leaving, and saves epoll calls. */
#define READ_AHEAD_BYTES ((size_t)16 * 1024)

static void on_poll(uv_poll_t *poll, int status, int events);

static bool is_reading(const struct http_stream *stream)
{
    return stream->state == HTTP1_HEAD || stream->state == HTTP1_BODY;
}

static bool is_blocked(const struct http_stream *stream)
{
    return buffer_length(&stream->output) > 0 || stream->owes_writable;
}

static void watch(struct http_stream *stream)
{
    if (stream->state == HTTP1_CLOSED)
        return;
    bool reads = !stream->has_input_ended && (is_reading(stream) || buffer_length(&stream->input) < READ_AHEAD_BYTES);
    http_socket_watch(&stream->socket, (reads ? UV_READABLE : 0) | (is_blocked(stream) ? UV_WRITABLE : 0), on_poll);
}

void http1_wait(struct http_stream *stream, enum http_wait wait)
{
    struct http_server *server = stream->server;
    bool is_silent = wait == HTTP_WAIT_IDLE || (wait == HTTP_WAIT_HEAD && buffer_length(&stream->input) == 0);
    if (server->is_draining && (is_silent || wait == HTTP_WAIT_LINGER))
        wait = HTTP_WAIT_PARTING;
    stream->wait = wait;
    if (wait != HTTP_WAIT_OWNER)
        stream->deadline_ms = uv_now(server->loop) + server->wait_ms[wait];
    list_remove(&stream->waiting);
    list_append(&server->waiting[wait], &stream->waiting);
}

int http1_open(struct http_server *server, int descriptor)
{
    struct http_stream *stream = calloc(1, sizeof(*stream));
    int error = stream != NULL ? http_socket_open(&stream->socket, server->loop, descriptor) : -ENOMEM;
    if (error < 0) {
        free(stream);
        return error;
    }
    stream->server = server;
    list_init(&stream->waiting);
    list_init(&stream->ready);
    http1_wait(stream, HTTP_WAIT_HEAD);
    watch(stream);
    return 0;
}

static void on_closed(uv_handle_t *handle)
{
    struct http_stream *stream = CONTAINER_OF(handle, struct http_stream, socket.poll);
    buffer_release(&stream->input);
    buffer_release(&stream->output);
    free(stream);
}

void http1_close(struct http_stream *stream)
{
    if (stream->state == HTTP1_CLOSED)
        return;
    bool resets = stream->state == HTTP1_ANSWERING || stream->state == HTTP1_FLUSHING;
    stream->state = HTTP1_CLOSED;
    stream->owner = NULL;
    list_remove(&stream->waiting);
    list_remove(&stream->ready);
    http_socket_close(&stream->socket, resets, on_closed);
    stream->server->events->disconnected(stream->server->context);
}

void http1_lose(struct http_stream *stream)
{
    void *owner = stream->owner;
    http1_close(stream);
    if (owner != NULL)
        stream->server->events->lost(owner);
}

static void await_next_request(struct http_stream *stream)
{
    stream->state = HTTP1_HEAD;
    http1_wait(stream, HTTP_WAIT_IDLE);
    if (buffer_length(&stream->input) > 0 || stream->has_input_ended)
        list_append(&stream->server->ready, &stream->ready);
}

static void part(struct http_stream *stream)
{
    if (stream->is_cut && stream->framing == HTTP1_BY_CLOSE) {
        http1_close(stream);
        return;
    }
    stream->state = HTTP1_LINGERING;
    if (stream->has_input_ended || (stream->expects_silence && buffer_length(&stream->input) == 0)) {
        http1_close(stream);
        return;
    }
    http_socket_end_output(&stream->socket);
    http1_wait(stream, HTTP_WAIT_LINGER);
    /* The input may be in use further up the stack, so it is dropped later. */
    list_append(&stream->server->ready, &stream->ready);
}

void http1_settle(struct http_stream *stream, bool has_progressed)
{
    if (stream->state == HTTP1_FLUSHING && !is_blocked(stream)) {
        if (stream->keeps_alive)
            await_next_request(stream);
        else
            part(stream);
    } else if (stream->state == HTTP1_ANSWERING || stream->state == HTTP1_FLUSHING) {
        enum http_wait wait = is_blocked(stream) ? HTTP_WAIT_SEND : HTTP_WAIT_OWNER;
        if (wait != stream->wait || has_progressed)
            http1_wait(stream, wait);
    }
    watch(stream);
}

static void stop_reading(struct http_stream *stream, bool is_whole)
{
    stream->state = HTTP1_ANSWERING;
    stream->expects_silence = is_whole && !stream->keeps_alive;
    stream->keeps_alive &= is_whole;
    http1_wait(stream, HTTP_WAIT_OWNER);
}

static void refuse_body(struct http_stream *stream, uint16_t status)
{
    stop_reading(stream, false);
    stream->server->events->refused(stream->owner, status);
}

/*
 * Puts away what is not used yet. Do so before the owner hears that a request is whole: it may answer at once, and
 * what the connection does then depends on whether more has come.
 */
static bool keep_rest(struct http_stream *stream, const struct span *rest)
{
    struct buffer *input = &stream->input;
    if (buffer_length(input) > 0) {
        input->start = input->end - rest->length;
    } else if (buffer_append(input, *rest) < 0) {
        http1_lose(stream);
        return false;
    }
    return true;
}

static void read_body(struct http_stream *stream, struct span *rest)
{
    http1_wait(stream, HTTP_WAIT_BODY);
    while (stream->state == HTTP1_BODY && rest->length > 0) {
        struct span piece;
        int end;
        if (stream->body_left == HTTP_LENGTH_UNKNOWN) {
            end = http1_chunks_next(&stream->chunks, rest, &piece);
        } else {
            piece = span_before(*rest, stream->body_left < rest->length ? stream->body_left : rest->length);
            *rest = span_after(*rest, piece.length);
            stream->body_left -= piece.length;
            end = stream->body_left == 0;
        }
        if (end < 0) {
            refuse_body(stream, 400);
            return;
        }
        if (end) {
            if (!keep_rest(stream, rest))
                return;
            stop_reading(stream, true);
        }
        if (end || piece.length > 0)
            stream->server->events->received(stream->owner, piece, end);
    }
    if (stream->state == HTTP1_BODY)
        keep_rest(stream, rest);
}

static void begin_request(struct http_stream *stream, const struct http_request *request, struct span *rest)
{
    struct http_server *server = stream->server;
    stream->protocol = request->protocol;
    stream->keeps_alive = request->wants_keep_alive;
    stream->framing = HTTP1_BY_LENGTH;
    if (request->refusal != 0) {
        stop_reading(stream, false);
        server->events->begun(server->context, stream, request, NULL);
    } else if (request->body_length <= rest->length) {
        struct span body = span_before(*rest, request->body_length);
        *rest = span_after(*rest, body.length);
        if (!keep_rest(stream, rest))
            return;
        stop_reading(stream, true);
        server->events->begun(server->context, stream, request, &body);
    } else {
        stream->state = HTTP1_BODY;
        stream->body_left = request->body_length;
        stream->chunks = (struct http1_chunks){0};
        server->events->begun(server->context, stream, request, NULL);
        void *owner = stream->owner;
        if (stream->state == HTTP1_BODY && request->expects_continue && rest->length == 0 &&
            http_stream_inform(stream, &(struct http_response){.status = 100}) < 0)
            server->events->lost(owner);
        if (stream->state == HTTP1_BODY)
            read_body(stream, rest);
    }
}

static void read_head(struct http_stream *stream, char *input, size_t length)
{
    struct http_server *server = stream->server;
    /* Some clients end a body with an empty line. */
    for (; length >= 2 && input[0] == '\r' && input[1] == '\n'; input += 2)
        length -= 2;
    int used = http1_head_parse(&stream->scan, input, length, server->max_head_bytes, &server->request);
    struct span rest = span_after((struct span){input, length}, used > 0 ? (size_t)used : 0);
    if (used != -EAGAIN)
        begin_request(stream, &server->request, &rest);
    else if (keep_rest(stream, &rest) && length > 0 && stream->wait != HTTP_WAIT_HEAD)
        http1_wait(stream, HTTP_WAIT_HEAD);
}

/* Uses fresh bytes, or else those that were put away. Reads no more than one request. */
static void advance(struct http_stream *stream, size_t fresh_length)
{
    struct buffer *kept = &stream->input;
    char *input = buffer_length(kept) > 0 ? kept->data + kept->start : stream->server->input;
    size_t length = buffer_length(kept) > 0 ? buffer_length(kept) : fresh_length;
    if (stream->state == HTTP1_HEAD)
        read_head(stream, input, length);
    else
        read_body(stream, &(struct span){input, length});
    if (kept->data != NULL && buffer_length(kept) == 0)
        buffer_release(kept);
}

static void notice_end_of_input(struct http_stream *stream)
{
    if (stream->state == HTTP1_ANSWERING)
        stream->server->events->hung_up(stream->owner);
    else if (stream->state != HTTP1_FLUSHING && list_is_empty(&stream->ready))
        http1_lose(stream);
}

static void receive(struct http_stream *stream)
{
    struct http_server *server = stream->server;
    ssize_t count = http_socket_read(&stream->socket, server->input, sizeof(server->input));
    if (count == 0) {
        stream->has_input_ended = true;
        notice_end_of_input(stream);
    } else if (count < 0) {
        if (count != -EAGAIN)
            http1_lose(stream);
    } else if (stream->state != HTTP1_LINGERING) {
        bool keeps = !is_reading(stream) || buffer_length(&stream->input) > 0;
        if (keeps && buffer_append(&stream->input, (struct span){server->input, (size_t)count}) < 0)
            http1_lose(stream);
        else if (is_reading(stream))
            advance(stream, (size_t)count);
    }
    watch(stream);
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct http_stream *stream = CONTAINER_OF(poll, struct http_stream, socket.poll);
    if (status < 0) {
        http1_lose(stream);
        return;
    }
    if (events & UV_WRITABLE)
        http1_flush(stream);
    if ((events & UV_READABLE) && stream->state != HTTP1_CLOSED && list_is_empty(&stream->ready))
        receive(stream);
}

void http1_resume(struct http_stream *stream)
{
    list_remove(&stream->ready);
    if (stream->state == HTTP1_LINGERING)
        buffer_release(&stream->input);
    else
        advance(stream, 0);
    if (stream->has_input_ended)
        notice_end_of_input(stream);
    watch(stream);
}

static void expire_head(struct http_stream *stream)
{
    struct http_request *request = &stream->server->request;
    http_request_clear(request);
    request->refusal = 408;
    begin_request(stream, request, &SPAN(""));
}

void http1_expire(struct http_stream *stream)
{
    /* If this loop was held up, what the connection waits for may have come meanwhile. */
    if (!list_is_empty(&stream->ready))
        http1_resume(stream);
    else if (is_reading(stream))
        receive(stream);
    if (stream->state == HTTP1_CLOSED || stream->wait == HTTP_WAIT_OWNER ||
        stream->deadline_ms > uv_now(stream->server->loop))
        return;

    if (stream->state == HTTP1_BODY)
        refuse_body(stream, 408);
    else if (stream->state == HTTP1_HEAD && buffer_length(&stream->input) > 0)
        expire_head(stream);
    else
        http1_lose(stream);
}

void http_stream_own(struct http_stream *stream, void *owner)
{
    stream->owner = owner;
}

const struct http_endpoints *http_stream_endpoints(const struct http_stream *stream)
{
    return &stream->socket.endpoints;
}
