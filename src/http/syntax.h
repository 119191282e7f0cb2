/* The vocabulary that all versions of HTTP share (RFC 9110). Pure functions. */
#pragma once

#include "base/span.h"

#include <stdint.h>
#include <time.h>

#define HTTP_DATE_LENGTH 29
#define HTTP_NUMBER_MAX_LENGTH 20

/* The first `length` bytes of `text`, and what follows them. */
static inline struct span span_before(struct span text, size_t length)
{
    return (struct span){text.data, length};
}

static inline struct span span_after(struct span text, size_t length)
{
    return (struct span){text.data + length, text.length - length};
}

static inline bool http_is_blank(char c)
{
    return c == ' ' || c == '\t';
}

/* Whether a field's value or a reason phrase may hold this byte. */
static inline bool http_is_text_byte(char c)
{
    return ((unsigned char)c >= ' ' && c != 0x7f) || c == '\t';
}

bool http_is_token_byte(char c);

/* How many bytes at the start of `text` are those of a token. */
size_t http_token_length(struct span text);
bool http_is_token(struct span text);
bool http_is_text(struct span text);

/* A host that is not empty, and perhaps a port. */
bool http_is_authority(struct span text);

/* Whether a target's path has only whole escapes and, once decoded, no NUL and no ".." that leaves the root. */
bool http_is_sound_path(struct span target);

struct span http_trim(struct span text);

/* Takes the next element of a comma-separated list, skipping empty ones. Returns false at the end. */
bool http_list_next(struct span *list, struct span *element);
bool http_list_has(struct span list, struct span lower);

/* Digits only, and below 2^63. */
bool http_length_parse(struct span text, uint64_t *length);

/* The digit's value, or -1. */
int http_hex_value(char c);

/* Writes in base 10 or 16, and returns the end. */
char *http_number_format(char *out, uint64_t number, unsigned base);

void http_date_format(char out[HTTP_DATE_LENGTH], time_t when);

/* Empty for a status that has none. */
struct span http_reason(unsigned status);
