#include "supervisor/supervisor.h"

#include "supervisor/file_watch.h"
#include "supervisor/generation.h"
#include "supervisor/output.h"
#include "supervisor/pool.h"
#include "supervisor/reload.h"
#include "supervisor/stall.h"
#include "supervisor/watchdog.h"
#include "supervisor/worker.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

/* PHP's shortest time limit is a second, so each deadline is seen before it passes. */
#define IDLE_TICK_NS (500 * NS_PER_MS)
#define UNWIND_NS (2 * NS_PER_SECOND)
/* A process that waits in the kernel can outlast even SIGKILL. */
#define ABANDON_NS (2 * NS_PER_SECOND)

uint32_t supervisor_seats_needed(const struct config *config)
{
    return pool_seats_needed(config);
}

uint64_t supervisor_requests_handled(const struct supervisor *supervisor)
{
    uint64_t total = 0;
    for (uint32_t seat = 0; seat < supervisor->seats; seat++)
        total += counter_get(&supervisor->front->channel.seats[seat].totals.requests_handled);
    return total;
}

void supervisor_wake_workers(struct supervisor *supervisor)
{
    channel_front_wake(supervisor->front, channel_front_depth(supervisor->front));
}

bool supervisor_is_due(struct supervisor *supervisor, uint64_t moment_ns)
{
    if (moment_ns <= supervisor->now_ns)
        return true;
    supervisor->next_tick_ns = MIN(supervisor->next_tick_ns, moment_ns);
    return false;
}

void supervisor_tick_within(struct supervisor *supervisor, uint64_t delay_ns)
{
    supervisor->next_tick_ns = MIN(supervisor->next_tick_ns, supervisor->now_ns + delay_ns);
}

static void force_shutdown(struct supervisor *supervisor)
{
    supervisor->is_forced = true;
    if (list_is_empty(&supervisor->generations))
        return;
    log_warn("Forcing shutdown");
    for (struct list *link = supervisor->generations.next; link != &supervisor->generations; link = link->next)
        generation_kill(CONTAINER_OF(link, struct generation, link));
}

static void tick_shutdown(struct supervisor *supervisor)
{
    if (supervisor->phase == SUPERVISOR_STOPPING && supervisor->serving != NULL)
        generation_retire(supervisor->serving);
    if (supervisor->cancelled_ns != 0 && !supervisor->is_forced &&
        supervisor_is_due(supervisor, supervisor->cancelled_ns + UNWIND_NS))
        force_shutdown(supervisor);
}

static bool has_stopped(struct supervisor *supervisor)
{
    for (uint32_t seat = 0; seat < supervisor->seats; seat++) {
        if (supervisor->workers[seat].is_being_reclaimed)
            return false;
    }
    return list_is_empty(&supervisor->generations) ||
           (supervisor->is_forced && supervisor_is_due(supervisor, supervisor->cancelled_ns + UNWIND_NS + ABANDON_NS));
}

static void on_tick(uv_timer_t *timer)
{
    struct supervisor *supervisor = timer->data;
    supervisor->now_ns = clock_now_ns();
    supervisor->next_tick_ns = supervisor->now_ns + IDLE_TICK_NS;
    tick_shutdown(supervisor);
    watchdog_tick(supervisor);
    stall_tick(supervisor);
    generations_tick(supervisor);
    reload_tick(supervisor);
    pool_tick(supervisor);

    void (*stopped)(void *) = supervisor->stopped;
    if (stopped != NULL && has_stopped(supervisor)) {
        supervisor->stopped = NULL;
        output_close_all(&supervisor->outputs);
        stopped(supervisor->stopped_context);
        return;
    }
    uv_update_time(supervisor->loop);
    uint64_t delay_ns = supervisor->next_tick_ns - MIN(clock_now_ns(), supervisor->next_tick_ns);
    uv_timer_start(timer, on_tick, delay_ns / NS_PER_MS + 1, 0);
}

void supervisor_note_event(struct supervisor *supervisor)
{
    supervisor->now_ns = clock_now_ns();
    supervisor->next_tick_ns = supervisor->now_ns;
    uv_timer_start(&supervisor->timer, on_tick, 0, 0);
}

static void on_child_signal(uv_signal_t *handle, int number)
{
    (void)number;
    generations_reap(handle->data);
}

static void supervisor_free(struct supervisor *supervisor)
{
    free(supervisor->workers);
    free(supervisor->id_stats);
    free(supervisor);
}

static void find_engine_path(struct supervisor *supervisor)
{
    char link[64];
    snprintf(link, sizeof(link), "/proc/self/fd/%d", supervisor->engine);
    const char *configured = supervisor->config->engine;
    if (configured != NULL || readlink(link, supervisor->engine_path, PATH_MAX - 1) < 0)
        snprintf(supervisor->engine_path, PATH_MAX, "%s", configured != NULL ? configured : link);
}

