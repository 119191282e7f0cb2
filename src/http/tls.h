/* The server's side of TLS: the certificate in use, and each connection's encryption. Nothing blocks. */
#pragma once

#include "base/span.h"
#include "config/config.h"

#include <sys/types.h>
#include <time.h>

#define TLS_RECORD_BYTES ((size_t)16 * 1024)

/* Any thread may use it. */
struct tls;

struct tls *tls_create(enum tls_version least);
void tls_destroy(struct tls *tls);

/* PEM text, and the file's name for messages. */
struct tls_file {
    const char *path;
    struct span text;
};

/*
 * New connections get this pair, and `expiry` is set. Or else nothing changes, and the result says why, for the caller
 * to free.
 */
char *tls_use(struct tls *tls, struct tls_file chain, struct tls_file key, struct tm *expiry);

struct tls_session;

/* Borrows the socket. NULL if memory is short. */
struct tls_session *tls_session_create(struct tls *tls, int descriptor);

/* `notifies`: tells the client, if the socket has room, that nothing was cut off. */
void tls_session_destroy(struct tls_session *session, bool notifies);

enum tls_progress {
    TLS_WANTS_INPUT,
    TLS_WANTS_ROOM,
    TLS_FAILED,
    TLS_READY_FOR_HTTP1,
    TLS_READY_FOR_HTTP2,
};

/* Once it is ready, read without waiting for the socket: a request may have come with the handshake. */
enum tls_progress tls_session_shake_hands(struct tls_session *session);

/* As http_socket_read(). Given room for three records, it holds nothing back that the socket would not announce. */
ssize_t tls_session_read(struct tls_session *session, char *out, size_t room);

/* As http_socket_write(). */
ssize_t tls_session_write(struct tls_session *session, const struct span *parts, size_t count);
