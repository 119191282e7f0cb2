/* Borrowed bytes. A span owns nothing and is not NUL-terminated unless its source says so. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

struct span {
    const char *data;
    size_t length;
};

/* One header of a request or a response. */
struct field {
    struct span name;
    struct span value;
};

#define SPAN(literal) ((struct span){(literal), sizeof(literal) - 1})

static inline struct span span_of(const char *text)
{
    return (struct span){text, strlen(text)};
}

static inline bool span_equals(struct span a, struct span b)
{
    return a.length == b.length && memcmp(a.data, b.data, a.length) == 0;
}

static inline char ascii_lower(char c)
{
    return c >= 'A' && c <= 'Z' ? (char)(c | 0x20) : c;
}

/* Compares in ASCII whatever the locale. `lower` must be in lower case. */
static inline bool span_equals_folded(struct span text, struct span lower)
{
    if (text.length != lower.length)
        return false;
    for (size_t i = 0; i < text.length; i++) {
        if (ascii_lower(text.data[i]) != lower.data[i])
            return false;
    }
    return true;
}
