#include "cli/metrics.h"

#include "base/clock.h"
#include "cli/snapshot.h"

#include <inttypes.h>
#include <sys/param.h>

/* `name` is the family that samples are added to. */
struct page {
    FILE *out;
    const char *name;
};

static void begin(struct page *page, const char *type, const char *name, const char *help)
{
    page->name = name;
    fprintf(page->out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void print_gauge(struct page *page, const char *name, uint64_t value, const char *help)
{
    begin(page, "gauge", name, help);
    fprintf(page->out, "%s %" PRIu64 "\n", name, value);
}

static void print_counter(struct page *page, const char *name, uint64_t value, const char *help)
{
    begin(page, "counter", name, help);
    fprintf(page->out, "%s %" PRIu64 "\n", name, value);
}

/* Labels are only ever our own words, so they need no escaping. */
static void add_labelled(struct page *page, const char *label, const char *word, uint64_t value)
{
    fprintf(page->out, "%s{%s=\"%s\"} %" PRIu64 "\n", page->name, label, word, value);
}

static void add_numbered(struct page *page, const char *label, uint64_t number, uint64_t value)
{
    fprintf(page->out, "%s{%s=\"%" PRIu64 "\"} %" PRIu64 "\n", page->name, label, number, value);
}

static void add_each(struct page *page, const char *label, const char *const *words, const counter *values,
                     size_t count, bool with_zeros)
{
    for (size_t i = 0; i < count; i++) {
        if (with_zeros || counter_get(&values[i]) > 0)
            add_labelled(page, label, words[i], counter_get(&values[i]));
    }
}

static void print_histogram(struct page *page, const char *name, const struct histogram *histogram,
                            const struct histogram_scale *scale, const char *help)
{
    begin(page, "histogram", name, help);
    uint64_t count = 0;
    for (size_t i = 0; i < scale->count; i++) {
        count += counter_get(&histogram->buckets[i]);
        fprintf(page->out, "%s_bucket{le=\"%" PRIu64 "\"} %" PRIu64 "\n", name, scale->bounds_us[i], count);
    }
    count += counter_get(&histogram->buckets[scale->count]);
    fprintf(page->out, "%s_bucket{le=\"+Inf\"} %" PRIu64 "\n%s_sum %" PRIu64 "\n%s_count %" PRIu64 "\n", name, count,
            name, counter_get(&histogram->sum_us), name, count);
}

static void print_http(struct page *page, const struct gateway_stats *stats)
{
    static const char *const status_classes[] = {"1xx", "2xx", "3xx", "4xx", "5xx"};

    print_gauge(page, "oxphp_active_connections", counter_get(&stats->active_connections), "Open client connections.");
    print_gauge(page, "oxphp_accept_stalled", counter_get(&stats->accept_stalled) > 0,
                "1 while no new connection is accepted.");
    print_counter(page, "oxphp_accept_stalls_total", counter_get(&stats->accept_stalls),
                  "Times that a client had to wait to be accepted.");
    print_counter(page, "oxphp_requests_total", counter_get(&stats->requests), "Requests on the public listener.");
    print_counter(page, "oxphp_request_bytes_total", counter_get(&stats->request_bytes), "Bytes of request bodies.");
    print_counter(page, "oxphp_response_bytes_total", counter_get(&stats->response_bytes), "Bytes of response bodies.");
    begin(page, "counter", "oxphp_requests_by_method_total", "Requests by method.");
    add_each(page, "method", stats_method_names, stats->by_method, STATS_METHOD_COUNT, false);
    begin(page, "counter", "oxphp_responses_by_status_total", "Responses by class of status.");
    add_each(page, "status", status_classes, stats->by_status_class, ARRAY_LENGTH(status_classes), false);
    begin(page, "counter", "oxphp_request_cancelled_total", "Requests that were cut off.");
    add_each(page, "reason", stats_cancellation_names, stats->cancelled, STATS_CANCELLATION_COUNT, true);
    print_counter(page, "oxphp_static_cache_hits_total", counter_get(&stats->static_cache_hits),
                  "Lookups of files that the cache answered.");
    print_counter(page, "oxphp_static_cache_misses_total", counter_get(&stats->static_cache_misses),
                  "Lookups of files that went to the disk.");
    print_counter(page, "oxphp_compressed_responses_total", counter_get(&stats->compressed_responses),
                  "Responses that Yoke sent compressed.");
    print_counter(page, "oxphp_compression_bytes_saved_total", counter_get(&stats->compression_bytes_saved),
                  "Bytes that compression saved.");
    print_histogram(page, "oxphp_request_duration_us", &stats->duration, &stats_duration_scale,
                    "Microseconds from a request to its response.");
}

static void print_queue(struct page *page, const struct snapshot *snapshot, const struct config *config)
{
    const struct gateway_stats *stats = &snapshot->gateway;
    print_gauge(page, "oxphp_pending_requests", counter_get(&stats->pending_requests),
                "Requests for PHP that have no answer yet.");
    print_gauge(page, "oxphp_queue_depth", snapshot->queue_depth, "Requests that wait for a worker.");
    print_gauge(page, "oxphp_queue_capacity", config->queue_capacity, "Requests that may wait for a worker.");
    print_gauge(page, "oxphp_admission_slots_available",
                config->queue_capacity - MIN(snapshot->queue_depth, config->queue_capacity), "Room left in the queue.");
    print_gauge(page, "oxphp_admission_wait_budget_us", config->queue_wait_timeout_ms * 1000,
                "Microseconds that a request may wait.");
    print_gauge(page, "oxphp_admission_wait_budget_ceiling_us", config->queue_wait_timeout_ms * 1000,
                "The configured wait, in microseconds.");
    begin(page, "counter", "oxphp_admission_refused_total", "Requests refused before they reached a worker.");
    add_each(page, "reason", stats_refusal_names, stats->refused, STATS_REFUSAL_COUNT, true);
    print_counter(page, "oxphp_dropped_requests_total", counter_get(&stats->dropped),
                  "Requests lost with the worker that had taken them.");
    print_counter(page, "oxphp_abandoned_work_total", counter_get(&stats->abandoned),
                  "Running requests whose client left before the answer.");
}

static void histogram_merge(struct histogram *into, const struct histogram *from)
{
    counter_add(&into->sum_us, counter_get(&from->sum_us));
    for (size_t i = 0; i < ARRAY_LENGTH(into->buckets); i++)
        counter_add(&into->buckets[i], counter_get(&from->buckets[i]));
}

static void print_seat_totals(struct page *page, const struct channel *channel)
{
    struct channel_totals sum = {0};
    for (uint32_t seat = 0; seat < channel->geometry.seats; seat++) {
        const struct channel_totals *totals = &channel->seats[seat].totals;
        counter_add(&sum.requests_handled, counter_get(&totals->requests_handled));
        histogram_merge(&sum.queue_wait, &totals->queue_wait);
        histogram_merge(&sum.handler_time, &totals->handler_time);
    }
    uint64_t handled = counter_get(&sum.requests_handled);
    print_counter(page, "oxphp_worker_requests_handled_total", handled, "Requests that workers have handled.");
    print_counter(page, "oxphp_worker_soft_resets_total", handled, "Resets of request state, one for each request.");
    print_histogram(page, "oxphp_queue_wait_us", &sum.queue_wait, &channel_queue_wait_scale,
                    "Microseconds until a worker took the request.");
    print_histogram(page, "oxphp_worker_request_duration_us", &sum.handler_time, &channel_handler_time_scale,
                    "Microseconds in the handler.");
}

static void print_tasks(struct page *page, const struct server *server, const struct supervisor_stats *pool)
{
    const struct channel *channel = &server->front.channel;
    struct channel_task_totals sum = {.stranded = pool->tasks_killed};
    for (uint32_t seat = 0; seat < channel->geometry.seats; seat++) {
        const struct channel_task_totals *totals = &channel->seats[seat].totals.tasks;
        counter_add(&sum.dispatched, counter_get(&totals->dispatched));
        counter_add(&sum.rejected, counter_get(&totals->rejected));
        counter_add(&sum.completed, counter_get(&totals->completed));
        counter_add(&sum.failed, counter_get(&totals->failed));
        counter_add(&sum.cancelled, counter_get(&totals->cancelled));
        counter_add(&sum.stranded, counter_get(&totals->stranded));
        counter_add(&sum.discarded_bytes, counter_get(&totals->discarded_bytes));
    }
    print_counter(page, "oxphp_async_tasks_dispatched_total", sum.dispatched, "Tasks that were queued.");
    print_counter(page, "oxphp_async_tasks_rejected_total", sum.rejected, "Tasks that the pool had no room for.");
    print_counter(page, "oxphp_async_tasks_completed_total", sum.completed, "Tasks that returned.");
    print_counter(page, "oxphp_async_tasks_failed_total", sum.failed, "Tasks that threw, exited or died.");
    print_counter(page, "oxphp_async_tasks_cancelled_total", sum.cancelled,
                  "Tasks cancelled before their result came.");
    print_counter(page, "oxphp_async_tasks_stranded_total", sum.stranded,
                  "Cancelled tasks that had to be forced to end.");
    print_counter(page, "oxphp_async_output_discarded_bytes_total", sum.discarded_bytes, "Bytes that tasks printed.");
    print_gauge(page, "oxphp_async_tasks_in_flight", supervisor_tasks_in_flight(server->supervisor),
                "Tasks that are queued or running.");
    print_gauge(page, "oxphp_async_tasks_in_flight_limit", config_task_limit(&server->config->worker),
                "Tasks that may be queued or running.");
}

static void print_pool(struct page *page, const struct snapshot *snapshot, const struct config *config)
{
    const struct supervisor_stats *pool = snapshot->pool;
    uint64_t serving = snapshot->by_phase[WORKER_SERVING];
    print_gauge(page, "oxphp_worker_mode_enabled", config->worker_mode, "1 in worker mode.");
    print_gauge(page, "oxphp_pool_stalled", pool->is_stalled, "1 while requests wait and idle workers take none.");
    print_gauge(page, "oxphp_workers_min", snapshot->workers_min, "The pool's smallest size.");
    print_gauge(page, "oxphp_workers_max", config->workers_max, "The pool's largest size.");
    print_gauge(page, "oxphp_workers_current", serving, "Workers that take requests.");
    print_gauge(page, "oxphp_busy_workers", snapshot->busy, "Serving workers with a request in flight.");
    print_gauge(page, "oxphp_workers_idle", serving - snapshot->busy, "Serving workers with no request in flight.");
    print_gauge(page, "yoke_workers_booting", snapshot->by_phase[WORKER_BOOTING], "Workers that do not serve yet.");
    print_gauge(page, "yoke_workers_draining", snapshot->by_phase[WORKER_DRAINING], "Workers on their way out.");
    print_gauge(page, "yoke_draining_requests", snapshot->in_flight_draining, "Requests in draining workers.");
    print_gauge(page, "yoke_generation", pool->generation, "The generation that serves, or 0 before the first.");
    print_counter(page, "yoke_reloads_total", pool->reloads, "Reloads that succeeded.");
    print_counter(page, "yoke_reload_failures_total", pool->failed_reloads, "Reloads whose new code did not boot.");
    print_counter(page, "yoke_workers_crashed_total", pool->crashed, "Workers that died unasked.");
    print_counter(page, "oxphp_workers_spawned_total", pool->spawned, "Workers started, the first ones included.");
    print_counter(page, "oxphp_workers_retired_total", pool->retired, "Idle workers that the pool let go.");

    uint64_t recycles = 0;
    begin(page, "counter", "oxphp_worker_recycles_by_reason_total", "Recycled workers by reason.");
    for (enum control_exit reason = CONTROL_EXIT_SCHEDULED; reason < CONTROL_EXIT_COUNT; reason++) {
        add_labelled(page, "reason", control_exit_name(reason), pool->recycles[reason]);
        recycles += pool->recycles[reason];
    }
    print_counter(page, "oxphp_worker_recycles_total", recycles, "Recycled workers.");
}

/* A replacement shares its id with the worker that drains, so these series are of serving workers alone. */
static void print_per_worker(struct page *page, const struct snapshot *snapshot, const char *name, size_t field,
                             uint64_t unit, const char *help)
{
    begin(page, "gauge", name, help);
    uint32_t next_id = 0;
    for (size_t i = 0; i < snapshot->worker_count; i++) {
        const struct worker_snapshot *worker = &snapshot->workers[i];
        if (worker->report.phase != WORKER_SERVING || worker->report.id < next_id)
            continue;
        next_id = worker->report.id + 1;
        add_numbered(page, "worker", worker->report.id,
                     *(const uint64_t *)(const void *)((const char *)worker + field) / unit);
    }
}

static void print_workers(struct page *page, const struct snapshot *snapshot)
{
    print_per_worker(page, snapshot, "oxphp_worker_memory_bytes", offsetof(struct worker_snapshot, memory_bytes), 1,
                     "PHP's heap after the worker's latest request.");
    print_per_worker(page, snapshot, "oxphp_worker_uptime_seconds", offsetof(struct worker_snapshot, uptime_ns),
                     NS_PER_SECOND, "The worker's age.");
    print_per_worker(page, snapshot, "oxphp_worker_requests_count", offsetof(struct worker_snapshot, requests), 1,
                     "Requests since the worker booted.");
    print_per_worker(page, snapshot, "oxphp_worker_request_fibers_active", offsetof(struct worker_snapshot, in_flight),
                     1, "The worker's requests in flight.");
}

static void print_stuck(struct page *page, const struct snapshot *snapshot, uint64_t ids)
{
    static const char *const kinds[] = {[STUCK_IO] = "io", [STUCK_C_CALL] = "c_call", [STUCK_CPU] = "cpu"};

    begin(page, "gauge", "oxphp_worker_request_age_seconds", "The age of the oldest request under a worker id.");
    size_t next = 0;
    for (uint64_t id = 0; id < ids; id++) {
        uint64_t oldest = 0;
        for (; next < snapshot->worker_count && snapshot->workers[next].report.id == id; next++)
            oldest = MAX(oldest, snapshot->workers[next].oldest_age_ns);
        fprintf(page->out, "%s{worker_id=\"%" PRIu64 "\"} %.3f\n", page->name, id, (double)oldest / NS_PER_SECOND);
    }
    begin(page, "counter", "oxphp_worker_long_running_total", "Scans that found a request past the stuck threshold.");
    for (uint64_t id = 0; id < ids; id++)
        add_numbered(page, "worker_id", id, snapshot->pool->by_id[id].long_running);
    begin(page, "counter", "oxphp_worker_stuck_total", "The same scans, by what the worker was doing.");
    for (uint64_t id = 0; id < ids; id++) {
        for (size_t kind = 0; kind < STUCK_KIND_COUNT; kind++)
            fprintf(page->out, "%s{worker_id=\"%" PRIu64 "\",kind=\"%s\"} %" PRIu64 "\n", page->name, id, kinds[kind],
                    snapshot->pool->by_id[id].stuck[kind]);
    }
}

void metrics_print(FILE *out, struct server *server)
{
    struct page page = {.out = out};
    struct snapshot snapshot;
    snapshot_take(&snapshot, server);
    print_gauge(&page, "oxphp_uptime_seconds", snapshot.uptime_ns / NS_PER_SECOND, "The server's age.");
    print_http(&page, &snapshot.gateway);
    print_queue(&page, &snapshot, server->config);
    print_seat_totals(&page, &server->front.channel);
    print_pool(&page, &snapshot, server->config);
    print_workers(&page, &snapshot);
    print_stuck(&page, &snapshot, server->config->workers_max);
    if (snapshot.pool->has_used_tasks)
        print_tasks(&page, server, snapshot.pool);
    snapshot_free(&snapshot);
}
