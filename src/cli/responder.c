#include "cli/responder.h"

#include "base/memory.h"

#include <unistd.h>

#define MAX_CALLERS 64
/* For the question, and again for the answer. */
#define TIMEOUT_MS 5000

struct caller {
    struct responder *responder;
    struct list link;
    union responder_stream socket;
    uv_timer_t timer;
    uv_write_t write;
    uv_shutdown_t shutdown;
    int references; /* one for each handle, and one while held */
    bool is_held;
    bool has_stopped_sending;
    bool is_answer_sent;
    char *answer;
    size_t length;
    char question[RESPONDER_QUESTION_BYTES];
};

static void caller_release(struct caller *caller)
{
    if (--caller->references > 0)
        return;
    free(caller->answer);
    free(caller);
}

static void on_closed(uv_handle_t *handle)
{
    caller_release(handle->data);
}

static void caller_close(struct caller *caller)
{
    if (uv_is_closing(&caller->socket.handle))
        return;
    list_remove(&caller->link);
    caller->responder->caller_count--;
    uv_close(&caller->socket.handle, on_closed);
    uv_close((uv_handle_t *)&caller->timer, on_closed);
}

static void on_timeout(uv_timer_t *timer)
{
    caller_close(timer->data);
}

/* Closing with bytes unread would reset the connection and could destroy the answer, so the client closes first. */
static void on_answer_sent(uv_shutdown_t *shutdown, int status)
{
    struct caller *caller = shutdown->handle->data;
    caller->is_answer_sent = true;
    if (status < 0 || caller->has_stopped_sending)
        caller_close(caller);
}

void caller_hold(struct caller *caller)
{
    caller->is_held = true;
    caller->references++;
    uv_timer_stop(&caller->timer);
}

void caller_answer(struct caller *caller, char *answer, size_t length)
{
    caller->answer = answer;
    uv_stream_t *stream = &caller->socket.stream;
    if (!uv_is_closing(&caller->socket.handle)) {
        uv_timer_start(&caller->timer, on_timeout, TIMEOUT_MS, 0);
        if (uv_write(&caller->write, stream, &(uv_buf_t){.base = answer, .len = length}, 1, NULL) < 0 ||
            uv_shutdown(&caller->shutdown, stream, on_answer_sent) < 0)
            caller_close(caller);
    }
    if (caller->is_held) {
        caller->is_held = false;
        caller_release(caller);
    }
}

int caller_address(const struct caller *caller, struct address *address)
{
    uv_os_fd_t socket;
    int error = uv_fileno(&caller->socket.handle, &socket);
    return error ? error : address_of_peer(address, socket);
}

static bool has_asked(const struct caller *caller)
{
    return caller->answer || caller->is_held;
}

static void on_allocate(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer)
{
    (void)suggested;
    struct caller *caller = handle->data;
    size_t used = has_asked(caller) ? 0 : caller->length;
    *buffer = (uv_buf_t){.base = caller->question + used, .len = sizeof(caller->question) - used};
}

static void on_read(uv_stream_t *stream, ssize_t length, const uv_buf_t *buffer)
{
    (void)buffer;
    struct caller *caller = stream->data;
    if (length == UV_EOF && caller->answer && !caller->is_answer_sent) {
        caller->has_stopped_sending = true;
    } else if (length < 0) {
        caller_close(caller);
    } else if (length > 0 && !has_asked(caller)) {
        caller->length += (size_t)length;
        caller->responder->ask(caller->responder->context, caller, caller->question, caller->length);
        if (!has_asked(caller) && caller->length == sizeof(caller->question))
            caller_close(caller);
    }
}

static void stream_init(union responder_stream *stream, uv_loop_t *loop, bool is_tcp, void *owner)
{
    if (is_tcp)
        uv_tcp_init(loop, &stream->tcp);
    else
        uv_pipe_init(loop, &stream->pipe, false);
    stream->handle.data = owner;
}

static void close_oldest(struct responder *responder)
{
    caller_close(CONTAINER_OF(responder->callers.next, struct caller, link));
}

static void on_connection(uv_stream_t *listener, int status)
{
    struct responder *responder = listener->data;
    if (status < 0)
        return;
    if (responder->caller_count == MAX_CALLERS)
        close_oldest(responder);

    struct caller *caller = memory_require(calloc(1, sizeof(*caller)));
    caller->responder = responder;
    caller->references = 2;
    list_append(&responder->callers, &caller->link);
    responder->caller_count++;
    stream_init(&caller->socket, listener->loop, listener->type == UV_TCP, caller);
    uv_timer_init(listener->loop, &caller->timer);
    caller->timer.data = caller;
    uv_timer_start(&caller->timer, on_timeout, TIMEOUT_MS, 0);
    if (uv_accept(listener, &caller->socket.stream) < 0 ||
        uv_read_start(&caller->socket.stream, on_allocate, on_read) < 0)
        caller_close(caller);
}

int responder_start(struct responder *responder, uv_loop_t *loop, int socket, int family)
{
    union responder_stream *listener = &responder->listener;
    list_init(&responder->callers);
    stream_init(listener, loop, family != AF_UNIX, responder);
    responder->is_open = true;
    int error = family == AF_UNIX ? uv_pipe_open(&listener->pipe, socket) : uv_tcp_open(&listener->tcp, socket);
    if (error) {
        close(socket);
        return error;
    }
    return uv_listen(&listener->stream, SOMAXCONN, on_connection);
}

void responder_stop(struct responder *responder)
{
    if (!responder->is_open)
        return;
    responder->is_open = false;
    uv_close(&responder->listener.handle, NULL);
    while (responder->caller_count > 0)
        close_oldest(responder);
}
