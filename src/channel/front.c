#include "channel/front.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

/* A head must leave at least this much for the window on a large body. */
#define MIN_BODY_WINDOW ((size_t)16 * 1024)

static int create_bells(int *bells, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        bells[i] = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        if (bells[i] < 0)
            return -errno;
    }
    return 0;
}

static void close_bells(const int *bells, uint32_t count)
{
    for (uint32_t i = 0; bells != NULL && i < count && bells[i] > 0; i++)
        close(bells[i]);
}

int channel_front_attach(struct channel_front *front, int memory, struct channel_geometry geometry,
                         int (*find_bell)(uint32_t seat))
{
    *front = (struct channel_front){.memory = memory, .find_bell = find_bell, .lock = PTHREAD_MUTEX_INITIALIZER};
    int error = channel_map(&front->channel, memory, geometry);
    if (error < 0)
        return error;
    front->withdrawn = calloc(front->channel.ring_mask + 1, sizeof(bool));
    return front->withdrawn != NULL ? 0 : -ENOMEM;
}

int channel_front_create(struct channel_front *front, struct channel_geometry geometry)
{
    if (geometry.loops > CHANNEL_MAX_LOOPS || geometry.seats > CHANNEL_MAX_SEATS || geometry.slots_per_loop % 64 != 0)
        return -EINVAL;
    int memory = channel_memory_create("yoke-channel", channel_size(geometry));
    if (memory < 0)
        return memory;
    int error = channel_front_attach(front, memory, geometry, NULL);
    if (error == 0) {
        front->seat_bells = calloc(geometry.seats, sizeof(int));
        error = front->seat_bells != NULL ? create_bells(front->seat_bells, geometry.seats) : -ENOMEM;
    }
    if (error == 0)
        error = create_bells(front->channel.loop_bells, geometry.loops);
    if (error < 0)
        channel_front_destroy(front);
    return error;
}

void channel_front_destroy(struct channel_front *front)
{
    close_bells(front->channel.loop_bells, front->channel.geometry.loops);
    close_bells(front->seat_bells, front->channel.geometry.seats);
    free(front->seat_bells);
    free(front->withdrawn);
    if (front->channel.queue != NULL)
        channel_unmap(&front->channel);
    close(front->memory);
}

/* Catches up with the head, and moves it over withdrawn requests, since no worker may be looking. Hold the lock. */
static uint64_t sweep(struct channel_front *front)
{
    _Atomic uint64_t *shared_head = &front->channel.queue->head;
    uint64_t head = atomic_load(shared_head);
    uint64_t passed = head - front->swept;
    if (passed > front->tail - front->swept)
        passed = 0;
    for (; front->swept != front->tail; front->swept++) {
        bool *withdrawn = &front->withdrawn[front->swept & front->channel.ring_mask];
        if (passed == 0 && !*withdrawn)
            break;
        passed -= passed > 0;
        front->withdrawn_count -= *withdrawn;
        *withdrawn = false;
    }
    if (head != front->swept)
        atomic_compare_exchange_strong(shared_head, &head, front->swept);
    return front->tail - front->swept - front->withdrawn_count;
}

uint64_t channel_front_depth(struct channel_front *front)
{
    pthread_mutex_lock(&front->lock);
    uint64_t depth = sweep(front);
    pthread_mutex_unlock(&front->lock);
    return depth;
}

uint32_t channel_front_available_workers(const struct channel_front *front)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < channel_seat_set_count(&front->channel); i++) {
        struct channel_seat_set *set = &front->channel.seat_sets[i];
        count += (uint32_t)__builtin_popcountll(atomic_load(&set->free) | atomic_load(&set->sleeping));
    }
    return count;
}

static void ring_seat(const struct channel_front *front, uint32_t seat)
{
    channel_bell_ring(front->find_bell != NULL ? front->find_bell(seat) : front->seat_bells[seat]);
}

