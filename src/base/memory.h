/* Small allocations, whose failure leaves nothing sensible to do but abort. */
#pragma once

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static inline void *memory_require(void *allocated)
{
    if (!allocated)
        abort();
    return allocated;
}

/* A new text, for the caller to free. */
__attribute__((format(printf, 1, 2))) static inline char *memory_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text;
    if (vasprintf(&text, format, arguments) < 0)
        abort();
    va_end(arguments);
    return text;
}
