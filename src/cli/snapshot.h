/* The server's state at one moment, as the metrics, the health checks and `yoke status` show it. */
#pragma once

#include "cli/server.h"
#include "gateway/stats.h"

struct worker_snapshot {
    struct worker_report report;
    uint64_t uptime_ns;
    uint64_t requests;
    uint64_t memory_bytes;
    uint64_t in_flight;
    bool has_oldest;
    uint64_t oldest_age_ns;
    struct channel_activity oldest;
};

struct snapshot {
    uint64_t uptime_ns;
    uint64_t queue_depth;
    uint64_t workers_min;
    struct gateway_stats gateway;
    const struct supervisor_stats *pool;
    struct worker_snapshot *workers; /* by id, then the newest first; the task workers follow */
    size_t worker_count;
    size_t task_worker_count;
    uint64_t by_phase[WORKER_DRAINING + 1];
    uint64_t busy; /* of those that serve */
    uint64_t in_flight;
    uint64_t in_flight_draining;
};

void snapshot_take(struct snapshot *snapshot, struct server *server);
void snapshot_free(struct snapshot *snapshot);
