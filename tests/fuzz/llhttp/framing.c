/*
 * Says how Yoke reads the first request in each input. Each line in is an input in hex. Each line out is "-" if there
 * is no whole, acceptable request, or else its length and, in hex, its body.
 */
#include "http/buffer.h"
#include "http/http1_chunks.h"
#include "http/http1_head.h"
#include "http/syntax.h"

#include <stdio.h>
#include <stdlib.h>

static bool read_body(uint64_t length, struct span *rest, struct buffer *body)
{
    if (length <= rest->length) {
        buffer_append(body, span_before(*rest, length));
        *rest = span_after(*rest, length);
        return true;
    }
    struct http1_chunks chunks = {0};
    int end = 0;
    for (struct span piece; length == HTTP_LENGTH_UNKNOWN && end == 0 && rest->length > 0; buffer_append(body, piece))
        end = http1_chunks_next(&chunks, rest, &piece);
    return end == 1;
}

static void describe(char *input, size_t length)
{
    static struct http_request request;
    int used = http1_head_parse(&(struct http1_head_scan){0}, input, length, 65536, &request);
    struct span rest = span_after((struct span){input, length}, used > 0 ? (size_t)used : 0);
    struct buffer body = {0};
    if (used > 0 && read_body(request.body_length, &rest, &body)) {
        printf("%zu ", length - rest.length);
        for (size_t i = 0; i < buffer_length(&body); i++)
            printf("%02x", (unsigned char)body.data[i]);
        puts("");
    } else {
        puts("-");
    }
    buffer_release(&body);
}

int main(void)
{
    char *line = NULL;
    for (ssize_t length; (length = getline(&line, &(size_t){0}, stdin)) > 0; line = NULL) {
        for (ssize_t i = 0; i < length / 2; i++)
            line[i] = (char)(http_hex_value(line[2 * i]) * 16 + http_hex_value(line[2 * i + 1]));
        describe(line, (size_t)length / 2);
        free(line);
    }
    free(line);
    return 0;
}
