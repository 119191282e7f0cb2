/* Time in nanoseconds. The monotonic clock is the same in every process, so its readings can cross the channel. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SECOND UINT64_C(1000000000)
#define CLOCK_NEVER UINT64_MAX

static inline uint64_t clock_read_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static inline uint64_t clock_now_ns(void)
{
    return clock_read_ns(CLOCK_MONOTONIC);
}

static inline uint64_t clock_unix_ns(void)
{
    return clock_read_ns(CLOCK_REALTIME);
}

static inline struct timespec clock_to_timespec(uint64_t ns)
{
    return (struct timespec){.tv_sec = (time_t)(ns / NS_PER_SECOND), .tv_nsec = (long)(ns % NS_PER_SECOND)};
}

/* `from_ns` plus that many units, or CLOCK_NEVER if that is past the clock's range. */
static inline uint64_t clock_after(uint64_t from_ns, uint64_t count, uint64_t unit_ns)
{
    uint64_t ns;
    return __builtin_mul_overflow(count, unit_ns, &ns) || __builtin_add_overflow(from_ns, ns, &ns) ? CLOCK_NEVER : ns;
}
