/* The client connections of one event loop, and what they share. Only that loop's thread may use it. */
#pragma once

#include "base/list.h"
#include "config/config.h"
#include "http/stream.h"
#include "http/syntax.h"

#define HTTP_READ_BYTES ((size_t)64 * 1024)
/* A piece of a body up to this size is copied behind its head, which is cheaper than a write of several parts. */
#define HTTP_COPIED_BODY_BYTES ((size_t)4096)

/* What a connection waits for. Each has one duration, so a list in order of arrival is in order of deadline too. */
enum http_wait {
    HTTP_WAIT_HANDSHAKE,
    HTTP_WAIT_HEAD,
    HTTP_WAIT_BODY,
    HTTP_WAIT_SEND,
    HTTP_WAIT_IDLE,
    HTTP_WAIT_PING, /* any sign of life from an HTTP/2 client, before it is asked for one */
    HTTP_WAIT_PONG,
    HTTP_WAIT_LINGER,
    HTTP_WAIT_PARTING, /* idle or lingering, during a drain; or an HTTP/2 stream that was answered early */
    HTTP_WAIT_OWNER,   /* has no limit */
};

struct http_server {
    uv_loop_t *loop;
    const struct http_events *events;
    void *context;
    size_t max_head_bytes;
    struct {
        uint32_t max_streams;
        uint32_t max_head_bytes;
        uint64_t max_resets;
    } http2;
    bool is_draining;
    uint64_t wait_ms[HTTP_WAIT_OWNER];
    struct list waiting[HTTP_WAIT_OWNER]; /* timers */
    struct list connections;
    struct list ready; /* those with a request that was read ahead, or with frames to send */
    time_t date_time;
    char date[HTTP_DATE_LENGTH];

    /* Scratch space, free again when a call returns. */
    struct http_request request;
    char input[HTTP_READ_BYTES];
    char output[HTTP_MAX_RESPONSE_HEAD_BYTES + 2 * HTTP_COPIED_BODY_BYTES];
};

/* `server` must be all zeros. */
void http_server_init(struct http_server *server, uv_loop_t *loop, const struct config *config,
                      const struct http_events *events, void *context);

/* Takes a connected socket, which is plain if `tls` is NULL. Whatever happens to it, `disconnected` follows once. */
void http_server_adopt(struct http_server *server, int descriptor, struct tls *tls);

/* Handles timeouts and the connections that are ready. Call once in each turn of the loop. */
void http_server_run(struct http_server *server);

/* The loop's time at which there is next something to run, or UINT64_MAX. */
uint64_t http_server_deadline(const struct http_server *server);

/* From now on, each connection closes once it has answered what its client sent. */
void http_server_drain(struct http_server *server);

void http_server_close_all(struct http_server *server);
