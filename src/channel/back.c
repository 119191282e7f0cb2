#include "channel/back.h"

#include <errno.h>

void channel_back_init(struct channel_back *back, const struct channel *channel, uint32_t seat)
{
    *back = (struct channel_back){.channel = channel, .seat = &channel->seats[seat], .seat_index = seat};
}

static struct channel_seat_set *set_of(const struct channel_back *back)
{
    return &back->channel->seat_sets[back->seat_index / 64];
}

static void set_membership(const struct channel_back *back, _Atomic uint64_t *set, bool *is_member, bool wanted)
{
    uint64_t bit = UINT64_C(1) << back->seat_index % 64;
    if (*is_member == wanted)
        return;
    if (wanted)
        atomic_fetch_or(set, bit);
    else
        atomic_fetch_and(set, ~bit);
    *is_member = wanted;
}

/* A free worker leaves the set before it takes a request, and the depth is read first, so none is counted twice. */
static bool has_request_for(const struct channel_back *back, bool is_busy)
{
    uint64_t depth = channel_depth(back->channel);
    return depth > 0 && (!is_busy || depth > channel_free_workers(back->channel));
}

static void open_job(struct channel_back *back, uint32_t slot, struct channel_job *job)
{
    struct wire_request request;
    char *area = channel_area(back->channel, slot);
    size_t head_length = wire_request_length(area);
    wire_request_decode(area, &request);
    *job = (struct channel_job){
        .back = back,
        .slot = &back->channel->slots[slot],
        .slot_index = slot,
        .area = area,
        .head_length = (uint32_t)head_length,
        .output_offset = channel_output_offset(head_length, request.facts.body_length),
        .body_length = request.facts.body_length,
    };
}

bool channel_back_take(struct channel_back *back, bool is_busy, struct channel_job *job)
{
    const struct channel *channel = back->channel;
    while (has_request_for(back, is_busy)) {
        set_membership(back, &set_of(back)->free, &back->is_free, false);
        uint64_t head = atomic_load(&channel->queue->head);
        if (head == atomic_load(&channel->queue->tail))
            break;
        uint32_t slot = atomic_load_explicit(&channel->ring[head & channel->ring_mask], memory_order_relaxed);
        uint64_t queued = channel_claim_queued(head);
        bool is_ours =
            atomic_compare_exchange_strong(&channel->slots[slot].claim, &queued, channel_claim_taken(back->seat_index));
        atomic_compare_exchange_strong(&channel->queue->head, &head, head + 1);
        if (is_ours) {
            open_job(back, slot, job);
            return true;
        }
    }
    return false;
}

bool channel_back_sleep(struct channel_back *back, bool is_busy)
{
    set_membership(back, &set_of(back)->free, &back->is_free, !is_busy);
    set_membership(back, &set_of(back)->sleeping, &back->is_sleeping, true);
    return !has_request_for(back, is_busy);
}

void channel_back_wake(struct channel_back *back)
{
    set_membership(back, &set_of(back)->sleeping, &back->is_sleeping, false);
}

void channel_back_close(struct channel_back *back)
{
    channel_back_wake(back);
    set_membership(back, &set_of(back)->free, &back->is_free, false);
}

static void ring_loop(const struct channel *channel, uint32_t loop)
{
    if (atomic_exchange(&channel_mailbox(channel, loop)->sleep, CHANNEL_AWAKE) != CHANNEL_AWAKE)
        channel_bell_ring(channel->loop_bells[loop]);
}

void channel_back_flush(struct channel_back *back)
{
    for (; back->napping_loops != 0; back->napping_loops &= back->napping_loops - 1)
        ring_loop(back->channel, (uint32_t)__builtin_ctzll(back->napping_loops));
}

static void post_news(const struct channel_job *job, bool is_urgent)
{
    const struct channel *channel = job->back->channel;
    uint32_t loop = job->slot_index / channel->geometry.slots_per_loop;
    uint32_t index = job->slot_index % channel->geometry.slots_per_loop;
    struct channel_mailbox *mailbox = channel_mailbox(channel, loop);
    atomic_fetch_or(&mailbox->news[index / 64], UINT64_C(1) << index % 64);
    uint32_t sleep = atomic_load(&mailbox->sleep);
    if (sleep == CHANNEL_NAPPING && !is_urgent)
        job->back->napping_loops |= UINT64_C(1) << loop;
    else if (sleep != CHANNEL_AWAKE)
        ring_loop(channel, loop);
}

int64_t channel_job_read(struct channel_job *job, char *out, size_t length)
{
    if (job->body_read == job->body_length)
        return 0;
    uint64_t available = atomic_load_explicit(&job->slot->body_filled, memory_order_acquire) - job->body_read;
    if (available == 0)
        return -EAGAIN;
    if (length > available)
        length = available;
    memcpy(out, job->area + job->head_length + (job->body_read - job->window_start), length);
    job->body_read += length;
    /* Asking now lets the gateway read the next piece while PHP works on this one. */
    if (length == available && job->body_read < job->body_length) {
        job->window_start = job->body_read;
        atomic_store(&job->slot->body_read, job->body_read);
        post_news(job, true);
    }
    return (int64_t)length;
}

size_t channel_job_room(struct channel_job *job, char **out)
{
    /* Starting over keeps a long stream of small pieces on one page. */
    if (job->filled != job->base && atomic_load(&job->slot->consumed) == job->filled) {
        job->base = job->filled;
        counter_set(&job->slot->base, job->base);
    }
    size_t used = job->output_offset + (job->filled - job->base);
    *out = job->area + used;
    return CHANNEL_SLOT_BYTES - used;
}

void channel_job_publish(struct channel_job *job)
{
    if (job->published == job->filled)
        return;
    job->published = job->filled;
    atomic_store_explicit(&job->slot->written,
                          job->filled << CHANNEL_ENDING_BITS | (job->is_unflushed ? CHANNEL_UNFLUSHED : CHANNEL_OPEN),
                          memory_order_release);
    post_news(job, true);
}

bool channel_job_is_drained(struct channel_job *job)
{
    atomic_store(&job->slot->wants_room, true);
    return atomic_load(&job->slot->consumed) == job->published;
}

bool channel_job_client_gone(const struct channel_job *job)
{
    return atomic_load_explicit(&job->slot->client_gone, memory_order_relaxed);
}

void channel_job_end(struct channel_job *job, enum channel_ending ending)
{
    atomic_store_explicit(&job->slot->written, job->filled << CHANNEL_ENDING_BITS | ending, memory_order_release);
    post_news(job, false);
    job->slot = NULL;
}

/* The front clears `claim` before `written` when it reuses a slot, so a slot that reads as open and theirs is theirs.
 */
void channel_back_bury(const struct channel *channel, uint32_t seat)
{
    struct channel_back back;
    channel_back_init(&back, channel, seat);
    for (uint32_t index = 0; index < channel->geometry.loops * channel->geometry.slots_per_loop; index++) {
        struct channel_job job = {.back = &back, .slot = &channel->slots[index], .slot_index = index};
        uint64_t written = atomic_load(&job.slot->written);
        if (atomic_load(&job.slot->claim) != channel_claim_taken(seat))
            continue;
        if ((written & ((1U << CHANNEL_ENDING_BITS) - 1)) == CHANNEL_OPEN)
            atomic_store(&job.slot->written, written | CHANNEL_CUT_SHORT);
        post_news(&job, true);
    }
}