/* The lowest seats first: their caches are warm, and the others stay idle long enough to be retired. */
static uint64_t ring_sleepers(struct channel_front *front, uint64_t wanted, bool only_free)
{
    for (uint32_t i = 0; wanted > 0 && i < channel_seat_set_count(&front->channel); i++) {
        struct channel_seat_set *set = &front->channel.seat_sets[i];
        uint64_t sleepers = atomic_load(&set->sleeping) & (only_free ? atomic_load(&set->free) : UINT64_MAX);
        for (; sleepers != 0 && wanted > 0; sleepers &= sleepers - 1) {
            uint32_t seat = i * 64 + (uint32_t)__builtin_ctzll(sleepers);
            uint64_t bit = sleepers & -sleepers;
            if ((atomic_fetch_and(&set->sleeping, ~bit) & bit) && seat < front->channel.geometry.seats) {
                ring_seat(front, seat);
                wanted--;
            }
        }
    }
    return wanted;
}

void channel_front_wake(struct channel_front *front, uint64_t requests)
{
    ring_sleepers(front, ring_sleepers(front, requests, true), false);
}

void channel_front_reset_seat(struct channel_front *front, uint32_t seat, uint32_t orders)
{
    channel_seat_sets_remove(front->channel.seat_sets, seat);
    memset(&front->channel.seats[seat].vitals, 0, sizeof(struct channel_vitals));
    atomic_store(&front->channel.seats[seat].orders, orders);
}

void channel_front_order(struct channel_front *front, uint32_t seat, uint32_t orders)
{
    atomic_store(&front->channel.seats[seat].orders, orders);
    channel_bell_ring(front->seat_bells[seat]);
}

bool channel_activity_read(const struct channel_activity *shared, struct channel_activity *copy)
{
    counter_set(&copy->since_ns, counter_get(&shared->since_ns));
    memcpy(copy->id, shared->id, sizeof(copy->id));
    memcpy(copy->line, shared->line, sizeof(copy->line));
    copy->id[sizeof(copy->id) - 1] = '\0';
    copy->line[sizeof(copy->line) - 1] = '\0';
    return counter_get(&copy->since_ns) != 0;
}

bool channel_loop_sleep(struct channel_front *front, uint32_t loop, uint32_t slots, enum channel_sleep depth)
{
    struct channel_mailbox *mailbox = channel_mailbox(&front->channel, loop);
    atomic_store(&mailbox->sleep, depth);
    for (uint32_t word = 0; word * 64 < slots; word++) {
        if (atomic_load(&mailbox->news[word]) != 0) {
            channel_loop_wake(front, loop);
            return false;
        }
    }
    return true;
}

void channel_loop_wake(struct channel_front *front, uint32_t loop)
{
    atomic_store_explicit(&channel_mailbox(&front->channel, loop)->sleep, CHANNEL_AWAKE, memory_order_relaxed);
}

uint64_t channel_loop_take_news(struct channel_front *front, uint32_t loop, uint32_t word)
{
    _Atomic uint64_t *news = &channel_mailbox(&front->channel, loop)->news[word];
    return atomic_load_explicit(news, memory_order_relaxed) != 0 ? atomic_exchange(news, 0) : 0;
}

void channel_slots_trim(struct channel_front *front, uint32_t first_slot, uint32_t count)
{
    madvise(channel_area(&front->channel, first_slot), count * CHANNEL_SLOT_BYTES, MADV_REMOVE);
}

static struct channel_slot *slot_of(const struct channel_exchange *exchange)
{
    return &exchange->front->channel.slots[exchange->slot];
}

static void ring_taker(const struct channel_exchange *exchange)
{
    int seat = channel_exchange_seat(exchange);
    if (seat >= 0)
        ring_seat(exchange->front, (uint32_t)seat);
}

int channel_exchange_open(struct channel_exchange *exchange, struct channel_front *front, uint32_t slot,
                          const struct wire_request *request, const struct field *fields, size_t field_count)
{
    size_t head_length = wire_request_encode(channel_area(&front->channel, slot),
                                             CHANNEL_REQUEST_BYTES - MIN_BODY_WINDOW, request, fields, field_count);
    if (head_length == 0)
        return -E2BIG;
    *exchange = (struct channel_exchange){
        .front = front,
        .slot = slot,
        .body_offset = (uint32_t)head_length,
        .output_offset = channel_output_offset(head_length, request->facts.body_length),
        .body_length = request->facts.body_length,
    };
    struct channel_slot *shared = slot_of(exchange);
    counter_set(&shared->claim, 0);
    atomic_store_explicit(&shared->written, 0, memory_order_release);
    counter_set(&shared->base, 0);
    counter_set(&shared->consumed, 0);
    counter_set(&shared->body_read, 0);
    counter_set(&shared->body_filled, 0);
    atomic_store_explicit(&shared->wants_room, false, memory_order_relaxed);
    atomic_store_explicit(&shared->client_gone, false, memory_order_relaxed);
    return 0;
}

