#include "http/connection.h"

static void enlist(struct http_connection *connection, const struct http_connection_calls *calls,
                   struct http_server *server)
{
    connection->server = server;
    connection->calls = calls;
    http_timer_init(&connection->timer, calls->expire);
    list_init(&connection->ready);
    list_append(&server->connections, &connection->link);
}

static void delist(struct http_connection *connection)
{
    list_remove(&connection->timer.link);
    list_remove(&connection->ready);
    list_remove(&connection->link);
}

static void on_closed(uv_handle_t *handle)
{
    struct http_connection *connection = CONTAINER_OF(handle, struct http_connection, socket.poll);
    connection->calls->release(connection);
}

int http_connection_open(struct http_connection *connection, const struct http_connection_calls *calls,
                         struct http_server *server, int descriptor)
{
    int error = http_socket_open(&connection->socket, server->loop, descriptor);
    if (error == 0)
        enlist(connection, calls, server);
    return error;
}

int http_connection_succeed(struct http_connection *connection, const struct http_connection_calls *calls,
                            struct http_connection *former)
{
    struct http_server *server = former->server;
    delist(former);
    int error = http_socket_move(&connection->socket, &former->socket, on_closed);
    if (error == 0)
        enlist(connection, calls, server);
    else
        server->events->disconnected(server->context);
    return error;
}

void http_connection_close(struct http_connection *connection, bool resets)
{
    delist(connection);
    http_socket_close(&connection->socket, resets, on_closed);
    connection->server->events->disconnected(connection->server->context);
}
