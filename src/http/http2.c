/* The life of an HTTP/2 connection, and its socket. */
#include "http/http2.h"

#include <errno.h>
#include <stdlib.h>

/* A body is stored as fast as it comes, so a wide window costs no memory. */
#define STREAM_WINDOW_BYTES (4 * 1024 * 1024)
#define CONNECTION_WINDOW_BYTES (8 * 1024 * 1024)
/* A client that leaves this many frames unread, and goes on asking for more, has to wait. */
#define MAX_QUEUED_FRAMES 1024

static void on_poll(uv_poll_t *poll, int status, int events);

static struct http2 *from_connection(struct http_connection *connection)
{
    return CONTAINER_OF(connection, struct http2, connection);
}

static void start_timer(struct http2 *http2, enum http_wait wait)
{
    http_timer_start(&http2->connection.timer, http2->connection.server, wait);
}

static bool is_blocked(const struct http2 *http2)
{
    return buffer_length(&http2->output) > 0;
}

static void end_session(struct http2 *http2)
{
    for (struct list *link = http2->streams.next; link != &http2->streams;) {
        struct http2_stream *stream = CONTAINER_OF(link, struct http2_stream, link);
        link = link->next;
        http2_stream_destroy(stream);
    }
    nghttp2_session_del(http2->session);
    http2->session = NULL;
    buffer_release(&http2->block.fields);
    buffer_release(&http2->output);
}

static void close_now(struct http2 *http2)
{
    bool resets = is_blocked(http2);
    http2->state = HTTP2_CLOSED;
    end_session(http2);
    http_connection_close(&http2->connection, resets);
}

static void linger(struct http2 *http2)
{
    struct http_server *server = http2->connection.server;
    http2->state = HTTP2_LINGERING;
    http2->linger_end_ms = uv_now(server->loop) + server->wait_ms[HTTP_WAIT_SEND];
    end_session(http2);
    http_socket_end_output(&http2->connection.socket);
    http_socket_watch(&http2->connection.socket, UV_READABLE, on_poll);
    start_timer(http2, server->is_draining ? HTTP_WAIT_PARTING : HTTP_WAIT_LINGER);
}

void http2_terminate(struct http2 *http2, uint32_t code)
{
    http2->state = HTTP2_FINISHING;
    nghttp2_session_terminate_session(http2->session, code);
    http_connection_schedule(&http2->connection);
}

static enum http_wait due_wait(const struct http2 *http2)
{
    if (http2->state == HTTP2_WARNED)
        return HTTP_WAIT_PARTING;
    if (is_blocked(http2))
        return HTTP_WAIT_SEND;
    if (list_is_empty(&http2->streams))
        return http2->has_served ? HTTP_WAIT_IDLE : HTTP_WAIT_HEAD;
    if (http2->connection.timer.wait == HTTP_WAIT_PONG)
        return HTTP_WAIT_PONG;
    return http2->connection.server->wait_ms[HTTP_WAIT_PING] > 0 ? HTTP_WAIT_PING : HTTP_WAIT_OWNER;
}

/* Moves on to what the connection has to wait for next. */
static void settle(struct http2 *http2)
{
    nghttp2_session *session = http2->session;
    if (!is_blocked(http2) && !nghttp2_session_want_read(session) && !nghttp2_session_want_write(session)) {
        linger(http2);
        return;
    }
    if (due_wait(http2) != http2->connection.timer.wait)
        start_timer(http2, due_wait(http2));
    bool reads = !is_blocked(http2) || nghttp2_session_get_outbound_queue_size(session) < MAX_QUEUED_FRAMES;
    http_socket_watch(&http2->connection.socket, (reads ? UV_READABLE : 0) | (is_blocked(http2) ? UV_WRITABLE : 0),
                      on_poll);
}

