#include "cli/status.h"

#include "base/clock.h"
#include "base/utf8.h"
#include "base/version.h"
#include "cli/snapshot.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

struct cell {
    char text[32];
};

static struct cell duration_cell(uint64_t ns)
{
    struct cell cell;
    uint64_t minutes = ns / NS_PER_SECOND / 60;
    uint64_t hours = minutes / 60;
    if (minutes == 0)
        snprintf(cell.text, sizeof(cell), "%.1fs", (double)ns / NS_PER_SECOND);
    else if (hours == 0)
        snprintf(cell.text, sizeof(cell), "%" PRIu64 "m%02" PRIu64 "s", minutes, ns / NS_PER_SECOND % 60);
    else if (hours < 24)
        snprintf(cell.text, sizeof(cell), "%" PRIu64 "h%02" PRIu64 "m", hours, minutes % 60);
    else
        snprintf(cell.text, sizeof(cell), "%" PRIu64 "d%02" PRIu64 "h", hours / 24, hours % 24);
    return cell;
}

static const char *state_of(const struct worker_snapshot *worker)
{
    if (worker->report.phase == WORKER_SERVING)
        return worker->in_flight > 0 ? "busy" : "idle";
    return worker->report.phase == WORKER_BOOTING ? "booting" : "draining";
}

static void print_worker(FILE *out, const struct worker_snapshot *worker)
{
    if (worker->report.runs_tasks)
        fputs("task", out);
    else
        fprintf(out, "%4" PRIu32, worker->report.id);
    fprintf(out, " %10" PRIu64 " %8d  %-8s %7s %10" PRIu64 " %8.1fM %9" PRIu64, worker->report.generation,
            worker->report.pid, state_of(worker), duration_cell(worker->uptime_ns).text, worker->requests,
            (double)worker->memory_bytes / (1024 * 1024), worker->in_flight);
    if (!worker->has_oldest) {
        fprintf(out, " %7s  -\n", "-");
        return;
    }
    char *line = utf8_printable(worker->oldest.line, "");
    char *id = utf8_printable(worker->oldest.id, "");
    fprintf(out, " %7s  %s (%s)\n", duration_cell(worker->oldest_age_ns).text, line, id);
    free(id);
    free(line);
}

void status_print(FILE *out, struct server *server)
{
    struct snapshot snapshot;
    snapshot_take(&snapshot, server);
    char address[ADDRESS_TEXT_BYTES];
    const char *state = server->phase != SERVER_RUNNING  ? "shutting down"
                        : snapshot.pool->generation == 0 ? "starting"
                                                         : "serving";
    fprintf(out, "yoke %s, pid %d, %s on %s, up %s\n", yoke_version, getpid(), state,
            address_format(&server->public_listener.address, address), duration_cell(snapshot.uptime_ns).text);
    fprintf(out, "Requests: %" PRIu64 " in all, %" PRIu64 " in flight, %" PRIu64 " queued. Connections: %" PRIu64 "\n",
            counter_get(&snapshot.gateway.requests), snapshot.in_flight, snapshot.queue_depth,
            counter_get(&snapshot.gateway.active_connections));
    fprintf(out, "Workers: %" PRIu64 " serving, %" PRIu64 " booting, %" PRIu64 " draining\n\n",
            snapshot.by_phase[WORKER_SERVING], snapshot.by_phase[WORKER_BOOTING], snapshot.by_phase[WORKER_DRAINING]);

    fprintf(out, "%4s %10s %8s  %-8s %7s %10s %9s %9s %7s  %s\n", "ID", "GENERATION", "PID", "STATE", "UPTIME",
            "REQUESTS", "MEMORY", "IN-FLIGHT", "AGE", "OLDEST-REQUEST");
    for (size_t i = 0; i < snapshot.worker_count + snapshot.task_worker_count; i++)
        print_worker(out, &snapshot.workers[i]);
    snapshot_free(&snapshot);
}
