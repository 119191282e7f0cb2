/* Tells the log when refusals for overload begin, go on and end: a line a minute at most, however many there are. */
#pragma once

#include "gateway/stats.h"

/* The reasons of enum stats_refusal that mean overload come first. */
#define SHEDDING_REASONS (STATS_WAIT_TIMEOUT + 1)

/* All zeros at the start. */
struct shedding {
    uint64_t seen[SHEDDING_REASONS];    /* the gateway's totals at the last scan */
    uint64_t episode[SHEDDING_REASONS]; /* since it began */
    uint64_t began_ns;                  /* 0 between episodes */
    uint64_t refused_ns;
    uint64_t logged_ns;
};

struct shedding_queue {
    uint64_t depth;
    uint64_t capacity;
    uint64_t wait_budget_us;
};

/* Call about once a second. */
void shedding_scan(struct shedding *shedding, const struct gateway_stats *stats, struct shedding_queue queue,
                   uint64_t now_ns);
