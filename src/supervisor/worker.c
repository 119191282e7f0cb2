#include "supervisor/worker.h"

#include "supervisor/generation.h"
#include "supervisor/launch.h"
#include "supervisor/pool.h"
#include "supervisor/tasks.h"

#include <stdio.h>
#include <sys/wait.h>

static int spawn(struct worker *worker, struct generation *generation, uint32_t id, bool runs_tasks)
{
    struct supervisor *supervisor = worker->supervisor;
    uint32_t orders =
        supervisor->standing_orders | (generation->phase == GENERATION_SERVING || runs_tasks ? 0 : CHANNEL_ORDER_HOLD);
    channel_front_reset_seat(supervisor->front, worker->seat, orders);
    struct control_message message = {.kind = CONTROL_SPAWN, .seat = worker->seat, .spawn = {id, runs_tasks}};
    int error = control_send(generation->control, &message, SPAN(""), supervisor->front->seat_bells[worker->seat]);
    if (error < 0)
        return error;
    *worker = (struct worker){
        .supervisor = supervisor,
        .seat = worker->seat,
        .generation = generation,
        .runs_tasks = runs_tasks,
        .id = id,
        .orders = orders,
        .spawned_ns = supervisor->now_ns,
        .overdue_slot = CHANNEL_NO_SLOT,
    };
    generation->seated++;
    return 0;
}

int worker_spawn(struct worker *worker, struct generation *generation, uint32_t id)
{
    int error = spawn(worker, generation, id, false);
    if (error < 0)
        return error;
    generation->by_id[id] = worker;
    generation->pool_size++;
    generation->supervisor->stats.spawned++;
    return 0;
}

int worker_spawn_for_tasks(struct worker *worker, struct generation *generation)
{
    return spawn(worker, generation, 0, true);
}

void worker_interrupt(const struct worker *worker)
{
    if (worker->pid != 0 && !worker->generation->has_exited)
        tgkill(worker->pid, worker->tid, CONTROL_INTERRUPT_SIGNAL);
}

static void set_orders(struct worker *worker, uint32_t orders)
{
    if (worker->orders == orders)
        return;
    worker->orders = orders;
    channel_front_order(worker->supervisor->front, worker->seat, orders);
    worker_interrupt(worker);
}

void worker_order(struct worker *worker, uint32_t orders)
{
    set_orders(worker, worker->orders | orders);
}

void worker_release(struct worker *worker)
{
    set_orders(worker, worker->orders & ~(uint32_t)CHANNEL_ORDER_HOLD);
}

static void give_up_id(struct worker *worker)
{
    struct generation *generation = worker->generation;
    if (generation->by_id[worker->id] != worker)
        return;
    generation->by_id[worker->id] = NULL;
    generation->pool_size--;
    generation->vacated_id = worker->id;
}

static void begin_draining(struct worker *worker)
{
    if (worker->draining_ns == 0)
        worker->draining_ns = worker->supervisor->now_ns;
    give_up_id(worker);
}

void worker_dismiss(struct worker *worker)
{
    begin_draining(worker);
    worker_order(worker, CHANNEL_ORDER_LEAVE);
}

void worker_write_off(struct worker *worker)
{
    if (worker->killed_ns == 0)
        worker->killed_ns = worker->supervisor->now_ns;
    worker_dismiss(worker);
}

void worker_kill(struct worker *worker)
{
    worker_write_off(worker);
    /* A worker that never said who it is has an engine that no longer answers. */
    if (worker->generation->uses_threads || worker->pid == 0)
        worker->generation->is_spoiled = true;
    else
        kill(worker->pid, SIGKILL);
}

void worker_log(const struct worker *worker, enum log_level level, const char *message, struct log_field detail)
{
    const struct channel_vitals *vitals = worker_vitals(worker);
    struct channel_activity request;
    bool has_request = channel_activity_read(&vitals->running, &request);
    uint64_t age_ms = (clock_now_ns() - counter_get(&request.since_ns)) / NS_PER_MS;
    LOG_AT(level, message, worker->runs_tasks ? LOG_NOTHING : LOG_NUMBER("worker_id", worker->id),
           LOG_NUMBER("pid", worker->pid), detail, LOG_NUMBER("in_flight", counter_get(&vitals->in_flight)),
           has_request ? LOG_TEXT("request", request.line) : LOG_NOTHING,
           has_request ? LOG_TEXT("request_id", request.id) : LOG_NOTHING,
           has_request ? LOG_NUMBER("request_age_ms", age_ms) : LOG_NOTHING);
}

static void on_reclaimed(void *argument)
{
    struct worker *worker = argument;
    worker->is_being_reclaimed = false;
    supervisor_note_event(worker->supervisor);
}

void worker_vacate(struct worker *worker)
{
    struct supervisor *supervisor = worker->supervisor;
    /* A thread that was given up may have got further since. */
    bool is_still_overdue = counter_get(&worker_vitals(worker)->running_slot) == (uint64_t)worker->overdue_slot + 1;
    tasks_vacate(worker);
    give_up_id(worker);
    worker->generation->seated--;
    worker->generation = NULL;
    worker->is_being_reclaimed = true;
    channel_front_reset_seat(supervisor->front, worker->seat, 0);
    supervisor_wake_workers(supervisor);
    supervisor->events.reclaim_seat(supervisor->events.context, worker->seat,
                                    is_still_overdue ? worker->overdue_slot : CHANNEL_NO_SLOT, on_reclaimed, worker);
}

