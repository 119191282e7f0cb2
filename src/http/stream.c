#include "http/connection.h"

#include <errno.h>

void http_stream_own(struct http_stream *stream, void *owner)
{
    stream->owner = owner;
}

const struct http_endpoints *http_stream_endpoints(const struct http_stream *stream)
{
    return &stream->connection->socket.endpoints;
}

unsigned http_stream_count_body(struct http_stream *stream)
{
    return stream->calls->count_body != NULL ? stream->calls->count_body(stream) : 1;
}

int http_stream_inform(struct http_stream *stream, const struct http_response *response)
{
    return stream->calls->inform(stream, response);
}

ssize_t http_stream_send(struct http_stream *stream, const struct http_response *head, struct span bytes, bool is_last)
{
    return stream->calls->send(stream, head, bytes, is_last);
}

ssize_t http_stream_send_file(struct http_stream *stream, const struct http_response *head, int file, uint64_t offset,
                              uint64_t length)
{
    return stream->calls->send_file != NULL ? stream->calls->send_file(stream, head, file, offset, length) : -ENOTSUP;
}

void http_stream_yield(struct http_stream *stream)
{
    stream->calls->yield(stream);
}

void http_stream_cut(struct http_stream *stream)
{
    stream->calls->cut(stream);
}
