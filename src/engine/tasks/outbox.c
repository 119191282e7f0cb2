#include "engine/tasks/outbox.h"

#include "base/memory.h"
#include "channel/front.h"
#include "engine/scheduler.h"
#include "engine/tasks/link.h"

/* The pages of any further slots go back to the system whenever nothing is in flight. */
#define SLOTS_KEPT_WARM 16

struct dispatch {
    struct channel_exchange exchange;
    struct promise *promise; /* NULL once it is cancelled */
    uint32_t next_free;
    bool is_in_use;
};

static WORKER_LOCAL struct outbox {
    struct channel_front front;
    uint64_t boot_failures;
    uint32_t in_use;
    uint32_t touched; /* the slots from here on are free, and in no list */
    uint32_t first_free;
    struct dispatch dispatches[];
} * outbox;

static _Atomic int32_t *queued_count(void)
{
    return &task_board->queued[worker.post.seat];
}

static int open_outbox(void)
{
    struct lane_memory memory;
    int error = link_open();
    if (error < 0 || (error = link_fetch_lane(worker.post.seat, &memory)) < 0)
        return error;
    struct channel_geometry geometry = link_lane_geometry();
    outbox = memory_require(calloc(1, sizeof(*outbox) + geometry.slots_per_loop * sizeof(struct dispatch)));
    error = channel_front_attach(&outbox->front, memory.descriptor, geometry, link_bell);
    if (error < 0) {
        outbox_close();
        return error;
    }
    outbox->front.channel.seat_sets = task_board->queue.seat_sets;
    outbox->boot_failures = atomic_load(&task_board->boot_failures);
    outbox->first_free = OUTBOX_NO_SLOT;
    return 0;
}

void outbox_close(void)
{
    if (outbox != NULL)
        channel_front_destroy(&outbox->front);
    free(outbox);
    outbox = NULL;
}

static struct task_overflow overflow_of(uint32_t slot)
{
    return task_overflow_of(&outbox->front.channel, outbox->front.memory, &engine.setup.worker, slot);
}

static uint32_t acquire_slot(void)
{
    uint32_t slot = outbox->first_free;
    if (slot != OUTBOX_NO_SLOT)
        outbox->first_free = outbox->dispatches[slot].next_free;
    else
        slot = outbox->touched++;
    outbox->dispatches[slot].is_in_use = true;
    outbox->in_use++;
    return slot;
}

static void release_slot(uint32_t slot)
{
    outbox->dispatches[slot] = (struct dispatch){.next_free = outbox->first_free};
    outbox->first_free = slot;
    if (--outbox->in_use > 0)
        return;
    /* A task worker can die between taking a task and counting it. */
    if (atomic_load(queued_count()) != 0)
        atomic_store(queued_count(), 0);
    if (outbox->touched > SLOTS_KEPT_WARM)
        channel_slots_trim(&outbox->front, SLOTS_KEPT_WARM, outbox->touched - SLOTS_KEPT_WARM);
    outbox->touched = 0;
    outbox->first_free = OUTBOX_NO_SLOT;
}

/* Operators see a task as a request for the place where its closure is written. */
static int fill_slot(uint32_t slot, const struct parcel *parcel, const zend_op_array *code)
{
    char place[sizeof(worker.vitals->running.line) - sizeof("task ")];
    const size_t name_room = sizeof(place) - sizeof(":4294967295");
    size_t name_length = MIN(ZSTR_LEN(code->filename), name_room);
    char *end = mempcpy(place, ZSTR_VAL(code->filename) + ZSTR_LEN(code->filename) - name_length, name_length);
    end += ap_php_slprintf(end, sizeof(place) - name_length, ":%u", code->line_start);

    struct wire_request request = {.facts.body_length = task_envelope_size(parcel->length)};
    request.texts[WIRE_METHOD] = SPAN("task");
    request.texts[WIRE_TARGET] = (struct span){place, (size_t)(end - place)};
    if (current_request != NULL)
        request.texts[WIRE_ID] = current_request->http.texts[WIRE_ID];
    struct channel_exchange *exchange = &outbox->dispatches[slot].exchange;
    int error = channel_exchange_open(exchange, &outbox->front, slot, &request, NULL, 0);
    if (error < 0)
        return error;
    char *window;
    size_t length = channel_exchange_body_wanted(exchange, &window);
    error =
        task_envelope_write(window, overflow_of(slot), (struct task_envelope){.length = parcel->length}, parcel->bytes);
    channel_exchange_body_written(exchange, length);
    return error;
}

/* Those that have nothing in flight and are awake, so that they will look without being rung. */
static uint64_t count_watchful_workers(void)
{
    uint64_t count = 0;
    for (uint32_t i = 0; i < channel_seat_set_count(&outbox->front.channel); i++) {
        struct channel_seat_set *set = &task_board->queue.seat_sets[i];
        uint64_t free_workers = atomic_load(&set->free);
        count += (uint64_t)__builtin_popcountll(free_workers & ~atomic_load(&set->sleeping));
    }
    return count;
}

/* The task is counted before the others are, so that two workers cannot both take the last place. */
static bool reserve_place(void)
{
    const struct worker_config *config = &engine.setup.worker;
    uint32_t seats = engine.setup.geometry.seats;
    if (outbox->in_use == outbox->front.channel.geometry.slots_per_loop)
        return false;
    atomic_fetch_add(queued_count(), 1);
    uint64_t running = task_board_count(task_board->running, seats);
    uint64_t queued = task_board_count(task_board->queued, seats);
    if (queued <= config->async_queue_capacity && queued + running <= config_task_limit(config))
        return true;
    atomic_fetch_sub(queued_count(), 1);
    return false;
}

