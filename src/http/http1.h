/* An HTTP/1 connection. It carries one stream at a time, so the two are one record. Private to this folder. */
#pragma once

#include "http/buffer.h"
#include "http/connection.h"
#include "http/http1_chunks.h"
#include "http/http1_head.h"

enum http1_state {
    HTTP1_HEAD,      /* waits for a request, or the rest of its head */
    HTTP1_BODY,      /* reads its body */
    HTTP1_ANSWERING, /* the owner has the word */
    HTTP1_FLUSHING,  /* the stream is over, but some of it is unsent */
    HTTP1_LINGERING, /* discards input, since closing on unread bytes would reset the response away */
    HTTP1_CLOSED,
};

enum http1_framing {
    HTTP1_BY_LENGTH,
    HTTP1_BY_CHUNKS,
    HTTP1_BY_CLOSE,
};

struct http1_stream {
    struct http_connection connection;
    struct http_stream base;
    enum http1_state state;
    bool may_become_http2;
    bool lacks_tls; /* on a port that demands it */

    struct buffer input; /* read but not yet used; empty for a client that sends one whole request at a time */
    struct http1_head_scan scan;
    struct http1_chunks chunks;
    uint64_t body_left;
    bool has_input_ended;

    struct buffer output; /* taken but not yet sent */
    enum wire_protocol protocol;
    enum http1_framing framing;
    bool keeps_alive;
    bool expects_silence; /* the client has sent a whole request and called it the last */
    bool owes_writable;
    bool is_cut;
};

extern const struct http_stream_calls http1_stream_calls;

/* Both close the connection, and the second tells the owner. The record is freed when the loop next turns. */
void http1_close(struct http1_stream *stream);
void http1_lose(struct http1_stream *stream);

/* Call after anything was sent or taken: moves on to what the connection has to wait for next. */
void http1_settle(struct http1_stream *stream, bool has_progressed);

/* Sends what is in `output`, and tells the owner if there is room for more. */
void http1_flush(struct http1_stream *stream);
