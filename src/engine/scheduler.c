#include "engine/scheduler.h"

#include "base/clock.h"
#include "engine/classic.h"
#include "engine/compat/repair.h"
#include "engine/deadline.h"
#include "engine/descriptors.h"
#include "engine/recycle.h"
#include "engine/state/state.h"
#include "engine/tasks/tasks.h"
#include "engine/upkeep.h"

/* How long a worker that is never idle may leave its bell and its requests' descriptors unheard. */
#define BUSY_POLL_INTERVAL_NS NS_PER_MS
#define EVENTS_PER_POLL 256
/* With hooks, how long a worker's first request may wait alone, so that nobody sees what it builds half built. */
#define FIRST_REQUEST_ALONE_NS (250 * NS_PER_MS)

static WORKER_LOCAL struct {
    int epoll;
    uint64_t now_ns;
    uint64_t polled_ns;
    uint64_t heard_ns;
    uint32_t orders_seen;
    uint64_t exclusive_waits;
    uint64_t alone_until_ns;
    struct list by_age;
    struct list ready;
    struct list bell_line;
} loop;

int scheduler_open(void)
{
    list_init(&loop.by_age);
    list_init(&loop.ready);
    list_init(&loop.bell_line);
    timers_open();
    loop.epoll = epoll_create1(EPOLL_CLOEXEC);
    if (loop.epoll < 0)
        return -errno;
    descriptors_open(loop.epoll);
    /* Edge-triggered, so that the bell never has to be read. */
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    return epoll_ctl(loop.epoll, EPOLL_CTL_ADD, worker.post.bell, &event) < 0 ? -errno : 0;
}

void scheduler_close(void)
{
    close(loop.epoll);
    descriptors_close();
    timers_free();
}

uint64_t scheduler_read_clock(void)
{
    loop.now_ns = clock_now_ns();
    return loop.now_ns;
}

uint64_t scheduler_heard_ns(void)
{
    return loop.heard_ns;
}

static void make_ready(struct request *request)
{
    timer_clear(&request->timer);
    list_remove(&request->in_line);
    list_append(&loop.ready, &request->in_line);
}

void scheduler_rouse(struct request *request)
{
    make_ready(request);
}

void scheduler_wake(struct request *request)
{
    request->is_woken = true;
    /* One that is being ended in its wait can block for its client, and hear of its own descriptor there. */
    if (request != current_request)
        make_ready(request);
}

void scheduler_wake_all(struct list *line)
{
    while (!list_is_empty(line))
        scheduler_wake(CONTAINER_OF(line->next, struct request, in_line));
}

/* Returns whether the bell rang. */
static bool poll_events(uint64_t until_ns)
{
    struct epoll_event events[EVENTS_PER_POLL];
    int timeout_ms = until_ns == CLOCK_NEVER ? -1 : 0;
    bool may_have_events = true;
    if (until_ns > loop.now_ns)
        channel_back_flush(&worker.back);
    if (until_ns > loop.now_ns && until_ns != CLOCK_NEVER) {
        uint64_t wait_ns = until_ns - loop.now_ns;
        /* A long wait can end a little early and be taken up again. A short one needs more than epoll's precision. */
        timeout_ms = (int)MIN(wait_ns / NS_PER_MS, INT_MAX);
        struct timespec timeout = clock_to_timespec(wait_ns);
        if (timeout_ms == 0)
            may_have_events = ppoll(&(struct pollfd){loop.epoll, POLLIN, 0}, 1, &timeout, NULL) > 0;
    }
    int count = may_have_events ? epoll_wait(loop.epoll, events, EVENTS_PER_POLL, timeout_ms) : 0;
    bool rang = false;
    for (int i = 0; i < count; i++)
        rang |= !descriptors_dispatch(&events[i]);
    if (rang)
        scheduler_wake_all(&loop.bell_line);
    /* The earlier reading, since any time may have passed since the kernel answered. */
    if (count >= 0 && count < EVENTS_PER_POLL)
        loop.heard_ns = loop.now_ns;
    loop.polled_ns = scheduler_read_clock();
    return rang;
}

static struct request *oldest_request(void)
{
    return list_is_empty(&loop.by_age) ? NULL : CONTAINER_OF(loop.by_age.next, struct request, by_age);
}

