#include "gateway/slots.h"

#include <errno.h>
#include <stdlib.h>

int slots_init(struct slots *slots, struct channel_front *front, uint32_t loop)
{
    uint32_t count = front->channel.geometry.slots_per_loop;
    *slots = (struct slots){
        .front = front,
        .first = loop * count,
        .word_count = count / 64,
        .words = calloc(count / 64, sizeof(struct slots_word)),
        .requests = calloc(count, sizeof(struct request *)),
    };
    return slots->words != NULL && slots->requests != NULL ? 0 : -ENOMEM;
}

void slots_destroy(struct slots *slots)
{
    free(slots->words);
    free(slots->requests);
}

uint32_t slots_acquire(struct slots *slots, struct request *request)
{
    while (slots->full_words < slots->word_count && slots->words[slots->full_words].used == UINT64_MAX)
        slots->full_words++;
    if (slots->full_words == slots->word_count)
        return CHANNEL_NO_SLOT;
    struct slots_word *word = &slots->words[slots->full_words];
    uint32_t bit = (uint32_t)__builtin_ctzll(~word->used);
    word->used |= UINT64_C(1) << bit;
    word->resident |= UINT64_C(1) << bit;
    if (slots->active_words <= slots->full_words)
        slots->active_words = slots->full_words + 1;
    uint32_t index = slots->full_words * 64 + bit;
    slots->requests[index] = request;
    return index;
}

void slots_release(struct slots *slots, uint32_t index)
{
    struct slots_word *word = &slots->words[index / 64];
    word->used &= ~(UINT64_C(1) << index % 64);
    word->recent |= UINT64_C(1) << index % 64;
    slots->requests[index] = NULL;
    if (slots->full_words > index / 64)
        slots->full_words = index / 64;
    while (slots->active_words > 0 && slots->words[slots->active_words - 1].used == 0)
        slots->active_words--;
}

static void trim_runs(const struct slots *slots, uint32_t first, uint64_t bits)
{
    while (bits != 0) {
        /* Adding its lowest bit clears the lowest run of ones. */
        uint64_t run = bits & ~(bits + (bits & -bits));
        channel_slots_trim(slots->front, first + (uint32_t)__builtin_ctzll(run), (uint32_t)__builtin_popcountll(run));
        bits &= ~run;
    }
}

bool slots_trim(struct slots *slots)
{
    bool has_more = false;
    for (uint32_t i = 0; i < slots->word_count; i++) {
        struct slots_word *word = &slots->words[i];
        uint64_t stale = word->resident & ~word->used & ~word->recent;
        trim_runs(slots, slots->first + i * 64, stale);
        word->resident &= ~stale;
        word->recent = 0;
        has_more |= (word->resident & ~word->used) != 0;
    }
    return has_more;
}