int supervisor_start(struct supervisor **started, uv_loop_t *loop, const struct config *config,
                     struct channel_front *front, int engine, struct supervisor_events events)
{
    struct supervisor *supervisor = calloc(1, sizeof(*supervisor));
    if (supervisor == NULL)
        return -ENOMEM;
    supervisor->loop = loop;
    supervisor->config = config;
    supervisor->front = front;
    supervisor->events = events;
    supervisor->engine = engine;
    supervisor->seats = front->channel.geometry.seats - 1;
    supervisor->workers = calloc(supervisor->seats, sizeof(*supervisor->workers));
    supervisor->stats.by_id = supervisor->id_stats = calloc(config->workers_max, sizeof(*supervisor->id_stats));
    int error = supervisor->workers != NULL && supervisor->id_stats != NULL ? pool_init(supervisor) : -ENOMEM;
    if (error < 0) {
        supervisor_free(supervisor);
        return error;
    }
    for (uint32_t seat = 0; seat < supervisor->seats; seat++)
        supervisor->workers[seat] = (struct worker){.supervisor = supervisor, .seat = seat};
    find_engine_path(supervisor);
    list_init(&supervisor->generations);
    list_init(&supervisor->outputs);
    reload_init(&supervisor->reloads);
    uv_timer_init(loop, &supervisor->timer);
    uv_signal_init(loop, &supervisor->child_signal);
    supervisor->timer.data = supervisor->child_signal.data = supervisor;

    error = uv_signal_start(&supervisor->child_signal, on_child_signal, SIGCHLD);
    if (error == 0 && config->watch)
        error = file_watch_start(&supervisor->file_watch, loop, config, reload_for_file, supervisor);
    if (error < 0) {
        supervisor_destroy(supervisor);
        return error;
    }
    /* Whoever started us may have left it blocked. */
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    pthread_sigmask(SIG_UNBLOCK, &child_signal, NULL);
    supervisor_note_event(supervisor);
    *started = supervisor;
    return 0;
}

static void stop_watching(struct supervisor *supervisor)
{
    if (supervisor->file_watch != NULL)
        file_watch_stop(supervisor->file_watch);
    supervisor->file_watch = NULL;
}

static void advance_shutdown(struct supervisor *supervisor, enum supervisor_phase phase, uint32_t orders)
{
    supervisor_note_event(supervisor);
    stop_watching(supervisor);
    supervisor->phase = MAX(supervisor->phase, phase);
    if (phase == SUPERVISOR_STOPPING && supervisor->stopping_ns == 0)
        supervisor->stopping_ns = supervisor->now_ns;
    supervisor->standing_orders |= orders | CHANNEL_ORDER_END_STREAMS | CHANNEL_ORDER_SHUTDOWN;
    for (uint32_t seat = 0; seat < supervisor->seats; seat++) {
        if (supervisor->workers[seat].generation != NULL)
            worker_order(&supervisor->workers[seat], supervisor->standing_orders);
    }
}

void supervisor_drain(struct supervisor *supervisor)
{
    advance_shutdown(supervisor, SUPERVISOR_DRAINING, 0);
}

void supervisor_stop(struct supervisor *supervisor, void (*done)(void *context), void *context)
{
    supervisor->stopped = done;
    supervisor->stopped_context = context;
    advance_shutdown(supervisor, SUPERVISOR_STOPPING, 0);
}

void supervisor_cancel(struct supervisor *supervisor)
{
    advance_shutdown(supervisor, SUPERVISOR_STOPPING, CHANNEL_ORDER_CANCEL_PARKED | CHANNEL_ORDER_CANCEL_ALL);
    if (supervisor->cancelled_ns == 0)
        supervisor->cancelled_ns = supervisor->now_ns;
}

static void on_handle_closed(uv_handle_t *handle)
{
    struct supervisor *supervisor = handle->data;
    if (--supervisor->open_handles == 0)
        supervisor_free(supervisor);
}

void supervisor_destroy(struct supervisor *supervisor)
{
    stop_watching(supervisor);
    while (!list_is_empty(&supervisor->generations))
        generation_destroy(CONTAINER_OF(supervisor->generations.next, struct generation, link));
    uv_handle_t *handles[] = {(uv_handle_t *)&supervisor->timer, (uv_handle_t *)&supervisor->child_signal,
                              (uv_handle_t *)&supervisor->growth.bell};
    supervisor->open_handles = ARRAY_LENGTH(handles);
    for (size_t i = 0; i < ARRAY_LENGTH(handles); i++)
        uv_close(handles[i], on_handle_closed);
}

const struct supervisor_stats *supervisor_stats(const struct supervisor *supervisor)
{
    return &supervisor->stats;
}

bool supervisor_report(const struct supervisor *supervisor, uint32_t seat, struct worker_report *report)
{
    if (seat >= supervisor->seats || supervisor->workers[seat].generation == NULL)
        return false;
    const struct worker *worker = &supervisor->workers[seat];
    enum worker_phase phase = worker_is_serving(worker) ? WORKER_SERVING : WORKER_BOOTING;
    if (worker->runs_tasks && worker->ready_ns != 0)
        phase = worker->generation->phase == GENERATION_ENDING ? WORKER_DRAINING : WORKER_SERVING;
    *report = (struct worker_report){
        .runs_tasks = worker->runs_tasks,
        .id = worker->id,
        .generation = worker->generation->number,
        .pid = worker->pid,
        .phase = worker->draining_ns != 0 ? WORKER_DRAINING : phase,
        .started_ns = worker->spawned_ns,
        .vitals = worker_vitals(worker),
    };
    return true;
}
