/* Which of one loop's channel slots are in use, and by whom. Indexes count from that loop's first slot. */
#pragma once

#include "channel/front.h"

struct request;

struct slots {
    struct channel_front *front;
    uint32_t first;
    uint32_t word_count;
    uint32_t full_words;   /* no slot is free in the words below this */
    uint32_t active_words; /* none is in use from this word on */
    struct slots_word {
        uint64_t used;
        uint64_t resident; /* may have pages */
        uint64_t recent;   /* freed since the last trim */
    } * words;
    struct request **requests; /* NULL where free */
};

/* Call slots_destroy() even if it fails. */
int slots_init(struct slots *slots, struct channel_front *front, uint32_t loop);
void slots_destroy(struct slots *slots);

/* The lowest free index, so that scans stay short and pages warm; or CHANNEL_NO_SLOT. */
uint32_t slots_acquire(struct slots *slots, struct request *request);
void slots_release(struct slots *slots, uint32_t index);

/* Gives back the pages of slots that have been free since the last call. Returns whether other free ones have any. */
bool slots_trim(struct slots *slots);
