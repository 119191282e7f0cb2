#include "supervisor/tasks.h"

#include "channel/tasks.h"
#include "supervisor/launch.h"
#include "supervisor/pool.h"
#include "supervisor/worker.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define RETRY_FIRST_NS (20 * NS_PER_MS)
#define RETRY_LONGEST_NS NS_PER_SECOND
#define BUSY_TICK_NS (50 * NS_PER_MS)

struct task_seat {
    uint64_t lane_id; /* 0 if the seat's worker has no lane */
    int lane_memory;
    struct channel lane;
    uint64_t cancelled_task_ns; /* when its worker took the cancelled task that it runs, which tells that task apart */
    uint64_t cancelled_since_ns;
};

struct task_pool {
    int memory;
    struct task_board *board;
    uint64_t lanes_opened;
    struct backoff failures;
    struct task_seat seats[];
};

struct census {
    uint32_t ready;
    uint32_t booting;
    uint32_t clients; /* living workers of the other kind */
};

static struct census take_census(const struct generation *generation)
{
    const struct supervisor *supervisor = generation->supervisor;
    struct census census = {0};
    for (const struct worker *worker = supervisor->workers; worker < supervisor->workers + supervisor->seats;
         worker++) {
        if (worker->generation != generation)
            continue;
        if (!worker->runs_tasks)
            census.clients += worker->killed_ns == 0;
        else if (worker->draining_ns == 0)
            *(worker->ready_ns != 0 ? &census.ready : &census.booting) += 1;
    }
    return census;
}

static int open_pool(struct generation *generation)
{
    int memory = channel_memory_create("yoke-task-board", sizeof(struct task_board));
    if (memory < 0)
        return memory;
    struct task_pool *pool = calloc(1, sizeof(*pool) + generation->supervisor->seats * sizeof(struct task_seat));
    if (pool == NULL || (pool->board = task_board_map(memory)) == NULL) {
        free(pool);
        close(memory);
        return -ENOMEM;
    }
    pool->memory = memory;
    generation->tasks = pool;
    generation->supervisor->stats.has_used_tasks = true;
    log_info("Async pool started", LOG_NUMBER("workers", generation->supervisor->config->worker.async_workers),
             LOG_NUMBER("generation", generation->number));
    return 0;
}

static void publish_lane(struct task_pool *pool, uint32_t seat, uint64_t id)
{
    pool->seats[seat].lane_id = id;
    atomic_store(&pool->board->lanes[seat], id);
    atomic_fetch_add(&pool->board->lane_changes, 1);
}

static int open_lane(const struct worker *owner)
{
    const struct worker_config *config = &owner->supervisor->config->worker;
    uint32_t seats = owner->supervisor->front->channel.geometry.seats;
    struct task_pool *pool = owner->generation->tasks;
    struct task_seat *seat = &pool->seats[owner->seat];
    int memory = channel_memory_create("yoke-task-lane", task_lane_file_size(config, seats));
    if (memory < 0)
        return memory;
    int error = channel_map(&seat->lane, memory, task_lane_geometry(config, seats));
    if (error < 0) {
        close(memory);
        return error;
    }
    seat->lane_memory = memory;
    seat->lane.loop_bells[0] = owner->supervisor->front->seat_bells[owner->seat];
    publish_lane(pool, owner->seat, ++pool->lanes_opened * CHANNEL_MAX_SEATS + owner->seat);
    return 0;
}

static void close_lane(struct task_pool *pool, uint32_t seat)
{
    if (pool->seats[seat].lane_id == 0)
        return;
    channel_unmap(&pool->seats[seat].lane);
    close(pool->seats[seat].lane_memory);
    publish_lane(pool, seat, 0);
}

/* Returns a descriptor that stays ours, or an error. */
static int find_item(struct worker *asker, struct control_message *message)
{
    struct generation *generation = asker->generation;
    struct supervisor *supervisor = asker->supervisor;
    uint32_t seat = message->fetch.seat;
    if (seat >= supervisor->seats || supervisor->config->worker.async_workers == 0)
        return -EINVAL;
    int error = generation->tasks == NULL ? open_pool(generation) : 0;
    if (error < 0)
        return error;
    if (message->fetch.item == CONTROL_ITEM_BOARD)
        return generation->tasks->memory;
    if (message->fetch.item == CONTROL_ITEM_BELL)
        return supervisor->front->seat_bells[seat];
    const struct task_seat *owner = &generation->tasks->seats[seat];
    if (owner->lane_id == 0)
        error = seat == asker->seat ? open_lane(asker) : -ENOENT;
    message->fetch.lane_id = owner->lane_id;
    return error < 0 ? error : owner->lane_memory;
}

