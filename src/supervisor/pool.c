#include "supervisor/pool.h"

#include "supervisor/worker.h"

#include <sys/eventfd.h>
#include <sys/param.h>

#define HURRY (CHANNEL_ORDER_CANCEL_PARKED | CHANNEL_ORDER_END_STREAMS)
#define MIN_DRAINING_BOUND 8
/* For workers that were hurried but have not gone yet, and seats that are being reclaimed. */
#define SPARE_SEATS 8

/* The serving generation's task workers, and those of two that drain. */
#define TASK_POOLS 3

#define BOOT_RETRY_FIRST_NS (100 * NS_PER_MS)
#define BOOT_RETRY_LONGEST_NS (5 * NS_PER_SECOND)
#define SPAWN_RETRY_NS (5 * NS_PER_MS)

/* A worker that ends sooner than this after its boot, without having taken a request, ended early. */
#define EARLY_EXIT_NS NS_PER_SECOND
#define EARLY_EXIT_FIRST_NS NS_PER_MS
#define EARLY_EXITS_WORTH_A_WARNING 8

/* Requests that wait at two looks this far apart are not merely between two turns of a worker. */
#define GROWTH_LOOK_NS NS_PER_MS

static uint32_t draining_bound(const struct config *config)
{
    return MAX(2 * (uint32_t)config->workers_max, MIN_DRAINING_BOUND);
}

uint32_t pool_seats_needed(const struct config *config)
{
    uint64_t serving_and_booting = config->workers_max + config->workers_min;
    uint64_t for_tasks = TASK_POOLS * config->worker.async_workers;
    return (uint32_t)MIN(serving_and_booting + for_tasks + draining_bound(config) + SPARE_SEATS + 1, CHANNEL_MAX_SEATS);
}

/* A generation boots at the configured size, since only its bootstrap can tell that it prefers a dynamic one. */
static uint64_t smallest_size(const struct supervisor *supervisor, const struct generation *generation)
{
    bool is_dynamic = generation != NULL && generation == supervisor->serving && generation->prefers_dynamic_pool;
    return is_dynamic ? supervisor->config->workers_min_if_dynamic : supervisor->config->workers_min;
}

uint64_t supervisor_workers_min(const struct supervisor *supervisor)
{
    return smallest_size(supervisor, supervisor->serving);
}

static void on_lookout_rung(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    struct supervisor *supervisor = poll->data;
    eventfd_t rings;
    eventfd_read(supervisor->front->seat_bells[supervisor->seats], &rings);
    supervisor_note_event(supervisor);
    supervisor->growth.rung_ns = supervisor->now_ns;
}

/*
 * The lookout sleeps on the highest seat like a busy worker, and never takes a request. So the gateway rings it just
 * when no real worker is left to ring, and a pool that can grow needs no polling.
 */
int pool_init(struct supervisor *supervisor)
{
    struct growth *growth = &supervisor->growth;
    channel_back_init(&growth->lookout, &supervisor->front->channel, supervisor->seats);
    int error = uv_poll_init(supervisor->loop, &growth->bell, supervisor->front->seat_bells[supervisor->seats]);
    if (error < 0)
        return error;
    growth->bell.data = supervisor;
    uv_poll_start(&growth->bell, UV_READABLE, on_lookout_rung);
    return 0;
}

void pool_log_dead_workers(const struct supervisor *supervisor, uint32_t dead, uint32_t remaining)
{
    const struct config *config = supervisor->config;
    log_warn("Dead workers detected, respawning", LOG_NUMBER("dead", dead), LOG_NUMBER("remaining", remaining),
             supervisor_workers_min(supervisor) == config->workers_max ? LOG_NUMBER("target", config->workers_max)
                                                                       : LOG_NOTHING);
}

void pool_note_boot(struct worker *worker)
{
    struct generation *generation = worker->generation;
    generation->booted++;
    if (generation->failed_boots.failures > 0)
        log_info("Workers boot again", LOG_NUMBER("failed_attempts", generation->failed_boots.failures));
    generation->failed_boots = (struct backoff){0};
}

void pool_note_failed_boot(struct worker *worker, const char *error)
{
    struct generation *generation = worker->generation;
    LOG_AT(generation->failed_boots.failures == 0 ? LOG_LEVEL_ERROR : LOG_LEVEL_DEBUG,
           "A new worker failed to boot; retrying with back-off while the others serve", LOG_TEXT("error", error),
           LOG_NUMBER("worker_id", worker->id), LOG_NUMBER("remaining", generation->pool_size));
    backoff_fail(&generation->failed_boots, worker->supervisor->now_ns, BOOT_RETRY_FIRST_NS, BOOT_RETRY_LONGEST_NS);
}