size_t channel_exchange_body_wanted(const struct channel_exchange *exchange, char **window)
{
    uint64_t left = exchange->body_length - exchange->body_filled;
    if (left == 0 || atomic_load(&slot_of(exchange)->body_read) != exchange->body_filled)
        return 0;
    size_t room = exchange->output_offset - exchange->body_offset;
    *window = channel_area(&exchange->front->channel, exchange->slot) + exchange->body_offset;
    return left < room ? left : room;
}

void channel_exchange_body_written(struct channel_exchange *exchange, size_t length)
{
    exchange->body_filled += length;
    atomic_store_explicit(&slot_of(exchange)->body_filled, exchange->body_filled, memory_order_release);
    ring_taker(exchange);
}

int channel_exchange_submit(struct channel_exchange *exchange)
{
    struct channel_front *front = exchange->front;
    struct channel *channel = &front->channel;
    pthread_mutex_lock(&front->lock);
    bool has_room =
        front->tail - front->swept < channel->geometry.queue_capacity ||
        (sweep(front) < channel->geometry.queue_capacity && front->tail - front->swept <= channel->ring_mask);
    if (has_room) {
        exchange->position = front->tail++;
        atomic_store_explicit(&channel->ring[exchange->position & channel->ring_mask], exchange->slot,
                              memory_order_relaxed);
        atomic_store_explicit(&slot_of(exchange)->claim, channel_claim_queued(exchange->position),
                              memory_order_release);
        atomic_store(&channel->queue->tail, front->tail);
    }
    pthread_mutex_unlock(&front->lock);
    return has_room ? 0 : -ENOSPC;
}

bool channel_exchange_withdraw(struct channel_exchange *exchange)
{
    struct channel_front *front = exchange->front;
    uint64_t queued = channel_claim_queued(exchange->position);
    if (!atomic_compare_exchange_strong(&slot_of(exchange)->claim, &queued, 0))
        return false;
    pthread_mutex_lock(&front->lock);
    if (exchange->position - front->swept < front->tail - front->swept) {
        front->withdrawn[exchange->position & front->channel.ring_mask] = true;
        front->withdrawn_count++;
    }
    pthread_mutex_unlock(&front->lock);
    return true;
}

int channel_exchange_seat(const struct channel_exchange *exchange)
{
    uint64_t claim = atomic_load(&slot_of(exchange)->claim);
    uint32_t seat = (uint32_t)(claim >> 2);
    return claim == channel_claim_taken(seat) && seat < exchange->front->channel.geometry.seats ? (int)seat : -1;
}

void channel_exchange_abandon(struct channel_exchange *exchange)
{
    atomic_store_explicit(&slot_of(exchange)->client_gone, true, memory_order_relaxed);
}

int channel_exchange_peek(const struct channel_exchange *exchange, struct channel_output *output)
{
    struct channel_slot *shared = slot_of(exchange);
    uint64_t written = atomic_load_explicit(&shared->written, memory_order_acquire);
    uint32_t ending = written & ((1U << CHANNEL_ENDING_BITS) - 1);
    uint64_t length = (written >> CHANNEL_ENDING_BITS) - exchange->consumed;
    /* With nothing to read, the worker is free to move the base under us. */
    uint64_t start = length > 0 ? exchange->consumed - counter_get(&shared->base) : 0;
    size_t room = CHANNEL_SLOT_BYTES - exchange->output_offset;
    output->is_unflushed = ending == CHANNEL_UNFLUSHED;
    if (output->is_unflushed)
        ending = CHANNEL_OPEN;
    if (ending > CHANNEL_CUT_SHORT || start > room || length > room - start)
        return -EPROTO;
    output->bytes.data = channel_area(&exchange->front->channel, exchange->slot) + exchange->output_offset + start;
    output->bytes.length = length;
    output->ending = ending;
    return 0;
}

void channel_exchange_consume(struct channel_exchange *exchange, size_t length)
{
    struct channel_slot *shared = slot_of(exchange);
    exchange->consumed += length;
    atomic_store(&shared->consumed, exchange->consumed);
    if (atomic_load(&shared->wants_room) && atomic_exchange(&shared->wants_room, false))
        ring_taker(exchange);
}
