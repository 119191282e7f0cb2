/* What a connection and a stream are under every protocol, each of which embeds them. Private to this folder. */
#pragma once

#include "http/server.h"

struct http_timer {
    struct list link;
    uint64_t deadline_ms;
    enum http_wait wait;
    void (*expire)(struct http_timer *timer); /* must start or stop the timer */
};

static inline void http_timer_init(struct http_timer *timer, void (*expire)(struct http_timer *))
{
    *timer = (struct http_timer){.wait = HTTP_WAIT_OWNER, .expire = expire};
    list_init(&timer->link);
}

/* Starts the clock anew. HTTP_WAIT_OWNER stops it. */
static inline void http_timer_start(struct http_timer *timer, struct http_server *server, enum http_wait wait)
{
    timer->wait = wait;
    list_remove(&timer->link);
    if (wait != HTTP_WAIT_OWNER) {
        timer->deadline_ms = uv_now(server->loop) + server->wait_ms[wait];
        list_append(&server->waiting[wait], &timer->link);
    }
}

struct http_connection;

struct http_connection_calls {
    void (*expire)(struct http_timer *timer);
    /* Its turn has come, and it is off the server's `ready` list. */
    void (*resume)(struct http_connection *connection);
    void (*drain)(struct http_connection *connection);
    /* Closes it, and tells the owners of its streams. */
    void (*lose)(struct http_connection *connection);
    /* Frees the record, when the loop next turns after it was closed or succeeded. */
    void (*release)(struct http_connection *connection);
};

struct http_connection {
    struct http_socket socket;
    struct http_server *server;
    const struct http_connection_calls *calls;
    struct http_timer timer;
    struct list link;
    struct list ready;
};

/* Takes `descriptor` only if it succeeds. */
int http_connection_open(struct http_connection *connection, const struct http_connection_calls *calls,
                         struct http_server *server, int descriptor);

/* Takes over the socket of `former`, which ends either way. After an error the socket is closed too. */
int http_connection_succeed(struct http_connection *connection, const struct http_connection_calls *calls,
                            struct http_connection *former);

/* See http_socket_close(). */
void http_connection_close(struct http_connection *connection, bool resets);

/* Asks for `resume` before the loop next sleeps. */
static inline void http_connection_schedule(struct http_connection *connection)
{
    if (list_is_empty(&connection->ready))
        list_append(&connection->server->ready, &connection->ready);
}

/* A protocol's side of stream.h. */
struct http_stream_calls {
    int (*inform)(struct http_stream *stream, const struct http_response *response);
    ssize_t (*send)(struct http_stream *stream, const struct http_response *head, struct span bytes, bool is_last);
    /* May be NULL. */
    ssize_t (*send_file)(struct http_stream *stream, const struct http_response *head, int file, uint64_t offset,
                         uint64_t length);
    /* NULL if a connection has one stream at a time. */
    unsigned (*count_body)(struct http_stream *stream);
    void (*yield)(struct http_stream *stream);
    void (*cut)(struct http_stream *stream);
};

struct http_stream {
    const struct http_stream_calls *calls;
    struct http_connection *connection;
    void *owner;
};

/* The value for a Date field. */
struct span http_server_date(struct http_server *server);

/* Each protocol's beginning. One with a `former` connection ends that, whatever happens. */
int tls_handshake_open(struct http_server *server, int descriptor, struct tls *tls);
int http1_open(struct http_server *server, int descriptor);
/* If the client has skipped the handshake, its request is refused. */
void http1_succeed(struct http_connection *former);
/* `input` is what was read already. */
void http2_succeed(struct http_connection *former, struct span input);