void pool_note_exit(struct worker *worker)
{
    const struct channel_vitals *vitals = worker_vitals(worker);
    struct backoff *early_exits = &worker->generation->early_exits;
    uint64_t now = worker->supervisor->now_ns;
    if (counter_get(&vitals->requests) > 0 || counter_get(&vitals->in_flight) > 0 ||
        now - worker->ready_ns >= EARLY_EXIT_NS) {
        *early_exits = (struct backoff){0};
        return;
    }
    backoff_fail(early_exits, now, EARLY_EXIT_FIRST_NS, BOOT_RETRY_LONGEST_NS);
    if (early_exits->failures == EARLY_EXITS_WORTH_A_WARNING)
        log_warn("Workers keep ending before their first request, so they are replaced more slowly. Look for a crash "
                 "in a PHP extension, or a lack of memory");
}

struct worker *pool_find_free_seat(struct supervisor *supervisor)
{
    bool is_any_coming = false;
    for (uint32_t seat = 0; seat < supervisor->seats; seat++) {
        struct worker *worker = &supervisor->workers[seat];
        if (worker->generation == NULL && !worker->is_being_reclaimed)
            return worker;
        is_any_coming |= worker->is_being_reclaimed;
    }
    if (!is_any_coming && !supervisor->is_out_of_seats) {
        supervisor->is_out_of_seats = true;
        log_warn("Too many workers are still draining, so no new one starts until one of them ends. `yoke status` "
                 "shows what they run",
                 LOG_NUMBER("workers", supervisor->seats));
    }
    return NULL;
}

/* The pool must be below its maximum. Returns NULL if no worker can start now; a later tick will try again. */
static struct worker *add_worker(struct generation *generation)
{
    struct supervisor *supervisor = generation->supervisor;
    uint32_t id = generation->by_id[generation->vacated_id] == NULL ? generation->vacated_id : 0;
    while (generation->by_id[id] != NULL)
        id++;
    struct worker *worker = pool_find_free_seat(supervisor);
    if (worker != NULL && worker_spawn(worker, generation, id) < 0) {
        supervisor_tick_within(supervisor, SPAWN_RETRY_NS);
        return NULL;
    }
    return worker;
}

static uint32_t count_booting(const struct generation *generation)
{
    uint32_t count = 0;
    for (uint32_t id = 0; id < generation->supervisor->config->workers_max; id++)
        count += generation->by_id[id] != NULL && generation->by_id[id]->ready_ns == 0;
    return count;
}

/* While boots fail, one worker at a time tries. */
static bool may_add_worker(struct generation *generation)
{
    uint64_t retry_ns = MAX(generation->failed_boots.retry_ns, generation->early_exits.retry_ns);
    return supervisor_is_due(generation->supervisor, retry_ns) &&
           (generation->failed_boots.failures == 0 || count_booting(generation) == 0);
}

static void refill(struct generation *generation)
{
    while (generation->pool_size < smallest_size(generation->supervisor, generation) && may_add_worker(generation) &&
           add_worker(generation) != NULL) {
    }
}

static bool may_grow(struct generation *generation)
{
    return generation->pool_size < generation->supervisor->config->workers_max && may_add_worker(generation);
}

static void grow(struct generation *generation)
{
    struct supervisor *supervisor = generation->supervisor;
    struct growth *growth = &supervisor->growth;
    uint64_t provided = channel_front_available_workers(supervisor->front) + count_booting(generation);
    uint64_t depth = channel_front_depth(supervisor->front);
    if (depth <= provided) {
        growth->short_since_ns = 0;
        /* Under load the lookout would be rung for nearly every request, so it rests after each ring. */
        if (supervisor_is_due(supervisor, growth->rung_ns + GROWTH_LOOK_NS) &&
            !channel_back_sleep(&growth->lookout, true))
            supervisor_tick_within(supervisor, 2 * GROWTH_LOOK_NS);
        return;
    }
    if (growth->short_since_ns == 0)
        growth->short_since_ns = supervisor->now_ns;
    if (!supervisor_is_due(supervisor, growth->short_since_ns + GROWTH_LOOK_NS))
        return;
    growth->short_since_ns = 0;
    for (; provided < depth && may_grow(generation); provided++) {
        const struct worker *worker = add_worker(generation);
        if (worker == NULL)
            return;
        log_info("Scale-up: spawned worker", LOG_NUMBER("id", worker->id), LOG_NUMBER("total", generation->pool_size));
    }
    supervisor_tick_within(supervisor, GROWTH_LOOK_NS);
}

