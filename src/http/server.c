#include "http/server.h"

#include "http/connection.h"

#include <unistd.h>

#define MS_PER_SECOND 1000
#define LINGER_MS 5000
/* A client that has just connected, or just got a response, may have a request on the way. */
#define PARTING_MS 250

static struct http_timer *first_waiting(const struct list *list)
{
    return CONTAINER_OF(list->next, struct http_timer, link);
}

void http_server_init(struct http_server *server, uv_loop_t *loop, const struct config *config,
                      const struct http_events *events, void *context)
{
    server->loop = loop;
    server->events = events;
    server->context = context;
    server->max_head_bytes = config->max_header_bytes;
    server->http2.max_streams = (uint32_t)config->h2_max_concurrent_streams;
    server->http2.max_head_bytes = (uint32_t)config->h2_max_header_list_bytes;
    server->http2.max_resets = config->h2_max_pending_reset;
    server->wait_ms[HTTP_WAIT_HANDSHAKE] = config->tls_handshake_timeout_seconds * MS_PER_SECOND;
    server->wait_ms[HTTP_WAIT_HEAD] = config->header_timeout_seconds * MS_PER_SECOND;
    server->wait_ms[HTTP_WAIT_BODY] = config->body_timeout_seconds * MS_PER_SECOND;
    server->wait_ms[HTTP_WAIT_SEND] = config->send_timeout_seconds * MS_PER_SECOND;
    server->wait_ms[HTTP_WAIT_IDLE] = config->keepalive_timeout_seconds * MS_PER_SECOND;
    server->wait_ms[HTTP_WAIT_PING] = config->h2_keepalive_interval_seconds * MS_PER_SECOND;
    server->wait_ms[HTTP_WAIT_PONG] = config->h2_keepalive_timeout_seconds * MS_PER_SECOND;
    server->wait_ms[HTTP_WAIT_LINGER] = LINGER_MS;
    server->wait_ms[HTTP_WAIT_PARTING] = PARTING_MS;
    for (size_t i = 0; i < HTTP_WAIT_OWNER; i++)
        list_init(&server->waiting[i]);
    list_init(&server->connections);
    list_init(&server->ready);
}

void http_server_adopt(struct http_server *server, int descriptor, struct tls *tls)
{
    if ((tls != NULL ? tls_handshake_open(server, descriptor, tls) : http1_open(server, descriptor)) < 0) {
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
            first_waiting(list)->expire(first_waiting(list));
    }

    /* One request for each, so that a client that pipelines cannot keep the loop to itself. */
    struct list turn;
    list_take_all(&turn, &server->ready);
    while (!list_is_empty(&turn)) {
        struct http_connection *connection = CONTAINER_OF(turn.next, struct http_connection, ready);
        list_remove(&connection->ready);
        connection->calls->resume(connection);
    }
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
    for (struct list *link = server->connections.next; link != &server->connections; link = link->next) {
        struct http_connection *connection = CONTAINER_OF(link, struct http_connection, link);
        connection->calls->drain(connection);
    }
}

void http_server_close_all(struct http_server *server)
{
    while (!list_is_empty(&server->connections)) {
        struct http_connection *connection = CONTAINER_OF(server->connections.next, struct http_connection, link);
        connection->calls->lose(connection);
    }
}

struct span http_server_date(struct http_server *server)
{
    time_t now = time(NULL);
    if (now != server->date_time)
        http_date_format(server->date, now);
    server->date_time = now;
    return (struct span){server->date, HTTP_DATE_LENGTH};
}
