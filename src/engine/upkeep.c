#include "engine/upkeep.h"

#include "base/clock.h"
#include "engine/body.h"
#include "engine/compat/opcache.h"
#include "engine/connections/pool.h"
#include "engine/recycle.h"
#include "engine/scheduler.h"

#include <malloc.h>

#define REQUESTS_PER_COLLECTION 100
/* A collection walks all that its roots reach, often the whole container. It may take one part in this of the time. */
#define COLLECTION_TIME_DIVISOR 100
#define CHEAP_COLLECTION_NS (100 * NS_PER_US)
#define UPKEEP_INTERVAL_NS NS_PER_SECOND

static WORKER_LOCAL struct {
    uint64_t due_ns;
    uint64_t requests_uncollected;
    uint64_t next_collection_ns;
} upkeep = {.due_ns = CLOCK_NEVER};

static void collect(void)
{
    gc_collect_cycles();
}

void upkeep_collect_cycles(void)
{
    zend_gc_status status;
    zend_gc_get_status(&status);
    upkeep.requests_uncollected = 0;
    if (status.num_roots == 0)
        return;
    uint64_t start_ns = clock_now_ns();
    scheduler_run_chore(collect);
    uint64_t spent_ns = clock_now_ns() - start_ns;
    upkeep.next_collection_ns = spent_ns > CHEAP_COLLECTION_NS ? start_ns + spent_ns * COLLECTION_TIME_DIVISOR : 0;
    counter_set(&worker.vitals->memory_bytes, zend_memory_usage(false));
}

void upkeep_after_request(uint64_t now_ns)
{
    if (upkeep.due_ns == CLOCK_NEVER)
        upkeep.due_ns = now_ns + UPKEEP_INTERVAL_NS;
    if (++upkeep.requests_uncollected >= REQUESTS_PER_COLLECTION && now_ns >= upkeep.next_collection_ns && gc_enabled())
        upkeep_collect_cycles();
    recycle_check_memory();
}

uint64_t upkeep_due_ns(void)
{
    return upkeep.due_ns;
}

void upkeep_run(uint64_t now_ns)
{
    if (upkeep.requests_uncollected > 0 && gc_enabled())
        upkeep_collect_cycles();
    if (fiber_pool_trim() > 0) {
        zend_mm_gc(zend_mm_get_heap());
        malloc_trim(0);
    }
    body_trim();
    opcache_check_restart();
    upkeep.due_ns = pools_expire(now_ns) || fiber_pool_is_large() ? now_ns + UPKEEP_INTERVAL_NS : CLOCK_NEVER;
}