void worker_fail_boot(struct worker *worker, const char *error)
{
    struct generation *generation = worker->generation;
    if (worker->has_failed_to_boot || worker->draining_ns != 0)
        return;
    worker->has_failed_to_boot = true;
    if (worker->runs_tasks) {
        tasks_note_failed_boot(worker, error);
    } else if (generation->phase == GENERATION_SERVING) {
        worker_dismiss(worker);
        pool_note_failed_boot(worker, error);
    } else {
        generation_fail(generation, error);
    }
}

/* Returns whether the pool is the smaller for it. */
static bool leave_pool_unasked(struct worker *worker)
{
    if (worker->draining_ns != 0)
        return false;
    begin_draining(worker);
    pool_note_exit(worker);
    return true;
}

static void on_leaving(struct worker *worker, const struct control_message *message)
{
    struct supervisor *supervisor = worker->supervisor;
    enum control_exit reason = message->leaving.reason;
    if (control_exit_name(reason) == NULL)
        return;
    supervisor->stats.recycles[reason]++;
    bool is_for_memory = reason == CONTROL_EXIT_MAX_MEMORY;
    if (reason == CONTROL_EXIT_ERROR)
        log_warn("Worker mode thread retired after consecutive request failures", LOG_NUMBER("worker_id", worker->id));
    else
        log_info("Worker mode thread recycled", LOG_TEXT("reason", control_exit_name(reason)),
                 is_for_memory ? LOG_NUMBER("memory_bytes", message->leaving.memory_bytes) : LOG_NOTHING,
                 is_for_memory ? LOG_NUMBER("max_memory_bytes", message->leaving.max_memory_bytes) : LOG_NOTHING,
                 LOG_NUMBER("worker_id", worker->id));

    if (!leave_pool_unasked(worker))
        return;
    if (reason == CONTROL_EXIT_ERROR)
        pool_log_dead_workers(supervisor, 1, worker->generation->pool_size);
    else
        log_info("Recycled workers detected", LOG_NUMBER("recycled", 1),
                 LOG_NUMBER("remaining", worker->generation->pool_size));
}

static void fail_boot_by_death(struct worker *worker, const struct control_message *message)
{
    char error[SUPERVISOR_ERROR_MAX];
    if (message->gone.spawn_errno != 0)
        snprintf(error, sizeof(error),
                 "A worker could not be started: %s. Lower PHP_WORKERS, or raise the limits on processes and memory",
                 strerror(message->gone.spawn_errno));
    else
        snprintf(error, sizeof(error),
                 "A worker %s while the application booted. Look for a crash in a PHP extension, or a lack of memory",
                 launch_describe_exit(message->gone.wait_status));
    worker_fail_boot(worker, error);
}

static void on_gone(struct worker *worker, const struct control_message *message)
{
    struct supervisor *supervisor = worker->supervisor;
    int wait_status = message->gone.wait_status;
    if (worker->ready_ns == 0) {
        fail_boot_by_death(worker, message);
    } else if (worker->killed_ns == 0 && (worker->left_ns == 0 || WIFSIGNALED(wait_status))) {
        supervisor->stats.crashed++;
        worker_log(worker, LOG_LEVEL_ERROR, "Worker died", LOG_TEXT("cause", launch_describe_exit(wait_status)));
        if (leave_pool_unasked(worker))
            pool_log_dead_workers(supervisor, 1, worker->generation->pool_size);
    }
    worker_vacate(worker);
}

void worker_handle(struct worker *worker, const struct control_packet *packet)
{
    struct supervisor *supervisor = worker->supervisor;
    const struct control_message *message = &packet->message;
    if (worker->runs_tasks && tasks_handle(worker, packet))
        return;
    switch (message->kind) {
    case CONTROL_SPAWNED:
        /* To kill(), the lower numbers mean whole groups. */
        if (worker->pid == 0 && message->spawned.pid > 1) {
            worker->pid = message->spawned.pid;
            worker->tid = message->spawned.tid;
        }
        break;
    case CONTROL_BOOT_FAILED:
        worker->left_ns = supervisor->now_ns;
        worker_fail_boot(worker, packet->text);
        break;
    case CONTROL_READY:
        if (worker->ready_ns == 0) {
            worker->ready_ns = supervisor->now_ns;
            worker->generation->prefers_dynamic_pool |= message->ready.prefers_dynamic_pool;
            pool_note_boot(worker);
        }
        break;
    case CONTROL_LEAVING:
        on_leaving(worker, message);
        break;
    case CONTROL_LEFT:
        worker->left_ns = supervisor->now_ns;
        if (leave_pool_unasked(worker))
            pool_log_dead_workers(supervisor, 1, worker->generation->pool_size);
        break;
    case CONTROL_FETCH:
        tasks_answer(worker, packet);
        break;
    case CONTROL_GONE:
        on_gone(worker, message);
        break;
    }
}