void tasks_answer(struct worker *asker, const struct control_packet *packet)
{
    struct control_message reply = packet->message;
    int result = find_item(asker, &reply);
    reply.fetch.error = result < 0 ? result : 0;
    control_send(packet->descriptor, &reply, SPAN(""), result < 0 ? -1 : result);
}

static void ring(const struct supervisor *supervisor, uint32_t seat)
{
    channel_bell_ring(supervisor->front->seat_bells[seat]);
}

void tasks_note_failed_boot(struct worker *worker, const char *error)
{
    struct supervisor *supervisor = worker->supervisor;
    struct task_pool *pool = worker->generation->tasks;
    LOG_AT(pool->failures.failures == 0 ? LOG_LEVEL_ERROR : LOG_LEVEL_DEBUG, "A task worker failed to boot",
           LOG_TEXT("error", error));
    worker_dismiss(worker);
    struct census census = take_census(worker->generation);
    if (census.booting > 0)
        return;
    backoff_fail(&pool->failures, supervisor->now_ns, RETRY_FIRST_NS, RETRY_LONGEST_NS);
    if (census.ready > 0)
        return;
    snprintf(pool->board->boot_error, sizeof(pool->board->boot_error), "%s", error);
    atomic_fetch_add(&pool->board->boot_failures, 1);
    for (uint32_t seat = 0; seat < supervisor->seats; seat++) {
        if (pool->seats[seat].lane_id != 0)
            ring(supervisor, seat);
    }
}

static void on_ready(struct worker *worker)
{
    struct task_pool *pool = worker->generation->tasks;
    worker->ready_ns = worker->supervisor->now_ns;
    pool->failures = (struct backoff){0};
    atomic_store(&pool->board->takers[worker->seat].tid, worker->tid);
    atomic_store(&pool->board->takers[worker->seat].pid, worker->pid);
}

static void on_death(struct worker *worker, int wait_status)
{
    struct supervisor *supervisor = worker->supervisor;
    supervisor->stats.crashed++;
    worker_log(worker, LOG_LEVEL_ERROR, "Task worker died", LOG_TEXT("cause", launch_describe_exit(wait_status)));
    /* What kills one that has had no task may kill the next as soon. */
    if (counter_get(&worker_vitals(worker)->requests) == 0)
        backoff_fail(&worker->generation->tasks->failures, supervisor->now_ns, RETRY_LONGEST_NS, RETRY_LONGEST_NS);
}

bool tasks_handle(struct worker *worker, const struct control_packet *packet)
{
    const struct control_message *message = &packet->message;
    switch (message->kind) {
    case CONTROL_READY:
        on_ready(worker);
        return true;
    case CONTROL_LEAVING:
        if (control_exit_name(message->leaving.reason) != NULL)
            log_info("Task worker recycled", LOG_TEXT("reason", control_exit_name(message->leaving.reason)),
                     LOG_NUMBER("pid", worker->pid));
        worker_dismiss(worker);
        return true;
    case CONTROL_LEFT:
        worker->left_ns = worker->supervisor->now_ns;
        worker_dismiss(worker);
        return true;
    case CONTROL_GONE:
        if (worker->ready_ns == 0)
            return false;
        if (worker->killed_ns == 0 && (worker->left_ns == 0 || WIFSIGNALED(message->gone.wait_status)))
            on_death(worker, message->gone.wait_status);
        worker_vacate(worker);
        return true;
    default:
        return false;
    }
}

void tasks_vacate(struct worker *worker)
{
    struct supervisor *supervisor = worker->supervisor;
    struct task_pool *pool = worker->generation->tasks;
    if (pool == NULL || (!worker->runs_tasks && pool->seats[worker->seat].lane_id == 0))
        return;
    struct task_board *board = pool->board;
    close_lane(pool, worker->seat);
    channel_seat_sets_remove(board->queue.seat_sets, worker->seat);
    atomic_store(&board->takers[worker->seat].pid, 0);
    atomic_store(&board->queued[worker->seat], 0);
    atomic_store(&board->running[worker->seat], 0);
    /* It may have died with a ring undelivered, or with one that was meant for it. */
    for (uint32_t seat = 0; seat < supervisor->seats; seat++) {
        const struct worker *other = &supervisor->workers[seat];
        if (other->generation != worker->generation || other == worker)
            continue;
        if (worker->runs_tasks && pool->seats[seat].lane_id != 0)
            channel_back_bury(&pool->seats[seat].lane, worker->seat);
        if (other->runs_tasks || pool->seats[seat].lane_id != 0)
            ring(supervisor, seat);
    }
}

