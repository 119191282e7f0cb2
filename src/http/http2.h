/*
 * An HTTP/2 connection and its streams, on nghttp2. Private to this folder.
 *
 *   http2.c         the life of the connection, and its socket
 *   http2_input.c   makes requests of frames
 *   http2_output.c  makes frames of responses
 *
 * An owner's calls only queue their work. Frames go out when the connection's turn comes, so that all the responses of
 * one turn of the loop share a write.
 */
#pragma once

#include "http/buffer.h"
#include "http/connection.h"

#include <nghttp2/nghttp2.h>

/* Frames are gathered for one write until there are this many bytes. */
#define HTTP2_BATCH_BYTES ((size_t)128 * 1024)

enum http2_state {
    HTTP2_OPEN,
    HTTP2_WARNED,    /* has announced its end, and takes the requests that were on the way */
    HTTP2_FINISHING, /* takes no more */
    HTTP2_LINGERING, /* discards input, since closing on unread bytes would reset the last frames away */
    HTTP2_CLOSED,
};

struct http2 {
    struct http_connection connection;
    nghttp2_session *session;
    enum http2_state state;
    bool has_served;
    bool is_unread; /* TLS may hold input that came with the handshake */
    struct list streams;
    unsigned bodies; /* streams with `brings_body` */
    uint64_t linger_end_ms;

    /* Only one block of fields is under way at a time. */
    struct http2_block {
        struct buffer fields; /* each as two lengths, its name and its value */
        size_t size;          /* as the protocol counts it */
        unsigned frames;
        bool is_malformed;
    } block;
    uint64_t resets;
    uint64_t resets_forgiven_ms;

    struct list hungry; /* streams that have sent all they took, and owe `writable` */
    size_t taken_bytes; /* in all the streams' `output` */
    uint64_t data_sent_ms;
    size_t batch_length;  /* in the server's scratch output */
    struct buffer output; /* frames that the socket has not taken yet */
};

struct http2_stream {
    struct http_stream base;
    int32_t id;
    struct list link;
    struct list hungry;
    struct http_timer timer;
    struct buffer output; /* body that was taken but is not in a frame yet */
    bool is_receiving;
    bool brings_body;
    bool has_responded;
    bool is_whole; /* `output` has the end of the body */
    bool is_cut;
    bool owes_writable;
};

static inline struct http2 *http2_of(const struct http2_stream *stream)
{
    return CONTAINER_OF(stream->base.connection, struct http2, connection);
}

static inline void http2_stream_wait(struct http2_stream *stream, enum http_wait wait)
{
    http_timer_start(&stream->timer, stream->base.connection->server, wait);
}

/* Sends GOAWAY, after which the connection closes whatever its streams are doing. */
void http2_terminate(struct http2 *http2, uint32_t code);

void http2_input_set_callbacks(nghttp2_session_callbacks *callbacks);
void http2_output_set_callbacks(nghttp2_session_callbacks *callbacks);

/* Frees the record, and tells the owner if there still is one. */
void http2_stream_destroy(struct http2_stream *stream);

/* Tells a client that has its whole answer to send no more of the request. */
void http2_stream_dismiss(struct http2_stream *stream);

/* The client has taken none of the stream's body for too long. */
void http2_stream_expire_sending(struct http2_stream *stream);

/* Gives `writable` to the streams that wait for it. Call when there is no frame left to send. */
void http2_feed_hungry(struct http2 *http2);

extern const struct http_stream_calls http2_stream_calls;