static void retire(struct request *request)
{
    bool was_oldest = request == oldest_request();
    bool was_in_flight = request_is_in_flight(request);
    list_remove(&request->by_age);
    if (was_oldest)
        request_describe(oldest_request(), &worker.vitals->oldest);
    fiber_release(&request->fiber);
    if (was_in_flight) {
        worker.in_flight--;
        upkeep_after_request(loop.now_ns);
    }
}

static void enter(struct request *request)
{
    bool has_slot = request->chore == NULL && !request->response.is_finished;
    request_describe(request, &worker.vitals->running);
    counter_set(&worker.vitals->running_slot, has_slot ? request->job.slot_index + 1 : 0);
    if (request->task != NULL)
        intake_announce(&request->job);
    deadline_publish(request->deadline_ns);
    current_request = request;

    fiber_enter(&request->fiber);

    current_request = NULL;
    deadline_publish(CLOCK_NEVER);
    request_describe(NULL, &worker.vitals->running);
    if (request->fiber.is_done)
        retire(request);
    else
        state_suspend(request->state);
}

static struct request *acquire_request(void)
{
    struct fiber *fiber = fiber_acquire();
    return fiber != NULL ? CONTAINER_OF(fiber, struct request, fiber) : NULL;
}

static void start(struct channel_job *job)
{
    if (worker.is_classic) {
        classic_run(job, loop.now_ns);
        return;
    }
    struct request *request = acquire_request();
    if (request == NULL) {
        request_refuse(job);
        return;
    }
    (worker.post.runs_tasks ? task_open : request_open)(request, job, loop.now_ns);
    list_append(&loop.by_age, &request->by_age);
    if (worker.in_flight++ == 0)
        request_describe(request, &worker.vitals->oldest);
    counter_set(&worker.vitals->in_flight, worker.in_flight);
    enter(request);
}

void scheduler_run_chore(void (*chore)(void))
{
    struct request *request = acquire_request();
    if (request == NULL)
        return;
    channel_back_close(&worker.back);
    request_open_chore(request, chore, scheduler_read_clock());
    enter(request);
    scheduler_read_clock();
}

static bool is_first_request_alone(void)
{
    return worker.request_count == 1 && worker.in_flight == 1 && loop.now_ns < loop.alone_until_ns;
}

static bool can_admit(uint32_t orders)
{
    if (orders & (CHANNEL_ORDER_HOLD | CHANNEL_ORDER_LEAVE | CHANNEL_ORDER_CANCEL_ALL))
        return false;
    if (worker.in_flight == 0)
        return true;
    if (worker.forbids_overlap || is_first_request_alone())
        return false;
    if (worker.post.runs_tasks)
        return loop.exclusive_waits == 0 && tasks_have_room();
    return loop.exclusive_waits == 0 && worker.in_flight < engine.setup.worker.max_concurrency &&
           worker_has_heap_to_spare();
}

/* Each parked request decides for itself what new orders mean to it. */
static void pass_on_orders(uint32_t orders)
{
    loop.orders_seen = orders;
    for (struct list *link = loop.by_age.next; link != &loop.by_age; link = link->next)
        make_ready(CONTAINER_OF(link, struct request, by_age));
}

static bool resume_one(void)
{
    bool expects_events = !list_is_empty(&loop.bell_line) || descriptors_awaited > 0;
    if (expects_events && loop.now_ns - loop.polled_ns >= BUSY_POLL_INTERVAL_NS)
        poll_events(0);
    for (struct timer *timer; (timer = timers_first()) != NULL && timer->due_ns <= loop.now_ns;)
        make_ready(CONTAINER_OF(timer, struct request, timer));
    if (list_is_empty(&loop.ready))
        return false;
    struct request *request = CONTAINER_OF(loop.ready.next, struct request, in_line);
    list_remove(&request->in_line);
    state_resume(request->state);
    enter(request);
    return true;
}

static bool take(struct channel_job *job)
{
    bool is_busy = worker.in_flight > 0;
    return worker.post.runs_tasks ? intake_take(is_busy, job) : channel_back_take(&worker.back, is_busy, job);
}

static void wait_for_work(bool would_admit)
{
    struct timer *timer = timers_first();
    uint64_t until_ns = MIN(timer != NULL ? timer->due_ns : CLOCK_NEVER, upkeep_due_ns());
    if (is_first_request_alone())
        until_ns = MIN(until_ns, loop.alone_until_ns);
    if ((!would_admit || channel_back_sleep(&worker.back, worker.in_flight > 0)) &&
        (!tasks_are_in_use() || tasks_sleep(would_admit)))
        poll_events(until_ns);
    channel_back_wake(&worker.back);
}

