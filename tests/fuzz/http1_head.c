/* A request's head means the same however it is split, and what is accepted is fit to pass on. */
#include "http/http1_head.h"

#include "fuzz.h"
#include "http/syntax.h"

#include <errno.h>
#include <sys/param.h>

#define MAX_HEAD_BYTES 1024

static void check_accepted(const struct http_request *request)
{
    REQUIRE(http_is_token(request->method));
    REQUIRE(request->target.data[0] == '/' || span_equals(request->target, SPAN("*")));
    REQUIRE(http_is_text(request->target) && !memchr(request->target.data, ' ', request->target.length));
    REQUIRE(http_is_authority(request->authority) || request->protocol == WIRE_HTTP_1_0);
    REQUIRE(request->has_body || request->body_length == 0);
    for (size_t i = 0; i < request->field_count; i++) {
        struct field field = request->fields[i];
        REQUIRE(http_is_token(field.name) && http_is_text(field.value));
        REQUIRE(!span_equals_folded(field.name, SPAN("content-length")));
        REQUIRE(!span_equals_folded(field.name, SPAN("transfer-encoding")));
    }
}

static void check_same(const struct http_request *a, const struct http_request *b)
{
    REQUIRE(span_equals(a->method, b->method) && span_equals(a->target, b->target));
    REQUIRE(span_equals(a->authority, b->authority) && a->wants_keep_alive == b->wants_keep_alive);
    REQUIRE(a->body_length == b->body_length && a->field_count == b->field_count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct http_request whole, pieced;
    char *input = fuzz_copy(data, size);
    int expected = http1_head_parse(&(struct http1_head_scan){0}, input, size, MAX_HEAD_BYTES, &whole);
    REQUIRE(expected == -EAGAIN || (expected == -EPROTO) == (whole.refusal != 0));

    struct http1_head_scan scan = {0};
    char *start = NULL;
    int result = -EAGAIN;
    for (size_t length = 0; length < size && result == -EAGAIN;) {
        length = MIN(length + 1 + size % 7, size);
        free(start);
        start = fuzz_copy(data, length);
        result = http1_head_parse(&scan, start, length, MAX_HEAD_BYTES, &pieced);
    }
    REQUIRE(result == expected);
    if (result > 0) {
        check_accepted(&whole);
        check_same(&whole, &pieced);
    }
    free(start);
    free(input);
    return 0;
}
