#include "cli/snapshot.h"

#include "base/clock.h"
#include "base/memory.h"

static uint64_t age_of(uint64_t since_ns)
{
    uint64_t now = clock_now_ns();
    return now > since_ns ? now - since_ns : 0;
}

static void read_vitals(struct worker_snapshot *worker)
{
    const struct channel_vitals *vitals = worker->report.vitals;
    worker->uptime_ns = age_of(worker->report.started_ns);
    worker->requests = counter_get(&vitals->requests);
    worker->memory_bytes = counter_get(&vitals->memory_bytes);
    worker->in_flight = counter_get(&vitals->in_flight);
    worker->has_oldest = channel_activity_read(&vitals->oldest, &worker->oldest) ||
                         channel_activity_read(&vitals->running, &worker->oldest);
    worker->oldest_age_ns = worker->has_oldest ? age_of(counter_get(&worker->oldest.since_ns)) : 0;
}

static int compare_workers(const void *left, const void *right)
{
    const struct worker_report *a = &((const struct worker_snapshot *)left)->report;
    const struct worker_report *b = &((const struct worker_snapshot *)right)->report;
    if (a->runs_tasks != b->runs_tasks)
        return a->runs_tasks ? 1 : -1;
    if (a->id != b->id)
        return a->id < b->id ? -1 : 1;
    return (a->started_ns < b->started_ns) - (a->started_ns > b->started_ns);
}

void snapshot_take(struct snapshot *snapshot, struct server *server)
{
    uint32_t seats = server->front.channel.geometry.seats;
    *snapshot = (struct snapshot){
        .uptime_ns = age_of(server->started_ns),
        .queue_depth = channel_front_depth(&server->front),
        .workers_min = supervisor_workers_min(server->supervisor),
        .pool = supervisor_stats(server->supervisor),
        .workers = memory_require(calloc(seats, sizeof(*snapshot->workers))),
    };
    gateway_read_stats(server->gateway, &snapshot->gateway);

    size_t count = 0;
    for (uint32_t seat = 0; seat < seats; seat++) {
        struct worker_snapshot *worker = &snapshot->workers[count];
        if (!supervisor_report(server->supervisor, seat, &worker->report))
            continue;
        read_vitals(worker);
        count++;
        if (worker->report.runs_tasks)
            continue;
        snapshot->worker_count++;
        snapshot->by_phase[worker->report.phase]++;
        snapshot->busy += worker->report.phase == WORKER_SERVING && worker->in_flight > 0;
        snapshot->in_flight += worker->in_flight;
        if (worker->report.phase == WORKER_DRAINING)
            snapshot->in_flight_draining += worker->in_flight;
    }
    snapshot->task_worker_count = count - snapshot->worker_count;
    qsort(snapshot->workers, count, sizeof(*snapshot->workers), compare_workers);
}

void snapshot_free(struct snapshot *snapshot)
{
    free(snapshot->workers);
}
