/* Frames and sends responses on an HTTP/1 connection. */
#include "http/http1.h"

#include <errno.h>

/* The connection keeps what the socket leaves of a piece, so this bounds its memory. */
#define PIECE_BYTES ((size_t)64 * 1024)
/* After so much of a file, other connections get their turn. */
#define FILE_PIECE_BYTES ((size_t)2 * 1024 * 1024)

static char *put(char *out, struct span text)
{
    return mempcpy(out, text.data, text.length);
}

/* Returns NULL if the head is too large. */
static char *put_status_and_fields(char *out, const struct http_response *head)
{
    const char *limit = out + HTTP_MAX_RESPONSE_HEAD_BYTES;
    struct span reason = head->reason.length > 0 ? head->reason : http_reason(head->status);
    out = http_number_format(put(out, SPAN("HTTP/1.1 ")), head->status, 10);
    out = put(put(put(out, SPAN(" ")), reason), SPAN("\r\n"));
    for (size_t i = 0; i < head->field_count; i++) {
        struct field field = head->fields[i];
        if ((ptrdiff_t)(field.name.length + field.value.length) > limit - out)
            return NULL;
        out = put(put(put(put(out, field.name), SPAN(": ")), field.value), SPAN("\r\n"));
    }
    return out;
}

static void choose_framing(struct http1_stream *stream, const struct http_response *head)
{
    const struct http_server *server = stream->connection.server;
    if (head->has_body && head->length == HTTP_LENGTH_UNKNOWN)
        stream->framing = stream->protocol == WIRE_HTTP_1_0 ? HTTP1_BY_CLOSE : HTTP1_BY_CHUNKS;
    if (head->closes || stream->state == HTTP1_BODY || stream->framing == HTTP1_BY_CLOSE ||
        (server->is_draining && buffer_length(&stream->input) == 0))
        stream->keeps_alive = false;
    if (stream->state == HTTP1_BODY)
        stream->expects_silence = false;
    stream->state = HTTP1_ANSWERING;
}

static char *put_head(char *out, struct http1_stream *stream, const struct http_response *head)
{
    choose_framing(stream, head);
    out = put_status_and_fields(out, head);
    if (out == NULL)
        return NULL;
    out = put(put(put(out, SPAN("Date: ")), http_server_date(stream->connection.server)), SPAN("\r\n"));
    if (head->length != HTTP_LENGTH_UNKNOWN)
        out = put(http_number_format(put(out, SPAN("Content-Length: ")), head->length, 10), SPAN("\r\n"));
    else if (stream->framing == HTTP1_BY_CHUNKS)
        out = put(out, SPAN("Transfer-Encoding: chunked\r\n"));
    if (!stream->keeps_alive)
        out = put(out, SPAN("Connection: close\r\n"));
    else if (stream->protocol == WIRE_HTTP_1_0)
        out = put(out, SPAN("Connection: keep-alive\r\n"));
    return put(out, SPAN("\r\n"));
}

/* Takes all of the parts: what the socket leaves is kept. */
static int write_parts(struct http1_stream *stream, const struct span *parts, size_t count)
{
    ssize_t written =
        buffer_length(&stream->output) == 0 ? http_socket_write(&stream->connection.socket, parts, count) : 0;
    if (written < 0)
        return (int)written;
    size_t skipped = (size_t)written;
    for (size_t i = 0; i < count; i++) {
        if (skipped < parts[i].length && buffer_append(&stream->output, span_after(parts[i], skipped)) < 0)
            return -ENOMEM;
        skipped -= skipped < parts[i].length ? skipped : parts[i].length;
    }
    return 0;
}

/* Sends the server's scratch output up to `out`, then the piece with its framing. */
static int write_piece(struct http1_stream *stream, char *out, struct span piece, bool is_last)
{
    const char *start = stream->connection.server->output;
    struct span suffix = SPAN("");
    if (stream->framing == HTTP1_BY_CHUNKS && piece.length > 0) {
        out = put(http_number_format(out, piece.length, 16), SPAN("\r\n"));
        suffix = is_last ? SPAN("\r\n0\r\n\r\n") : SPAN("\r\n");
    } else if (stream->framing == HTTP1_BY_CHUNKS && is_last) {
        suffix = SPAN("0\r\n\r\n");
    }
    if (piece.length > HTTP_COPIED_BODY_BYTES)
        return write_parts(stream, (struct span[]){{start, (size_t)(out - start)}, piece, suffix}, 3);
    out = put(put(out, piece), suffix);
    return out > start ? write_parts(stream, &(struct span){start, (size_t)(out - start)}, 1) : 0;
}

