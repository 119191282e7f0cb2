/* A chunked body has the same data and the same end however it is split. */
#include "http/http1_chunks.h"

#include "fuzz.h"
#include "http/buffer.h"

#include <sys/param.h>

struct outcome {
    int result;
    size_t used;
    struct buffer body;
};

static struct outcome decode(const uint8_t *data, size_t size, size_t step)
{
    struct outcome outcome = {0};
    struct http1_chunks chunks = {0};
    while (outcome.used < size && outcome.result == 0) {
        size_t length = MIN(step, size - outcome.used);
        char *copy = fuzz_copy(data + outcome.used, length);
        struct span rest = {copy, length};
        struct span piece;
        outcome.result = http1_chunks_next(&chunks, &rest, &piece);
        REQUIRE(rest.length < length && buffer_append(&outcome.body, piece) == 0);
        outcome.used += length - rest.length;
        free(copy);
    }
    return outcome;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct outcome whole = decode(data, size, size);
    struct outcome pieced = decode(data, size, 1 + size % 5);
    REQUIRE(whole.result == pieced.result && whole.used == pieced.used);
    REQUIRE(span_equals(buffer_bytes(&whole.body), buffer_bytes(&pieced.body)));
    REQUIRE(whole.result != 1 || memcmp(data + whole.used - 4, "\r\n\r\n", 4) == 0);
    buffer_release(&whole.body);
    buffer_release(&pieced.body);
    return 0;
}
