/* The life of an HTTP/1 connection, and its input. */
#include "http/http1.h"

#include <errno.h>
#include <stdlib.h>

/* While a request is answered, reading goes on up to here. That shows a client's leaving, and saves epoll calls. */
#define READ_AHEAD_BYTES ((size_t)16 * 1024)
#define HTTP2_FIRST_LINE "PRI * HTTP/2.0\r\n"

static void on_poll(uv_poll_t *poll, int status, int events);

static bool is_reading(const struct http1_stream *stream)
{
    return stream->state == HTTP1_HEAD || stream->state == HTTP1_BODY;
}

static bool is_blocked(const struct http1_stream *stream)
{
    return buffer_length(&stream->output) > 0 || stream->owes_writable;
}

static void watch(struct http1_stream *stream)
{
    if (stream->state == HTTP1_CLOSED)
        return;
    bool reads = !stream->has_input_ended && (is_reading(stream) || buffer_length(&stream->input) < READ_AHEAD_BYTES);
    http_socket_watch(&stream->connection.socket, (reads ? UV_READABLE : 0) | (is_blocked(stream) ? UV_WRITABLE : 0),
                      on_poll);
}

/* Starts the clock for what the connection waits for now. */
static void http1_wait(struct http1_stream *stream, enum http_wait wait)
{
    struct http_server *server = stream->connection.server;
    bool is_silent = wait == HTTP_WAIT_IDLE || (wait == HTTP_WAIT_HEAD && buffer_length(&stream->input) == 0);
    if (server->is_draining && (is_silent || wait == HTTP_WAIT_LINGER))
        wait = HTTP_WAIT_PARTING;
    http_timer_start(&stream->connection.timer, server, wait);
}

void http1_close(struct http1_stream *stream)
{
    if (stream->state == HTTP1_CLOSED)
        return;
    bool resets = stream->state == HTTP1_ANSWERING || stream->state == HTTP1_FLUSHING;
    stream->state = HTTP1_CLOSED;
    stream->base.owner = NULL;
    http_connection_close(&stream->connection, resets);
}

void http1_lose(struct http1_stream *stream)
{
    void *owner = stream->base.owner;
    http1_close(stream);
    if (owner != NULL)
        stream->connection.server->events->lost(owner);
}

static void await_next_request(struct http1_stream *stream)
{
    stream->state = HTTP1_HEAD;
    http1_wait(stream, HTTP_WAIT_IDLE);
    if (buffer_length(&stream->input) > 0 || stream->has_input_ended)
        http_connection_schedule(&stream->connection);
}

static void part(struct http1_stream *stream)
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
    http_socket_end_output(&stream->connection.socket);
    http1_wait(stream, HTTP_WAIT_LINGER);
    /* The input may be in use further up the stack, so it is dropped later. */
    http_connection_schedule(&stream->connection);
}

void http1_settle(struct http1_stream *stream, bool has_progressed)
{
    if (stream->state == HTTP1_FLUSHING && !is_blocked(stream)) {
        if (stream->keeps_alive)
            await_next_request(stream);
        else
            part(stream);
    } else if (stream->state == HTTP1_ANSWERING || stream->state == HTTP1_FLUSHING) {
        enum http_wait wait = is_blocked(stream) ? HTTP_WAIT_SEND : HTTP_WAIT_OWNER;
        if (wait != stream->connection.timer.wait || has_progressed)
            http1_wait(stream, wait);
    }
    watch(stream);
}

static void stop_reading(struct http1_stream *stream, bool is_whole)
{
    stream->state = HTTP1_ANSWERING;
    stream->expects_silence = is_whole && !stream->keeps_alive;
    stream->keeps_alive &= is_whole;
    http1_wait(stream, HTTP_WAIT_OWNER);
}

static void refuse_body(struct http1_stream *stream, uint16_t status)
{
    stop_reading(stream, false);
    stream->connection.server->events->refused(stream->base.owner, status);
}