static int fail(struct http1_stream *stream, int error)
{
    http1_close(stream);
    return error;
}

static void end_stream(struct http1_stream *stream)
{
    stream->base.owner = NULL;
    stream->owes_writable = false;
    stream->state = HTTP1_FLUSHING;
}

static struct http1_stream *from_base(struct http_stream *base)
{
    return CONTAINER_OF(base, struct http1_stream, base);
}

static int inform(struct http_stream *base, const struct http_response *response)
{
    struct http1_stream *stream = from_base(base);
    /* Hints to a client that is not reading would only pile up. */
    if (stream->protocol == WIRE_HTTP_1_0 || buffer_length(&stream->output) > 0)
        return 0;
    char *out = put_status_and_fields(stream->connection.server->output, response);
    int error = out != NULL ? write_piece(stream, out, SPAN("\r\n"), false) : -EMSGSIZE;
    if (error < 0)
        return fail(stream, error);
    http1_settle(stream, false);
    return 0;
}

static ssize_t send_bytes(struct http_stream *base, const struct http_response *head, struct span bytes, bool is_last)
{
    struct http1_stream *stream = from_base(base);
    char *start = stream->connection.server->output;
    char *out = head != NULL ? put_head(start, stream, head) : start;
    if (out == NULL)
        return fail(stream, -EMSGSIZE);

    struct span rest = bytes;
    do {
        if (out == start && rest.length > 0 && buffer_length(&stream->output) > 0)
            break;
        struct span piece = span_before(rest, rest.length < PIECE_BYTES ? rest.length : PIECE_BYTES);
        rest = span_after(rest, piece.length);
        int error = write_piece(stream, out, piece, is_last && rest.length == 0);
        if (error < 0)
            return fail(stream, error);
        out = start;
    } while (rest.length > 0);

    if (rest.length > 0)
        stream->owes_writable = true;
    else if (is_last)
        end_stream(stream);
    http1_settle(stream, false);
    return (ssize_t)(bytes.length - rest.length);
}

static ssize_t send_file(struct http_stream *base, const struct http_response *head, int file, uint64_t offset,
                         uint64_t length)
{
    struct http1_stream *stream = from_base(base);
    if (stream->connection.socket.tls != NULL)
        return -ENOTSUP;
    char *start = stream->connection.server->output;
    char *out = head != NULL ? put_head(start, stream, head) : start;
    if (out == NULL)
        return fail(stream, -EMSGSIZE);
    struct span text = {start, (size_t)(out - start)};
    size_t piece = length < FILE_PIECE_BYTES ? length : FILE_PIECE_BYTES;
    ssize_t written = buffer_length(&stream->output) == 0
                          ? http_socket_write_file(&stream->connection.socket, text, file, offset, piece)
                          : 0;
    if (written < 0)
        return fail(stream, (int)written);
    if ((size_t)written < text.length && buffer_append(&stream->output, span_after(text, (size_t)written)) < 0)
        return fail(stream, -ENOMEM);

    size_t taken = (size_t)written > text.length ? (size_t)written - text.length : 0;
    if (taken < length)
        stream->owes_writable = true;
    else
        end_stream(stream);
    http1_settle(stream, false);
    return (ssize_t)taken;
}

static void yield(struct http_stream *base)
{
    struct http1_stream *stream = from_base(base);
    stream->owes_writable = true;
    http1_settle(stream, false);
}

static void cut(struct http_stream *base)
{
    struct http1_stream *stream = from_base(base);
    stream->is_cut = true;
    stream->keeps_alive = false;
    end_stream(stream);
    http1_settle(stream, false);
}

const struct http_stream_calls http1_stream_calls = {
    .inform = inform, .send = send_bytes, .send_file = send_file, .yield = yield, .cut = cut};

void http1_flush(struct http1_stream *stream)
{
    struct span unsent = buffer_bytes(&stream->output);
    ssize_t written = unsent.length > 0 ? http_socket_write(&stream->connection.socket, &unsent, 1) : 0;
    if (written < 0) {
        http1_lose(stream);
        return;
    }
    buffer_consume(&stream->output, (size_t)written);
    bool is_flushed = (size_t)written == unsent.length;
    if (is_flushed && stream->owes_writable) {
        stream->owes_writable = false;
        stream->connection.server->events->writable(stream->base.owner);
    }
    http1_settle(stream, is_flushed || written > 0);
}
