/* Follows a conversation with Redis that PHP code holds itself, to know what is open and how many replies are due. */
#pragma once

#include "base/span.h"

#include <stdint.h>

/* What makes Redis send unasked: channels, patterns, shard channels and MONITOR. */
#define RESP_FEEDS 4

/* All zero at first. */
struct resp {
    uint64_t values_due; /* replies, and the elements that those begun have announced */
    uint64_t bytes_due;  /* of the string that is being read */
    uint64_t number;     /* on the line that is being read */
    char type;           /* that line's first byte, or 0 between lines */
    bool is_negative;
    bool is_in_multi;
    bool is_watching;
    uint64_t subscriptions[RESP_FEEDS];
};

/* Only commands that one write holds whole are counted. */
void resp_note_sent(struct resp *resp, struct span bytes);

/* Takes pieces of any size. */
void resp_note_received(struct resp *resp, struct span bytes);

/* Something was read that cannot be shown. */
void resp_lose_count(struct resp *resp);

/* A reply is due, or a subscription may bring a message. */
bool resp_expects_more(const struct resp *resp);
