#include "gateway/shedding.h"

#include "base/clock.h"
#include "base/log.h"

#define MINUTE_NS (60 * NS_PER_SECOND)

#define REFUSAL_FIELDS(prefix, counts)                                                       \
    LOG_NUMBER(prefix "refused", (counts)[STATS_QUEUE_FULL] + (counts)[STATS_WAIT_TIMEOUT]), \
        LOG_NUMBER(prefix "refused_queue_full", (counts)[STATS_QUEUE_FULL]),                 \
        LOG_NUMBER(prefix "refused_wait_timeout", (counts)[STATS_WAIT_TIMEOUT])
#define DEPTH_FIELDS(queue) \
    LOG_NUMBER("queue_depth", (queue).depth), LOG_NUMBER("admission_slots_available", (queue).capacity - (queue).depth)
#define LIMIT_FIELDS(queue)                                                                               \
    LOG_NUMBER("queue_capacity", (queue).capacity), LOG_NUMBER("wait_budget_us", (queue).wait_budget_us), \
        LOG_NUMBER("wait_budget_ceiling_us", (queue).wait_budget_us)

/* Returns whether there were any since the last scan. */
static bool take_refusals(struct shedding *shedding, const struct gateway_stats *stats)
{
    bool has_refused = false;
    for (size_t reason = 0; reason < SHEDDING_REASONS; reason++) {
        uint64_t fresh = counter_get(&stats->refused[reason]) - shedding->seen[reason];
        shedding->seen[reason] += fresh;
        shedding->episode[reason] += fresh;
        has_refused |= fresh > 0;
    }
    return has_refused;
}

void shedding_scan(struct shedding *shedding, const struct gateway_stats *stats, struct shedding_queue queue,
                   uint64_t now_ns)
{
    if (take_refusals(shedding, stats)) {
        shedding->refused_ns = now_ns;
        if (shedding->began_ns == 0) {
            shedding->began_ns = shedding->logged_ns = now_ns;
            log_warn("PHP admission has started shedding requests under overload",
                     REFUSAL_FIELDS("", shedding->episode), DEPTH_FIELDS(queue), LIMIT_FIELDS(queue));
        } else if (now_ns - shedding->logged_ns >= MINUTE_NS) {
            shedding->logged_ns = now_ns;
            log_warn("PHP admission is still shedding requests under overload",
                     REFUSAL_FIELDS("episode_", shedding->episode), DEPTH_FIELDS(queue), LIMIT_FIELDS(queue));
        }
    } else if (shedding->began_ns != 0 && now_ns - shedding->refused_ns >= MINUTE_NS) {
        log_info("PHP admission has stopped shedding requests", REFUSAL_FIELDS("episode_", shedding->episode),
                 LOG_NUMBER("duration_ms", (shedding->refused_ns - shedding->began_ns) / NS_PER_MS),
                 DEPTH_FIELDS(queue));
        shedding->began_ns = 0;
        memset(shedding->episode, 0, sizeof(shedding->episode));
    }
}