static void shrink(struct generation *generation)
{
    struct supervisor *supervisor = generation->supervisor;
    const struct config *config = supervisor->config;
    uint32_t booting = count_booting(generation);
    uint64_t smallest = smallest_size(supervisor, generation);
    for (uint64_t id = config->workers_max; id-- > 0 && generation->pool_size - booting > smallest;) {
        struct worker *worker = generation->by_id[id];
        if (worker == NULL || !worker_is_serving(worker) || counter_get(&worker_vitals(worker)->in_flight) > 0)
            continue;
        uint64_t idle_since = MAX(worker->ready_ns, counter_get(&worker_vitals(worker)->idle_since_ns));
        if (!supervisor_is_due(supervisor, idle_since + config->workers_idle_seconds * NS_PER_SECOND))
            continue;
        worker_dismiss(worker);
        generation->vacated_id = 0;
        supervisor->stats.retired++;
        log_info("Scale-down: retired worker", LOG_NUMBER("total", generation->pool_size));
    }
}

static bool is_hurried(const struct worker *worker)
{
    return (worker->orders & HURRY) == HURRY || worker->left_ns != 0;
}

bool pool_has_room_for_reload(const struct supervisor *supervisor)
{
    const struct config *config = supervisor->config;
    uint32_t unhurried = 0;
    uint32_t free_seats = 0;
    for (uint32_t seat = 0; seat < supervisor->seats; seat++) {
        const struct worker *worker = &supervisor->workers[seat];
        if (worker->generation == NULL)
            free_seats++;
        else if (worker->draining_ns != 0 && !is_hurried(worker))
            unhurried += counter_get(&worker_vitals(worker)->in_flight) > 0;
    }
    uint64_t seats_needed = config->workers_max + (supervisor->stats.has_used_tasks ? config->worker.async_workers : 0);
    return unhurried == 0 || (unhurried + config->workers_max <= draining_bound(config) && free_seats >= seats_needed);
}

static void hurry_draining_workers(struct supervisor *supervisor)
{
    uint64_t window = supervisor->config->worker_drain_seconds * NS_PER_SECOND;
    uint32_t draining = 0;
    uint32_t unhurried = 0;
    struct worker *oldest = NULL;
    for (uint32_t seat = 0; seat < supervisor->seats; seat++) {
        struct worker *worker = &supervisor->workers[seat];
        if (worker->generation == NULL || worker->draining_ns == 0)
            continue;
        draining++;
        /* Those that a shutdown dismissed have its window instead. */
        if (is_hurried(worker) || (supervisor->stopping_ns != 0 && worker->draining_ns >= supervisor->stopping_ns))
            continue;
        if (supervisor_is_due(supervisor, worker->draining_ns + window)) {
            worker_order(worker, HURRY);
        } else if (counter_get(&worker_vitals(worker)->in_flight) > 0) {
            unhurried++;
            if (oldest == NULL || worker->draining_ns < oldest->draining_ns)
                oldest = worker;
        }
    }
    if (draining <= draining_bound(supervisor->config))
        supervisor->is_out_of_seats = false;
    if (oldest != NULL && unhurried > draining_bound(supervisor->config)) {
        worker_log(oldest, LOG_LEVEL_WARN, "Too many workers are draining; cancelling the oldest one's parked requests",
                   LOG_NUMBER("draining", draining));
        worker_order(oldest, HURRY);
        supervisor_tick_within(supervisor, 0);
    }
}

void pool_tick(struct supervisor *supervisor)
{
    channel_back_wake(&supervisor->growth.lookout);
    supervisor_wake_workers(supervisor);
    if (supervisor->booting != NULL && supervisor->booting->phase == GENERATION_BOOTING)
        refill(supervisor->booting);
    /* Threads that hang must not pile up in a spoiled generation while its successor fails to boot. */
    if (supervisor->serving != NULL && !supervisor->serving->is_spoiled) {
        refill(supervisor->serving);
        shrink(supervisor->serving);
        if (may_grow(supervisor->serving))
            grow(supervisor->serving);
    }
    hurry_draining_workers(supervisor);
}