/*
 * Puts away what is not used yet. Do so before the owner hears that a request is whole: it may answer at once, and
 * what the connection does then depends on whether more has come.
 */
static bool keep_rest(struct http1_stream *stream, const struct span *rest)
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

static void read_body(struct http1_stream *stream, struct span *rest)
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
            stream->connection.server->events->received(stream->base.owner, piece, end);
    }
    if (stream->state == HTTP1_BODY)
        keep_rest(stream, rest);
}

static void begin_request(struct http1_stream *stream, const struct http_request *request, struct span *rest)
{
    struct http_server *server = stream->connection.server;
    stream->may_become_http2 = false;
    stream->protocol = request->protocol;
    stream->keeps_alive = request->wants_keep_alive;
    stream->framing = HTTP1_BY_LENGTH;
    if (request->refusal != 0) {
        stop_reading(stream, false);
        server->events->begun(server->context, &stream->base, request, NULL);
    } else if (request->body_length <= rest->length) {
        struct span body = span_before(*rest, request->body_length);
        *rest = span_after(*rest, body.length);
        if (!keep_rest(stream, rest))
            return;
        stop_reading(stream, true);
        server->events->begun(server->context, &stream->base, request, &body);
    } else {
        stream->state = HTTP1_BODY;
        stream->body_left = request->body_length;
        stream->chunks = (struct http1_chunks){0};
        server->events->begun(server->context, &stream->base, request, NULL);
        void *owner = stream->base.owner;
        if (stream->state == HTTP1_BODY && request->expects_continue && rest->length == 0 &&
            http_stream_inform(&stream->base, &(struct http_response){.status = 100}) < 0)
            server->events->lost(owner);
        if (stream->state == HTTP1_BODY)
            read_body(stream, rest);
    }
}

static bool begins_http2(struct span input)
{
    struct span line = SPAN(HTTP2_FIRST_LINE);
    return input.length >= line.length && span_equals(span_before(input, line.length), line);
}

static void read_head(struct http1_stream *stream, char *input, size_t length)
{
    struct http_server *server = stream->connection.server;
    /* Some clients end a body with an empty line. */
    for (; length >= 2 && input[0] == '\r' && input[1] == '\n'; input += 2)
        length -= 2;
    int used = http1_head_parse(&stream->scan, input, length, server->max_head_bytes, &server->request);
    struct span rest = span_after((struct span){input, length}, used > 0 ? (size_t)used : 0);
    if (used == -EPROTO && stream->may_become_http2 && begins_http2(rest)) {
        stream->state = HTTP1_CLOSED;
        http2_succeed(&stream->connection, rest);
    } else if (used != -EAGAIN) {
        if (stream->lacks_tls) {
            server->request.refusal = 400;
            server->request.explanation = "400 Bad Request: this port speaks HTTPS, and the request was plain HTTP";
        }
        begin_request(stream, &server->request, &rest);
    } else if (keep_rest(stream, &rest) && length > 0 && stream->connection.timer.wait != HTTP_WAIT_HEAD) {
        http1_wait(stream, HTTP_WAIT_HEAD);
    }
}

/* Uses fresh bytes, or else those that were put away. Reads no more than one request. */
static void advance(struct http1_stream *stream, size_t fresh_length)
{
    struct buffer *kept = &stream->input;
    char *input = buffer_length(kept) > 0 ? kept->data + kept->start : stream->connection.server->input;
    size_t length = buffer_length(kept) > 0 ? buffer_length(kept) : fresh_length;
    if (stream->state == HTTP1_HEAD)
        read_head(stream, input, length);
    else
        read_body(stream, &(struct span){input, length});
    if (kept->data != NULL && buffer_length(kept) == 0)
        buffer_release(kept);
}

static void notice_end_of_input(struct http1_stream *stream)
{
    if (stream->state == HTTP1_ANSWERING)
        stream->connection.server->events->hung_up(stream->base.owner);
    else if (stream->state != HTTP1_FLUSHING && list_is_empty(&stream->connection.ready))
        http1_lose(stream);
}

