#include "http/buffer.h"

#include <errno.h>
#include <stdlib.h>

#define MIN_CAPACITY 256

static int make_room(struct buffer *buffer, size_t wanted)
{
    size_t length = buffer_length(buffer);
    /* Moving no more than was consumed keeps the work linear. */
    if (buffer->start > 0 && buffer->start >= length) {
        memmove(buffer->data, buffer->data + buffer->start, length);
        buffer->start = 0;
        buffer->end = length;
    }
    size_t capacity = buffer->capacity > 0 ? buffer->capacity : MIN_CAPACITY;
    while (capacity - buffer->end < wanted)
        capacity *= 2;
    char *data = realloc(buffer->data, capacity);
    if (data == NULL)
        return -ENOMEM;
    buffer->data = data;
    buffer->capacity = capacity;
    return 0;
}

int buffer_append(struct buffer *buffer, struct span bytes)
{
    if (bytes.length == 0)
        return 0;
    if (buffer->capacity - buffer->end < bytes.length && make_room(buffer, bytes.length) < 0)
        return -ENOMEM;
    memcpy(buffer->data + buffer->end, bytes.data, bytes.length);
    buffer->end += bytes.length;
    return 0;
}

void buffer_consume(struct buffer *buffer, size_t length)
{
    buffer->start += length;
    if (buffer->start == buffer->end)
        buffer_release(buffer);
}

void buffer_release(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
