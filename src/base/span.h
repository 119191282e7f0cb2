/* Borrowed bytes. A span owns nothing and is not NUL-terminated unless its source says so. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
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

static inline uint64_t word_at(const char *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof(word));
    return word;
}

/* ascii_lower() on eight bytes at once. */
static inline uint64_t word_lower(uint64_t word)
{
    const uint64_t ones = UINT64_MAX / 255;
    uint64_t low = word & ones * 0x7f;
    return word | ((low + ones * (0x80 - 'A')) & ~(low + ones * (0x7f - 'Z')) & ~word & ones * 0x80) >> 2;
}

/* Compares in ASCII whatever the locale. `lower` must be in lower case. */
static inline bool span_equals_folded(struct span text, struct span lower)
{
    if (text.length != lower.length)
        return false;
    if (text.length >= sizeof(uint64_t)) {
        size_t last = text.length - sizeof(uint64_t);
        for (size_t i = 0; i < last; i += sizeof(uint64_t)) {
            if (word_lower(word_at(text.data + i)) != word_at(lower.data + i))
                return false;
        }
        return word_lower(word_at(text.data + last)) == word_at(lower.data + last);
    }
    for (size_t i = 0; i < text.length; i++) {
        if (ascii_lower(text.data[i]) != lower.data[i])
            return false;
    }
    return true;
}
