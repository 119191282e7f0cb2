/* Reads a fuzzer's input as lines of "name:value", each value in an allocation with no byte to spare. */
#pragma once

#include "fuzz.h"
#include "http/message.h"
#include "http/syntax.h"

#define FUZZ_MAX_FIELDS 16

static inline void fuzz_read_fields(struct http_request *request, const uint8_t *data, size_t size)
{
    http_request_clear(request);
    for (struct span rest = {(const char *)data, size}; rest.length > 0 && request->field_count < FUZZ_MAX_FIELDS;) {
        const char *end = memchr(rest.data, '\n', rest.length);
        struct span line = span_before(rest, end != NULL ? (size_t)(end - rest.data) : rest.length);
        rest = span_after(rest, line.length + (end != NULL));
        const char *colon = memchr(line.data, ':', line.length);
        if (colon == NULL || !http_is_text(line))
            continue;
        struct span name = span_before(line, (size_t)(colon - line.data));
        struct span value = http_trim(span_after(line, name.length + 1));
        value.data = fuzz_copy(value.data, value.length);
        request->fields[request->field_count++] = (struct field){name, value};
    }
}

static inline void fuzz_free_fields(struct http_request *request)
{
    while (request->field_count > 0)
        free((char *)request->fields[--request->field_count].value.data);
}
