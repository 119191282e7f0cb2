/* A client's socket. Every byte to or from a client passes through here. Nothing blocks. */
#pragma once

#include "base/span.h"
#include "http/tls.h"

#include <netinet/in.h>
#include <uv.h>

#define HTTP_SOCKET_MAX_PARTS 3

struct http_address {
    char text[INET6_ADDRSTRLEN]; /* "unix:" on a Unix socket */
    uint8_t length;
    uint16_t port;
};

struct http_endpoints {
    struct http_address remote;
    struct http_address local;
    bool is_secure;
};

struct http_socket {
    uv_poll_t poll;
    int descriptor;
    int watched;
    struct tls_session *tls; /* NULL if it is plain */
    struct http_endpoints endpoints;
};

/* Takes `descriptor` only if it succeeds. */
int http_socket_open(struct http_socket *socket, uv_loop_t *loop, int descriptor);

/* All that follows is encrypted. The handshake is the caller's to make. */
int http_socket_secure(struct http_socket *socket, struct tls *tls);

/* `from` ends as if closed, and `to` goes on in its place. After an error neither does. */
int http_socket_move(struct http_socket *to, struct http_socket *from, uv_close_cb closed);

/* Sets the libuv poll events to report. Costs nothing unless they change. */
void http_socket_watch(struct http_socket *socket, int events, uv_poll_cb callback);

/* Returns the bytes read, 0 at the end of the stream, -EAGAIN, or another error. */
ssize_t http_socket_read(struct http_socket *socket, char *out, size_t room);

/* Returns the bytes written, which may be 0, or an error. The next write must begin with all that was left. */
ssize_t http_socket_write(struct http_socket *socket, const struct span *parts, size_t count);

/* Likewise, on a plain socket, for `head` and then part of a file, counted together. Returns -ENODATA if the file has
 * ended. */
ssize_t http_socket_write_file(struct http_socket *socket, struct span head, int file, uint64_t offset, size_t length);

/* Whether the kernel holds bytes that the client has had no room for. */
bool http_socket_has_unsent(const struct http_socket *socket);

/* What is read after this is only good for discarding. */
void http_socket_end_output(struct http_socket *socket);

/* A reset drops what is unsent, and shows the client that the stream did not end as it should. */
void http_socket_close(struct http_socket *socket, bool resets, uv_close_cb closed);
