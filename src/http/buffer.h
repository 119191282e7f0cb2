/* A growing queue of bytes in memory. All zeros is an empty buffer. */
#pragma once

#include "base/span.h"

struct buffer {
    char *data;
    size_t start;
    size_t end;
    size_t capacity;
};

/* Returns 0 or -ENOMEM. Spans taken earlier are no longer valid. */
int buffer_append(struct buffer *buffer, struct span bytes);

/* Gives the memory back once nothing is left. */
void buffer_consume(struct buffer *buffer, size_t length);
void buffer_release(struct buffer *buffer);

static inline size_t buffer_length(const struct buffer *buffer)
{
    return buffer->end - buffer->start;
}

static inline struct span buffer_bytes(const struct buffer *buffer)
{
    return (struct span){buffer->data != NULL ? buffer->data + buffer->start : "", buffer_length(buffer)};
}