static void receive(struct http1_stream *stream)
{
    struct http_server *server = stream->connection.server;
    ssize_t count = http_socket_read(&stream->connection.socket, server->input, sizeof(server->input));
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
    struct http1_stream *stream = CONTAINER_OF(poll, struct http1_stream, connection.socket.poll);
    if (status < 0) {
        http1_lose(stream);
        return;
    }
    if (events & UV_WRITABLE)
        http1_flush(stream);
    if ((events & UV_READABLE) && stream->state != HTTP1_CLOSED && list_is_empty(&stream->connection.ready))
        receive(stream);
}

static struct http1_stream *from_connection(struct http_connection *connection)
{
    return CONTAINER_OF(connection, struct http1_stream, connection);
}

/* Begins its next request. */
static void resume(struct http_connection *connection)
{
    struct http1_stream *stream = from_connection(connection);
    list_remove(&stream->connection.ready);
    if (stream->state == HTTP1_LINGERING)
        buffer_release(&stream->input);
    else
        advance(stream, 0);
    if (stream->has_input_ended)
        notice_end_of_input(stream);
    watch(stream);
}

static void expire_head(struct http1_stream *stream)
{
    struct http_request *request = &stream->connection.server->request;
    http_request_clear(request);
    request->refusal = 408;
    begin_request(stream, request, &SPAN(""));
}

static void expire(struct http_timer *timer)
{
    struct http1_stream *stream = CONTAINER_OF(timer, struct http1_stream, connection.timer);
    /* If this loop was held up, what the connection waits for may have come meanwhile. */
    if (!list_is_empty(&stream->connection.ready))
        resume(&stream->connection);
    else if (is_reading(stream))
        receive(stream);
    if (stream->state == HTTP1_CLOSED || stream->connection.timer.wait == HTTP_WAIT_OWNER ||
        stream->connection.timer.deadline_ms > uv_now(stream->connection.server->loop))
        return;

    if (stream->state == HTTP1_BODY)
        refuse_body(stream, 408);
    else if (stream->state == HTTP1_HEAD && buffer_length(&stream->input) > 0)
        expire_head(stream);
    else
        http1_lose(stream);
}

static void drain(struct http_connection *connection)
{
    enum http_wait wait = connection->timer.wait;
    if (wait == HTTP_WAIT_HEAD || wait == HTTP_WAIT_IDLE || wait == HTTP_WAIT_LINGER)
        http1_wait(from_connection(connection), wait);
}

static void lose(struct http_connection *connection)
{
    http1_lose(from_connection(connection));
}

static void release(struct http_connection *connection)
{
    struct http1_stream *stream = from_connection(connection);
    buffer_release(&stream->input);
    buffer_release(&stream->output);
    free(stream);
}

static const struct http_connection_calls calls = {expire, resume, drain, lose, release};

static void start(struct http1_stream *stream)
{
    stream->base = (struct http_stream){.calls = &http1_stream_calls, .connection = &stream->connection};
    http1_wait(stream, HTTP_WAIT_HEAD);
    watch(stream);
}

int http1_open(struct http_server *server, int descriptor)
{
    struct http1_stream *stream = calloc(1, sizeof(*stream));
    int error = stream != NULL ? http_connection_open(&stream->connection, &calls, server, descriptor) : -ENOMEM;
    if (error < 0) {
        free(stream);
        return error;
    }
    stream->may_become_http2 = true;
    start(stream);
    return 0;
}

void http1_succeed(struct http_connection *former)
{
    struct http1_stream *stream = calloc(1, sizeof(*stream));
    if (stream == NULL) {
        http_connection_close(former, false);
    } else if (http_connection_succeed(&stream->connection, &calls, former) < 0) {
        free(stream);
    } else {
        stream->lacks_tls = stream->connection.socket.tls == NULL;
        start(stream);
        receive(stream);
    }
}