static int submit(struct promise *promise, const zend_op_array *code)
{
    if (!reserve_place())
        return -ENOSPC;
    uint32_t slot = acquire_slot();
    int error = fill_slot(slot, &promise->parcel, code);
    if (error < 0 || (error = channel_exchange_submit(&outbox->dispatches[slot].exchange)) < 0) {
        atomic_fetch_sub(queued_count(), 1);
        task_overflow_discard(overflow_of(slot));
        release_slot(slot);
        return error;
    }
    outbox->dispatches[slot].promise = promise;
    promise->slot = slot;
    uint64_t queued = task_board_count(task_board->queued, engine.setup.geometry.seats);
    if (queued > count_watchful_workers())
        channel_front_wake(&outbox->front, 1);
    return 0;
}

int outbox_send(struct promise *promise, const zend_op_array *code)
{
    int error = outbox == NULL ? open_outbox() : 0;
    outbox_collect();
    if (error == 0)
        error = submit(promise, code);
    counter_add(error == 0 ? &link_totals()->dispatched : &link_totals()->rejected, 1);
    parcel_free(&promise->parcel);
    return error;
}

static bool withdraw(uint32_t slot)
{
    if (!channel_exchange_withdraw(&outbox->dispatches[slot].exchange))
        return false;
    atomic_fetch_sub(queued_count(), 1);
    task_overflow_discard(overflow_of(slot));
    release_slot(slot);
    return true;
}

static void interrupt_taker(struct channel_exchange *exchange)
{
    int seat = channel_exchange_seat(exchange);
    channel_exchange_abandon(exchange);
    if (seat < 0)
        return;
    struct task_taker *taker = &task_board->takers[seat];
    atomic_fetch_add(&taker->cancellations, 1);
    channel_bell_ring(link_bell((uint32_t)seat));
    int pid = atomic_load(&taker->pid);
    if (pid > 0)
        tgkill(pid, atomic_load(&taker->tid), CONTROL_INTERRUPT_SIGNAL);
}

void outbox_cancel(struct promise *promise)
{
    uint32_t slot = promise->slot;
    if (slot == OUTBOX_NO_SLOT)
        return;
    promise->slot = OUTBOX_NO_SLOT;
    outbox->dispatches[slot].promise = NULL;
    counter_add(&link_totals()->cancelled, 1);
    if (!withdraw(slot))
        interrupt_taker(&outbox->dispatches[slot].exchange);
}

static void settle(struct promise *promise, struct task_envelope envelope, char *contents)
{
    promise->parcel = (struct parcel){.bytes = contents, .length = envelope.length};
    promise->slot = OUTBOX_NO_SLOT;
    promise->settled_ns = envelope.sent_ns;
    promise->has_failed = envelope.is_failure;
    counter_add(envelope.is_failure ? &link_totals()->failed : &link_totals()->completed, 1);
    scheduler_wake_all(promise->waiters);
}

/* Takes over `message`. */
static void settle_as_failed(struct promise *promise, char *message)
{
    settle(promise, (struct task_envelope){strlen(message), clock_now_ns(), true}, message);
}

static void receive(struct promise *promise, struct span output)
{
    struct task_envelope envelope;
    char *contents;
    int error = task_envelope_read(output.data, overflow_of(promise->slot), &envelope, &contents);
    if (error == 0) {
        settle(promise, envelope, contents);
        return;
    }
    free(contents);
    settle_as_failed(promise, memory_format("Async task failed: its result cannot be read: %s", strerror(-error)));
}

static void collect_slot(uint32_t slot)
{
    struct dispatch *dispatch = &outbox->dispatches[slot];
    struct channel_output output;
    if (!dispatch->is_in_use || channel_exchange_peek(&dispatch->exchange, &output) < 0 ||
        output.ending == CHANNEL_OPEN)
        return;
    if (dispatch->promise != NULL && output.ending == CHANNEL_COMPLETE) {
        receive(dispatch->promise, output.bytes);
    } else {
        task_overflow_discard(overflow_of(slot));
        if (dispatch->promise != NULL)
            settle_as_failed(dispatch->promise,
                             memory_format("Async task failed: its task worker died or could not answer. The server's "
                                           "log has the cause"));
    }
    release_slot(slot);
}

static void fail_queued_tasks(void)
{
    for (uint32_t slot = 0; slot < outbox->touched; slot++) {
        struct promise *promise = outbox->dispatches[slot].promise;
        if (promise != NULL && withdraw(slot))
            settle_as_failed(promise, memory_format("Async task failed: no task worker could boot: %.*s",
                                                    (int)sizeof(task_board->boot_error), task_board->boot_error));
    }
}

void outbox_collect(void)
{
    if (outbox == NULL)
        return;
    for (uint32_t word = 0; word * 64 < outbox->touched; word++) {
        for (uint64_t news = channel_loop_take_news(&outbox->front, 0, word); news != 0; news &= news - 1)
            collect_slot(word * 64 + (uint32_t)__builtin_ctzll(news));
    }
    uint64_t boot_failures = atomic_load(&task_board->boot_failures);
    if (boot_failures != outbox->boot_failures) {
        outbox->boot_failures = boot_failures;
        fail_queued_tasks();
    }
}

bool outbox_sleep(void)
{
    return outbox == NULL || outbox->in_use == 0 ||
           (channel_loop_sleep(&outbox->front, 0, outbox->touched, CHANNEL_ASLEEP) &&
            atomic_load(&task_board->boot_failures) == outbox->boot_failures);
}
