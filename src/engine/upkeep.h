/* What a worker does between requests: collecting cycles, giving memory back, and watching OPcache. Loop only. */
#pragma once

#include <stdint.h>

void upkeep_after_request(uint64_t now_ns);

/* When upkeep_run() is next wanted. Never, once a worker is at rest. */
uint64_t upkeep_due_ns(void);
void upkeep_run(uint64_t now_ns);

void upkeep_collect_cycles(void);