static int write_unsent(struct http2 *http2)
{
    struct span unsent = buffer_bytes(&http2->output);
    ssize_t written = http_socket_write(&http2->connection.socket, &unsent, 1);
    if (written <= 0)
        return (int)written;
    buffer_consume(&http2->output, (size_t)written);
    if (http2->connection.timer.wait == HTTP_WAIT_SEND)
        start_timer(http2, HTTP_WAIT_SEND);
    return 0;
}

static int write_batch(struct http2 *http2)
{
    http2->batch_length = 0;
    if (nghttp2_session_send(http2->session) < 0)
        return -EPROTO;
    struct span batch = {http2->connection.server->output, http2->batch_length};
    ssize_t written = batch.length > 0 ? http_socket_write(&http2->connection.socket, &batch, 1) : 0;
    return written < 0 ? (int)written : buffer_append(&http2->output, span_after(batch, (size_t)written));
}

/* One batch in each turn, so that a fast client cannot keep the loop to itself. */
static void flush(struct http2 *http2)
{
    if (!is_blocked(http2) && write_batch(http2) < 0) {
        close_now(http2);
        return;
    }
    if (!is_blocked(http2) && http2->batch_length >= HTTP2_BATCH_BYTES)
        http_connection_schedule(&http2->connection);
    else if (!is_blocked(http2))
        http2_feed_hungry(http2);
    settle(http2);
}

static void take_input(struct http2 *http2, struct span input)
{
    enum http_wait wait = http2->connection.timer.wait;
    if (wait == HTTP_WAIT_PING || wait == HTTP_WAIT_PONG)
        start_timer(http2, HTTP_WAIT_PING);
    ssize_t result = nghttp2_session_mem_recv(http2->session, (const uint8_t *)input.data, input.length);
    if (buffer_length(&http2->block.fields) == 0)
        buffer_release(&http2->block.fields);
    if (result >= 0) {
        http_connection_schedule(&http2->connection);
        return;
    }
    /* The session is of no use after this, but for its last word. */
    log_debug("HTTP/2 failed", LOG_TEXT("error", nghttp2_strerror((int)result)));
    http2_terminate(http2, result == NGHTTP2_ERR_BAD_CLIENT_MAGIC ? NGHTTP2_PROTOCOL_ERROR : NGHTTP2_ENHANCE_YOUR_CALM);
    if (is_blocked(http2) || write_batch(http2) < 0 || is_blocked(http2))
        close_now(http2);
    else
        linger(http2);
}

/* Returns whether anything came, be it only the end. */
static bool receive(struct http2 *http2)
{
    struct http_server *server = http2->connection.server;
    ssize_t count = http_socket_read(&http2->connection.socket, server->input, sizeof(server->input));
    http2->is_unread = false;
    if (count == -EAGAIN)
        return false;
    if (count <= 0)
        close_now(http2);
    else if (http2->state != HTTP2_LINGERING)
        take_input(http2, (struct span){server->input, (size_t)count});
    return true;
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct http2 *http2 = CONTAINER_OF(poll, struct http2, connection.socket.poll);
    if (status < 0 || ((events & UV_WRITABLE) && write_unsent(http2) < 0)) {
        close_now(http2);
        return;
    }
    if (events & UV_WRITABLE)
        http_connection_schedule(&http2->connection);
    if (events & UV_READABLE)
        receive(http2);
}

static void resume(struct http_connection *connection)
{
    struct http2 *http2 = from_connection(connection);
    if (http2->is_unread)
        receive(http2);
    if (http2->session != NULL)
        flush(http2);
}

static void finish(struct http2 *http2)
{
    http2->state = HTTP2_FINISHING;
    nghttp2_submit_goaway(http2->session, NGHTTP2_FLAG_NONE, nghttp2_session_get_last_proc_stream_id(http2->session),
                          NGHTTP2_NO_ERROR, NULL, 0);
    http_connection_schedule(&http2->connection);
}

