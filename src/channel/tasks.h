/*
 * How tasks travel between the workers of one generation. None of this exists until one of them starts a task.
 *
 * A worker that starts tasks is the front of a channel of its own, its *lane*: one loop, whose bell is the worker's.
 * Task workers are the back of every lane. So each queue keeps its single writer, and all that channel.h says of a
 * taker's death holds. The supervisor makes the memory, hands it out with the bells, and does what the dead cannot:
 *
 *   - A task worker dies: the supervisor ends the slots that name its seat as cut short, and rings their owners.
 *   - A lane's owner dies: the supervisor takes the lane off the *board*. Its tasks then count as cancelled, and the
 *     memory goes when the last of them has ended. A lane is never used twice.
 *
 * Task workers sleep in the board's sets of seats, which stand in for those of every lane.
 *
 * A task and its result each travel in an envelope: in the slot if small, and otherwise in the slot's own sparse part
 * of the lane's file. Neither side ever waits for the other to read, so a task runs while its owner is busy.
 */
#pragma once

#include "base/clock.h"
#include "channel/back.h"
#include "config/config.h"

/* How long a cancelled task may go on, for its `finally` blocks and destructors. */
#define TASK_GRACE_SECONDS 5

struct task_taker {
    alignas(CHANNEL_CACHE_LINE) _Atomic int32_t pid; /* supervisor; 0 if the seat has no task worker */
    _Atomic int32_t tid;
    _Atomic uint64_t cancellations; /* whoever cancels a task that it holds, by addition */
    counter running_lane;           /* the task worker: where the task that it last entered came from */
    counter running_slot;
};

/* The arrays go by seat, and the supervisor clears a seat's entries when its worker has gone. */
struct task_board {
    struct channel_queue queue;                                /* stays empty: only its sets are used */
    alignas(CHANNEL_CACHE_LINE) _Atomic uint64_t lane_changes; /* supervisor, after it has changed `lanes` */
    _Atomic uint64_t boot_failures;                            /* supervisor, after it has written `boot_error` */
    char boot_error[2048];
    _Atomic uint64_t lanes[CHANNEL_MAX_SEATS]; /* supervisor: an id, or 0. An id modulo CHANNEL_MAX_SEATS is its seat */
    _Atomic int32_t queued[CHANNEL_MAX_SEATS]; /* the owner adds; whoever takes a task out of its lane subtracts */
    _Atomic int32_t running[CHANNEL_MAX_SEATS]; /* the task worker */
    struct task_taker takers[CHANNEL_MAX_SEATS];
};

/* Returns NULL, with errno set, if it cannot. `memory` stays the caller's. */
struct task_board *task_board_map(int memory);
void task_board_unmap(struct task_board *board);

/* The sum of `queued` or `running`. */
uint64_t task_board_count(const _Atomic int32_t *by_seat, uint32_t seats);

struct channel_geometry task_lane_geometry(const struct worker_config *config, uint32_t seats);
uint64_t task_lane_file_size(const struct worker_config *config, uint32_t seats);

struct task_envelope {
    uint64_t length;
    uint64_t sent_ns;
    bool is_failure; /* the contents are a message, not a value */
};

/* One slot's part of its lane's file. */
struct task_overflow {
    int memory;
    uint64_t offset;
    uint64_t size;
};

struct task_overflow task_overflow_of(const struct channel *lane, int memory, const struct worker_config *config,
                                      uint32_t slot);

/* What an envelope with contents of that length takes of a slot. */
size_t task_envelope_size(uint64_t length);

int task_envelope_write(char *in_slot, struct task_overflow overflow, struct task_envelope envelope,
                        const char *contents);

/* Gives back the overflow's pages. `*contents` is the caller's to free, even after a failure. */
int task_envelope_read(const char *in_slot, struct task_overflow overflow, struct task_envelope *envelope,
                       char **contents);

/* For an envelope that nobody will read. */
void task_overflow_discard(struct task_overflow overflow);
