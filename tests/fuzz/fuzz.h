/* Each C file here is one libFuzzer target, whose first inputs are in seeds/ under its name. See scripts/fuzz. */
#pragma once

#include "base/memory.h"
#include "base/span.h"

#include <stdint.h>

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition)                                                          \
    do {                                                                            \
        if (!(condition)) {                                                         \
            fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition); \
            abort();                                                                \
        }                                                                           \
    } while (0)

/* A copy with no byte to spare, so that the sanitizer sees any reading past it. For the caller to free. */
static inline char *fuzz_copy(const void *data, size_t size)
{
    return memcpy(memory_require(malloc(size)), data, size);
}

static inline void fuzz_discard_log(struct span line)
{
    (void)line;
}