void scheduler_run(void)
{
    fiber_pool_open(request_fiber_role());
    counter_set(&worker.vitals->idle_since_ns, scheduler_read_clock());
    counter_set(&worker.vitals->memory_bytes, zend_memory_usage(false));
    for (;;) {
        if (loop.now_ns >= upkeep_due_ns())
            upkeep_run(loop.now_ns);
        if (tasks_are_in_use())
            tasks_poll();
        uint32_t orders = worker_orders();
        if (orders != loop.orders_seen)
            pass_on_orders(orders);
        if ((orders & CHANNEL_ORDER_LEAVE) && worker.in_flight == 0)
            break;

        /* One of each in turn, so that neither parked nor new requests can starve the others. */
        bool has_resumed = worker.in_flight > 0 && resume_one();
        bool would_admit = can_admit(worker_orders());
        struct channel_job job;
        if (!would_admit)
            channel_back_close(&worker.back);
        if (would_admit && take(&job))
            start(&job);
        else if (!has_resumed && worker_orders() == orders)
            wait_for_work(would_admit);
    }
    channel_back_close(&worker.back);
    channel_back_flush(&worker.back);
    fiber_pool_close();
}

static bool can_park(const struct request *request)
{
    return request != NULL && request_is_in_flight(request) && request->no_park_depth == 0 && !worker.is_forked_child &&
           repair_can_switch_requests();
}

bool scheduler_can_park(void)
{
    return can_park(current_request);
}

static enum wait_result park(struct request *request, struct list *line, uint64_t until_ns, enum wait_kind kind)
{
    int saved_errno = errno;
    enum wait_result result = WAIT_CANCELLED;
    if (engine.setup.worker.runtime_hooks != 0) {
        kind = WAIT_OVERLAPPING;
        if (loop.alone_until_ns == 0)
            loop.alone_until_ns = loop.now_ns + FIRST_REQUEST_ALONE_NS;
    }
    request->is_woken = false;
    request->refused_suspends = 0;
    loop.exclusive_waits += kind == WAIT_EXCLUSIVE;
    for (bool has_yielded = false; !deadline_enforce(loop.now_ns, kind == WAIT_OVERLAPPING); has_yielded = true) {
        if (has_yielded && (request->is_woken || loop.now_ns >= until_ns)) {
            result = request->is_woken ? WAIT_WOKEN : WAIT_ELAPSED;
            break;
        }
        if (MIN(until_ns, request->deadline_ns) != CLOCK_NEVER)
            timer_set(&request->timer, MIN(until_ns, request->deadline_ns));
        if (line != NULL)
            list_append(line, &request->in_line);
        fiber_yield(&request->fiber);
    }
    loop.exclusive_waits -= kind == WAIT_EXCLUSIVE;
    errno = saved_errno;
    return result;
}

static enum wait_result block(uint64_t until_ns, bool is_for_bell)
{
    while (!deadline_enforce(scheduler_read_clock(), false)) {
        if (loop.now_ns >= until_ns)
            return WAIT_ELAPSED;
        uint64_t wake_ns = MIN(until_ns, deadline_current());
        if (worker.is_forked_child) {
            struct timespec timeout = clock_to_timespec(wake_ns - loop.now_ns);
            ppoll(NULL, 0, &timeout, NULL);
        } else if (poll_events(wake_ns) && is_for_bell) {
            return WAIT_WOKEN;
        }
    }
    return WAIT_CANCELLED;
}

enum wait_result scheduler_sleep(uint64_t until_ns, enum wait_kind kind)
{
    return can_park(current_request) ? park(current_request, NULL, until_ns, kind) : block(until_ns, false);
}

enum wait_result scheduler_wait_in_line(struct list *line, uint64_t until_ns, enum wait_kind kind)
{
    scheduler_read_clock();
    return can_park(current_request) ? park(current_request, line, until_ns, kind) : WAIT_REFUSED;
}

enum wait_result scheduler_wait_for_bell(void)
{
    enum wait_result result = scheduler_wait_in_line(&loop.bell_line, CLOCK_NEVER, WAIT_EXCLUSIVE);
    return result != WAIT_REFUSED ? result : block(CLOCK_NEVER, true);
}

enum wait_result scheduler_block_until(uint64_t until_ns)
{
    return block(until_ns, true);
}

bool scheduler_block_for_bell(void)
{
    return block(CLOCK_NEVER, true) == WAIT_WOKEN;
}
