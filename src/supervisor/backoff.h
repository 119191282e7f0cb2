/* Spaces the attempts at something that keeps failing. All zeros means that nothing has failed. */
#pragma once

#include <stdint.h>

struct backoff {
    uint32_t failures; /* in a row */
    uint64_t retry_ns;
};

static inline void backoff_fail(struct backoff *backoff, uint64_t now_ns, uint64_t first_ns, uint64_t longest_ns)
{
    uint64_t delay = first_ns;
    for (uint32_t i = 0; i < backoff->failures && delay < longest_ns; i++)
        delay *= 2;
    backoff->failures++;
    backoff->retry_ns = now_ns + (delay < longest_ns ? delay : longest_ns);
}
