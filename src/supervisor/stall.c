#include "supervisor/stall.h"

#include "supervisor/worker.h"

#define SCAN_NS NS_PER_SECOND
#define STALL_WARNING_SCANS 2
#define STALL_MINUTE_SCANS 60

static uint32_t count_idle_workers(const struct supervisor *supervisor)
{
    uint32_t idle = 0;
    for (uint32_t seat = 0; seat < supervisor->seats; seat++) {
        const struct worker *worker = &supervisor->workers[seat];
        idle += worker_is_serving(worker) && counter_get(&worker_vitals(worker)->in_flight) == 0;
    }
    return idle;
}

static void scan(struct supervisor *supervisor)
{
    struct stall *stall = &supervisor->stall;
    uint64_t handled = supervisor_requests_handled(supervisor);
    bool has_progressed = handled != stall->handled;
    stall->handled = handled;
    uint64_t depth = channel_front_depth(supervisor->front);
    uint64_t capacity = supervisor->front->channel.geometry.queue_capacity;
    uint32_t idle = count_idle_workers(supervisor);

    if (handled > 0 && !has_progressed && depth > 0 && idle > 0) {
        stall->clear_scans = 0;
        if (++stall->stalled_scans % STALL_MINUTE_SCANS == STALL_WARNING_SCANS)
            log_warn(
                "PHP requests are waiting while the pool has idle workers and got nothing done since the last scan",
                LOG_NUMBER("queue_depth", depth), LOG_NUMBER("queue_capacity", capacity),
                LOG_NUMBER("admission_slots_available", capacity - depth), LOG_NUMBER("workers_idle", idle));
        supervisor->stats.is_stalled = stall->stalled_scans >= STALL_WARNING_SCANS + STALL_MINUTE_SCANS;
    } else if (stall->stalled_scans < STALL_WARNING_SCANS) {
        stall->stalled_scans = 0;
    } else if (has_progressed || ++stall->clear_scans == STALL_MINUTE_SCANS) {
        log_info("PHP pool is reaching workers again", LOG_NUMBER("queue_depth", depth),
                 LOG_NUMBER("admission_slots_available", capacity - depth), LOG_NUMBER("workers_idle", idle));
        stall->stalled_scans = 0;
        supervisor->stats.is_stalled = false;
    }
}

void stall_tick(struct supervisor *supervisor)
{
    if (supervisor_is_due(supervisor, supervisor->stall.next_scan_ns)) {
        supervisor->stall.next_scan_ns = supervisor->now_ns + SCAN_NS;
        scan(supervisor);
    }
}
