#include "supervisor/watchdog.h"

#include "supervisor/pool.h"
#include "supervisor/worker.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* A parked request can wake just before its deadline, so a worker with requests is looked at often. */
#define BUSY_TICK_NS (50 * NS_PER_MS)
#define INTERRUPT_REPEAT_NS (20 * NS_PER_MS)
/* How long a shutdown waits for a worker that is still booting. */
#define STOP_BOOT_PATIENCE_NS NS_PER_SECOND

#define COUNT_INTERVAL_NS NS_PER_SECOND
/* The shortest time over which a worker's progress is judged. */
#define SAMPLE_NS (250 * NS_PER_MS)
/* Using less than this share of a core counts as waiting. Our own interrupts cost a little. */
#define WAITING_CPU_DIVISOR 20
#define PROC_STAT_UTIME_FIELD 14

static uint64_t thread_cpu_ns(const struct worker *worker)
{
    char path[64];
    char text[1024];
    snprintf(path, sizeof(path), "/proc/%d/task/%d/stat", worker->pid, worker->tid);
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return 0;
    text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
    fclose(file);
    /* The second field is the thread's name in brackets, and may hold anything. */
    char *cursor = strrchr(text, ')');
    for (int field = 2; cursor != NULL && field < PROC_STAT_UTIME_FIELD; field++)
        cursor = strchr(cursor + 1, ' ');
    if (cursor == NULL)
        return 0;
    uint64_t ticks = strtoull(cursor, &cursor, 10);
    ticks += strtoull(cursor, NULL, 10);
    return ticks * (NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
}

/* The interrupt adds a heartbeat after the sample, if PHP code runs. */
static void take_sample(struct worker *worker)
{
    worker->sample = (struct progress_sample){
        .taken_ns = worker->supervisor->now_ns,
        .cpu_ns = thread_cpu_ns(worker),
        .heartbeats = counter_get(&worker_vitals(worker)->heartbeats),
    };
    worker_interrupt(worker);
}

static enum stuck_kind count_stuck(struct worker *worker)
{
    struct progress_sample before = worker->sample;
    take_sample(worker);
    enum stuck_kind kind = worker->sample.heartbeats != before.heartbeats ? STUCK_CPU : STUCK_C_CALL;
    if (worker->sample.cpu_ns <= before.cpu_ns + (worker->sample.taken_ns - before.taken_ns) / WAITING_CPU_DIVISOR)
        kind = STUCK_IO;
    struct worker_id_stats *stats = &worker->supervisor->id_stats[worker->id];
    stats->long_running += !worker->runs_tasks;
    stats->stuck[kind] += !worker->runs_tasks;
    worker->counted_stuck_ns = worker->supervisor->now_ns;
    return kind;
}

static struct log_field kind_field(enum stuck_kind kind)
{
    static const char *const names[] = {[STUCK_IO] = "io", [STUCK_C_CALL] = "c_call", [STUCK_CPU] = "cpu"};
    return LOG_TEXT("kind", names[kind]);
}

/* Returns whether a request is old enough that the sample is worth keeping. */
static bool check_request_age(struct worker *worker)
{
    struct supervisor *supervisor = worker->supervisor;
    uint64_t since = counter_get(&worker_vitals(worker)->oldest.since_ns);
    uint64_t stuck_ns = since + supervisor->config->worker_stuck_seconds * NS_PER_SECOND;
    if (since == 0 || worker->runs_tasks || !supervisor_is_due(supervisor, stuck_ns - SAMPLE_NS))
        return false;
    if (worker->sample.taken_ns == 0)
        take_sample(worker);
    if (supervisor_is_due(supervisor, stuck_ns) && supervisor_is_due(supervisor, worker->sample.taken_ns + SAMPLE_NS) &&
        supervisor_is_due(supervisor, worker->counted_stuck_ns + COUNT_INTERVAL_NS))
        count_stuck(worker);
    return true;
}

static void kill_wedged(struct worker *worker)
{
    bool was_in_pool = worker->draining_ns == 0 && !worker->runs_tasks;
    worker->overdue_slot = (uint32_t)counter_get(&worker_vitals(worker)->running_slot) - 1;
    worker_log(worker, LOG_LEVEL_ERROR, "Worker is stuck past its time limit; killing it",
               kind_field(count_stuck(worker)));
    if (was_in_pool)
        pool_log_dead_workers(worker->supervisor, 1, worker->generation->pool_size - 1);
    worker_kill(worker);
}

/* Returns whether the code that runs is overdue. */
static bool check_deadline(struct worker *worker)
{
    struct supervisor *supervisor = worker->supervisor;
    uint64_t deadline = counter_get(&worker_vitals(worker)->deadline_ns);
    if (deadline == 0 || !supervisor_is_due(supervisor, deadline)) {
        worker->overdue_deadline_ns = 0;
        return false;
    }
    if (worker->overdue_deadline_ns != deadline) {
        worker->overdue_deadline_ns = deadline;
        worker->overdue_since_ns = supervisor->now_ns;
    }
    worker_interrupt(worker);
    supervisor_tick_within(supervisor, INTERRUPT_REPEAT_NS);
    if (worker->sample.taken_ns == 0)
        take_sample(worker);

    /* One that hangs in its boot is killed as a boot that failed. */
    uint64_t grace = supervisor->config->worker_kill_grace_seconds * NS_PER_SECOND;
    if (grace > 0 && (worker->ready_ns != 0 || worker->left_ns != 0) &&
        supervisor_is_due(supervisor, worker->overdue_since_ns + grace))
        kill_wedged(worker);
    return true;
}

static void check_boot(struct worker *worker)
{
    struct supervisor *supervisor = worker->supervisor;
    uint64_t seconds = supervisor->config->worker_boot_timeout_seconds;
    if (supervisor->stopping_ns != 0 &&
        supervisor_is_due(supervisor, supervisor->stopping_ns + STOP_BOOT_PATIENCE_NS)) {
        worker_kill(worker);
    } else if (supervisor_is_due(supervisor, worker->spawned_ns + seconds * NS_PER_SECOND)) {
        char error[SUPERVISOR_ERROR_MAX];
        if (worker->pid == 0 || !supervisor->config->worker_mode)
            snprintf(error, sizeof(error),
                     "The PHP engine did not start a worker within %" PRIu64
                     " s. Check whether the machine is short of memory, or raise WORKER_BOOT_TIMEOUT_SECONDS",
                     seconds);
        else if (worker->runs_tasks)
            snprintf(error, sizeof(error),
                     "ASYNC_BOOTSTRAP did not end within %" PRIu64
                     " s. Find what it waits for, or raise WORKER_BOOT_TIMEOUT_SECONDS",
                     seconds);
        else
            snprintf(error, sizeof(error),
                     "%s did not reach oxphp_worker() within %" PRIu64
                     " s. Find what its bootstrap waits for, or raise "
                     "WORKER_BOOT_TIMEOUT_SECONDS",
                     supervisor->config->entry_file, seconds);
        worker_fail_boot(worker, error);
        worker_kill(worker);
    }
}

/* With no time limit of its own, the code after the loop gets as long as the code before it. */
static void check_exit(struct worker *worker)
{
    struct supervisor *supervisor = worker->supervisor;
    uint64_t seconds = supervisor->config->worker_boot_timeout_seconds;
    if (counter_get(&worker_vitals(worker)->deadline_ns) != 0 ||
        !supervisor_is_due(supervisor, worker->left_ns + seconds * NS_PER_SECOND))
        return;
    worker_log(worker, LOG_LEVEL_WARN, "Worker did not exit after its loop ended; killing it",
               LOG_NUMBER("waited_seconds", seconds));
    worker_kill(worker);
}

static void check_worker(struct worker *worker)
{
    if (counter_get(&worker_vitals(worker)->in_flight) > 0) {
        supervisor_tick_within(worker->supervisor, BUSY_TICK_NS);
        if (worker->orders & CHANNEL_ORDER_CANCEL_ALL)
            worker_interrupt(worker);
    }
    bool is_old = check_request_age(worker);
    if (!check_deadline(worker) && !is_old)
        worker->sample.taken_ns = 0;
    if (worker->killed_ns != 0)
        return;
    if (worker->left_ns != 0)
        check_exit(worker);
    else if (worker->ready_ns == 0)
        check_boot(worker);
}

void watchdog_tick(struct supervisor *supervisor)
{
    for (uint32_t seat = 0; seat < supervisor->seats; seat++) {
        struct worker *worker = &supervisor->workers[seat];
        if (worker->generation != NULL && worker->killed_ns == 0)
            check_worker(worker);
    }
}
