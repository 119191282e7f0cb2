/* A connection until its TLS handshake is done. Then the protocol that the client chose takes over. */
#include "http/connection.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

struct handshake {
    struct http_connection connection;
    struct tls *tls;
    bool has_begun;
};

static struct handshake *handshake_of(struct http_connection *connection)
{
    return CONTAINER_OF(connection, struct handshake, connection);
}

static void lose(struct http_connection *connection)
{
    http_connection_close(connection, false);
}

static void on_poll(uv_poll_t *poll, int status, int events);

/* A method begins with a capital letter, and no TLS record does. */
static enum tls_progress shake_hands(struct http_connection *connection)
{
    struct http_socket *socket = &connection->socket;
    if (socket->tls == NULL) {
        char first;
        ssize_t count = recv(socket->descriptor, &first, 1, MSG_PEEK);
        if (count <= 0)
            return count < 0 && errno == EAGAIN ? TLS_WANTS_INPUT : TLS_FAILED;
        if (first >= 'A' && first <= 'Z')
            return TLS_READY_FOR_HTTP1;
        if (http_socket_secure(socket, handshake_of(connection)->tls) < 0)
            return TLS_FAILED;
    }
    return tls_session_shake_hands(socket->tls);
}

/* Returns whether the handshake goes on. */
static bool advance(struct http_connection *connection)
{
    enum tls_progress progress = shake_hands(connection);
    if (progress == TLS_READY_FOR_HTTP1) {
        http1_succeed(connection);
    } else if (progress == TLS_READY_FOR_HTTP2) {
        http2_succeed(connection, SPAN(""));
    } else if (progress == TLS_FAILED) {
        lose(connection);
    } else {
        http_socket_watch(&connection->socket, progress == TLS_WANTS_ROOM ? UV_WRITABLE : UV_READABLE, on_poll);
        return true;
    }
    return false;
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    (void)events;
    struct http_connection *connection = CONTAINER_OF(poll, struct http_connection, socket.poll);
    handshake_of(connection)->has_begun = true;
    if (status < 0)
        lose(connection);
    else if (advance(connection) && connection->timer.wait == HTTP_WAIT_PARTING)
        http_timer_start(&connection->timer, connection->server, HTTP_WAIT_HANDSHAKE);
}

static void expire(struct http_timer *timer)
{
    struct http_connection *connection = CONTAINER_OF(timer, struct http_connection, timer);
    /* If this loop was held up, the rest may have come meanwhile. */
    if (advance(connection))
        lose(connection);
}

static void drain(struct http_connection *connection)
{
    if (!handshake_of(connection)->has_begun)
        http_timer_start(&connection->timer, connection->server, HTTP_WAIT_PARTING);
}

static void release(struct http_connection *connection)
{
    free(handshake_of(connection));
}

static const struct http_connection_calls calls = {.expire = expire, .drain = drain, .lose = lose, .release = release};

int tls_handshake_open(struct http_server *server, int descriptor, struct tls *tls)
{
    struct handshake *handshake = calloc(1, sizeof(*handshake));
    int error = handshake != NULL ? http_connection_open(&handshake->connection, &calls, server, descriptor) : -ENOMEM;
    if (error < 0) {
        free(handshake);
        return error;
    }
    struct http_connection *connection = &handshake->connection;
    handshake->tls = tls;
    http_timer_start(&connection->timer, server, server->is_draining ? HTTP_WAIT_PARTING : HTTP_WAIT_HANDSHAKE);
    http_socket_watch(&connection->socket, UV_READABLE, on_poll);
    return 0;
}