static void expire(struct http_timer *timer)
{
    struct http2 *http2 = CONTAINER_OF(timer, struct http2, connection.timer);
    enum http_wait wait = timer->wait;
    start_timer(http2, wait);
    /* A client that is still reading has not got to the PING or the GOAWAY. Closing would cost it the rest. */
    bool is_behind = http_socket_has_unsent(&http2->connection.socket);
    if (http2->state == HTTP2_LINGERING) {
        if (!is_behind || uv_now(http2->connection.server->loop) >= http2->linger_end_ms)
            close_now(http2);
        return;
    }
    /* If this loop was held up, what the connection waits for may have come meanwhile. */
    bool has_heard = wait != HTTP_WAIT_SEND && receive(http2);
    if (http2->session == NULL)
        return;
    if (wait == HTTP_WAIT_SEND || (wait == HTTP_WAIT_PONG && !has_heard && !is_behind)) {
        close_now(http2);
    } else if (wait == HTTP_WAIT_PING && !has_heard) {
        nghttp2_submit_ping(http2->session, NGHTTP2_FLAG_NONE, NULL);
        start_timer(http2, HTTP_WAIT_PONG);
        http_connection_schedule(&http2->connection);
    } else if (wait == HTTP_WAIT_PARTING || (wait != HTTP_WAIT_PONG && list_is_empty(&http2->streams))) {
        finish(http2);
    }
}

static void drain(struct http_connection *connection)
{
    struct http2 *http2 = from_connection(connection);
    if (http2->state == HTTP2_LINGERING)
        start_timer(http2, HTTP_WAIT_PARTING);
    if (http2->state != HTTP2_OPEN)
        return;
    http2->state = HTTP2_WARNED;
    nghttp2_submit_shutdown_notice(http2->session);
    http_connection_schedule(connection);
}

static void lose(struct http_connection *connection)
{
    struct http2 *http2 = from_connection(connection);
    /* Responses that were waiting for their turn. */
    if (http2->session != NULL && !is_blocked(http2))
        write_batch(http2);
    close_now(http2);
}

static void release(struct http_connection *connection)
{
    free(from_connection(connection));
}

static const struct http_connection_calls calls = {expire, resume, drain, lose, release};

static int create_session(struct http2 *http2)
{
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *option = NULL;
    int error = nghttp2_session_callbacks_new(&callbacks) < 0 || nghttp2_option_new(&option) < 0 ? -ENOMEM : 0;
    if (error == 0) {
        http2_input_set_callbacks(callbacks);
        http2_output_set_callbacks(callbacks);
        nghttp2_option_set_no_closed_streams(option, 1);
        nghttp2_option_set_max_send_header_block_length(option, 2 * HTTP_MAX_RESPONSE_HEAD_BYTES);
        error = nghttp2_session_server_new2(&http2->session, callbacks, http2, option) < 0 ? -ENOMEM : 0;
    }
    nghttp2_option_del(option);
    nghttp2_session_callbacks_del(callbacks);
    return error;
}

static int greet(struct http2 *http2)
{
    const struct http_server *server = http2->connection.server;
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, server->http2.max_streams},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, server->http2.max_head_bytes},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW_BYTES},
        {NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1},
    };
    if (nghttp2_submit_settings(http2->session, NGHTTP2_FLAG_NONE, settings, ARRAY_LENGTH(settings)) < 0 ||
        nghttp2_session_set_local_window_size(http2->session, NGHTTP2_FLAG_NONE, 0, CONNECTION_WINDOW_BYTES) < 0)
        return -ENOMEM;
    return 0;
}

void http2_succeed(struct http_connection *former, struct span input)
{
    struct http2 *http2 = calloc(1, sizeof(*http2));
    if (http2 == NULL) {
        http_connection_close(former, false);
        return;
    }
    if (http_connection_succeed(&http2->connection, &calls, former) < 0) {
        free(http2);
        return;
    }
    list_init(&http2->streams);
    list_init(&http2->hungry);
    if (create_session(http2) < 0 || greet(http2) < 0) {
        close_now(http2);
        return;
    }
    http2->is_unread = http2->connection.socket.tls != NULL;
    take_input(http2, input);
    if (http2->connection.server->is_draining)
        drain(&http2->connection);
}