static bool runs_cancelled_task(const struct worker *worker)
{
    const struct task_pool *pool = worker->generation->tasks;
    const struct task_taker *taker = &pool->board->takers[worker->seat];
    uint64_t lane_id = counter_get(&taker->running_lane);
    uint64_t slot = counter_get(&taker->running_slot);
    if (lane_id == 0 || lane_id % CHANNEL_MAX_SEATS >= worker->supervisor->seats)
        return false;
    const struct task_seat *owner = &pool->seats[lane_id % CHANNEL_MAX_SEATS];
    return owner->lane_id != lane_id ||
           (slot < owner->lane.geometry.slots_per_loop && atomic_load(&owner->lane.slots[slot].client_gone));
}

/* The owner's one signal can come at a bad moment, and a dead owner sends none. */
static void press_cancelled_task(struct worker *worker)
{
    struct supervisor *supervisor = worker->supervisor;
    struct task_seat *seat = &worker->generation->tasks->seats[worker->seat];
    uint64_t task_ns = counter_get(&worker_vitals(worker)->running.since_ns);
    if (task_ns == 0 || !runs_cancelled_task(worker))
        return;
    if (seat->cancelled_task_ns != task_ns) {
        seat->cancelled_task_ns = task_ns;
        seat->cancelled_since_ns = supervisor->now_ns;
    }
    worker_interrupt(worker);
    uint64_t grace = supervisor->config->worker_kill_grace_seconds;
    if (grace == 0 ||
        !supervisor_is_due(supervisor, seat->cancelled_since_ns + (TASK_GRACE_SECONDS + grace) * NS_PER_SECOND))
        return;
    worker_log(worker, LOG_LEVEL_ERROR, "A cancelled task does not end; killing its task worker", LOG_NOTHING);
    supervisor->stats.tasks_killed++;
    worker_kill(worker);
}

static void refill(struct generation *generation, struct census census, bool has_queue)
{
    struct supervisor *supervisor = generation->supervisor;
    const struct backoff *failures = &generation->tasks->failures;
    uint64_t missing = supervisor->config->worker.async_workers - census.ready - census.booting;
    /* While boots fail, one worker at a time tries, and only if there is hope or need. */
    if (failures->failures > 0 && missing > 0) {
        supervisor_tick_within(supervisor, BUSY_TICK_NS);
        missing =
            census.booting == 0 && (has_queue || census.ready > 0) && supervisor_is_due(supervisor, failures->retry_ns);
    }
    for (; missing > 0; missing--) {
        struct worker *worker = pool_find_free_seat(supervisor);
        if (worker == NULL || worker_spawn_for_tasks(worker, generation) < 0) {
            supervisor_tick_within(supervisor, BUSY_TICK_NS);
            return;
        }
    }
}

void tasks_tick(struct generation *generation)
{
    struct supervisor *supervisor = generation->supervisor;
    if (generation->tasks == NULL || generation->kill_ns != 0)
        return;
    struct census census = take_census(generation);
    bool is_needed = generation->phase != GENERATION_ENDING || census.clients > 0;
    bool has_queue = task_board_count(generation->tasks->board->queued, supervisor->seats) > 0;
    for (struct worker *worker = supervisor->workers; worker < supervisor->workers + supervisor->seats; worker++) {
        if (worker->generation != generation || !worker->runs_tasks || worker->killed_ns != 0)
            continue;
        if (!is_needed) {
            worker_dismiss(worker);
            worker_order(worker, CHANNEL_ORDER_CANCEL_PARKED | CHANNEL_ORDER_CANCEL_ALL);
        }
        /* One that was rung for a task may have turned to a parked one instead. */
        if (has_queue)
            ring(supervisor, worker->seat);
        press_cancelled_task(worker);
    }
    if (is_needed)
        refill(generation, census, has_queue);
}

void tasks_free(struct generation *generation)
{
    struct task_pool *pool = generation->tasks;
    if (pool == NULL)
        return;
    for (uint32_t seat = 0; seat < generation->supervisor->seats; seat++)
        close_lane(pool, seat);
    task_board_unmap(pool->board);
    close(pool->memory);
    free(pool);
    generation->tasks = NULL;
}

uint64_t supervisor_tasks_in_flight(const struct supervisor *supervisor)
{
    uint64_t count = 0;
    for (struct list *link = supervisor->generations.next; link != &supervisor->generations; link = link->next) {
        const struct task_pool *pool = CONTAINER_OF(link, struct generation, link)->tasks;
        if (pool != NULL)
            count += task_board_count(pool->board->queued, supervisor->seats) +
                     task_board_count(pool->board->running, supervisor->seats);
    }
    return count;
}
