#include "http/server.h"

#include "http/http1.h"

#include <unistd.h>

#define MS_PER_SECOND 1000
#define LINGER_MS 5000
/* A client that has just connected, or just got a response, may have a request on the way. */
#define PARTING_MS 250

static struct http_stream *first_waiting(const struct list *list)
{
    return CONTAINER_OF(list->next, struct http_stream, waiting);
}

/* Moves all of `from` to `to`, which need not be initialised. */
static void take_all(struct list *to, struct list *from)
{
    list_append(from, to);
    list_remove(from);
}

void http_server_init(struct http_server *server, uv_loop_t *loop, const struct config *config,
                      const struct http_events *events, void *context)
{
    server->loop = loop;
    server->events = events;
    server->context = context;
    server->max_head_bytes = config->max_header_bytes;
    server->wait_ms[HTTP_WAIT_HEAD] = config->header_timeout_seconds * MS_PER_SECOND;
    server->wait_ms[HTTP_WAIT_BODY] = config->body_timeout_seconds * MS_PER_SECOND;
    server->wait_ms[HTTP_WAIT_SEND] = config->send_timeout_seconds * MS_PER_SECOND;
    server->wait_ms[HTTP_WAIT_IDLE] = config->keepalive_timeout_seconds * MS_PER_SECOND;
    server->wait_ms[HTTP_WAIT_LINGER] = LINGER_MS;
    server->wait_ms[HTTP_WAIT_PARTING] = PARTING_MS;
    for (size_t i = 0; i < HTTP_WAIT_COUNT; i++)
        list_init(&server->waiting[i]);
    list_init(&server->ready);
}

void http_server_adopt(struct http_server *server, int descriptor)
{
    if (http1_open(server, descriptor) < 0) {
        close(descriptor);
        server->events->disconnected(server->context);
    }
}

void http_server_run(struct http_server *server)
{
    uint64_t now = uv_now(server->loop);
    for (size_t i = 0; i < HTTP_WAIT_OWNER; i++) {
        const struct list *list = &server->waiting[i];
        while (!list_is_empty(list) && first_waiting(list)->deadline_ms <= now)
            http1_expire(first_waiting(list));
    }

    /* One request for each, so that a client that pipelines cannot keep the loop to itself. */
    struct list turn;
    take_all(&turn, &server->ready);
    while (!list_is_empty(&turn))
        http1_resume(CONTAINER_OF(turn.next, struct http_stream, ready));
}

uint64_t http_server_deadline(const struct http_server *server)
{
    uint64_t earliest = list_is_empty(&server->ready) ? UINT64_MAX : 0;
    for (size_t i = 0; i < HTTP_WAIT_OWNER; i++) {
        const struct list *list = &server->waiting[i];
        if (!list_is_empty(list) && first_waiting(list)->deadline_ms < earliest)
            earliest = first_waiting(list)->deadline_ms;
    }
    return earliest;
}

void http_server_drain(struct http_server *server)
{
    server->is_draining = true;
    const enum http_wait shortened[] = {HTTP_WAIT_HEAD, HTTP_WAIT_IDLE, HTTP_WAIT_LINGER};
    for (size_t i = 0; i < ARRAY_LENGTH(shortened); i++) {
        struct list turn;
        take_all(&turn, &server->waiting[shortened[i]]);
        while (!list_is_empty(&turn))
            http1_wait(first_waiting(&turn), shortened[i]);
    }
}

void http_server_close_all(struct http_server *server)
{
    for (size_t i = 0; i < HTTP_WAIT_COUNT; i++) {
        while (!list_is_empty(&server->waiting[i]))
            http1_lose(first_waiting(&server->waiting[i]));
    }
}
