/* How many CPUs this process can use, for the defaults that depend on it. */
#pragma once

#include <stdint.h>

struct cpus {
    uint64_t usable; /* at least 1 */
    uint64_t host;
    const char *source; /* what decided `usable`: "host", "affinity" or "cgroup quota" */
};

struct cpus cpus_count(void);
