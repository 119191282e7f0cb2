/*
 * One request and its response on a connection: all that the gateway knows of a protocol. The protocol parses and
 * frames; the stream's owner decides every answer, even to a request that could not be parsed.
 *
 * No event is delivered from inside a call. A stream is over, and must be forgotten, once its last byte is taken, a
 * call returns an error, it is cut, or `lost` is delivered.
 */
#pragma once

#include "http/message.h"
#include "http/socket.h"

struct http_stream;

/* Spans and heads are valid during the call only. */
struct http_events {
    /* A request's head. `body` is the whole body if that came with it, or else NULL. Own the stream, or cut it. */
    void (*begun)(void *context, struct http_stream *stream, const struct http_request *request,
                  const struct span *body);
    /* More of the body. These stop when the response begins. */
    void (*received)(void *owner, struct span bytes, bool is_last);
    /* The body is malformed or too slow, and deserves this status. */
    void (*refused)(void *owner, uint16_t status);
    /* The client will send no more. It has left, or else it only waits for the response: there is no telling. */
    void (*hung_up)(void *owner);
    void (*writable)(void *owner);
    void (*lost)(void *owner);
    /* A connection has closed. Unlike the others, this one can come from inside a call. */
    void (*disconnected)(void *context);
};

void http_stream_own(struct http_stream *stream, void *owner);
const struct http_endpoints *http_stream_endpoints(const struct http_stream *stream);

/* Counts it among the open streams of its connection that bring a body, and returns their number. Call it once. */
unsigned http_stream_count_body(struct http_stream *stream);

/* Sends a 1xx head, unless the client cannot take one. */
int http_stream_inform(struct http_stream *stream, const struct http_response *response);

/*
 * Sends the next bytes of the body, and before the first of them `head`, which is NULL afterwards. The head is always
 * taken. Returns how many bytes were; if that is not all, `writable` follows.
 */
ssize_t http_stream_send(struct http_stream *stream, const struct http_response *head, struct span bytes, bool is_last);

/*
 * As http_stream_send(), for a body of known length whose rest is `length` bytes of a file, more than 0. A file that
 * ends sooner is an error. A stream that cannot send from a file returns -ENOTSUP, and has then done nothing.
 */
ssize_t http_stream_send_file(struct http_stream *stream, const struct http_response *head, int file, uint64_t offset,
                              uint64_t length);

/* Asks for `writable` although all was taken, so that others get their turn first. */
void http_stream_yield(struct http_stream *stream);

/* Ends the stream after what was taken, such that the client does not mistake it for a whole response. */
void http_stream_cut(struct http_stream *stream);
