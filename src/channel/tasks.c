#include "channel/tasks.h"

#include "base/pages.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#define MAX_SLOTS 4096
#define INLINE_BYTES (CHANNEL_REQUEST_BYTES / 4 * 3)

struct task_board *task_board_map(int memory)
{
    void *board = mmap(NULL, sizeof(struct task_board), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    return board != MAP_FAILED ? board : NULL;
}

void task_board_unmap(struct task_board *board)
{
    munmap(board, sizeof(*board));
}

uint64_t task_board_count(const _Atomic int32_t *by_seat, uint32_t seats)
{
    uint64_t sum = 0;
    /* A task taken from a dead owner's lane can be subtracted from the next one's. */
    for (uint32_t seat = 0; seat < seats; seat++) {
        int32_t count = atomic_load(&by_seat[seat]);
        sum += (uint64_t)MAX(count, 0);
    }
    return sum;
}

struct channel_geometry task_lane_geometry(const struct worker_config *config, uint32_t seats)
{
    uint32_t slots = (uint32_t)roundup(MIN(config_task_limit(config), MAX_SLOTS), 64);
    return (struct channel_geometry){.loops = 1, .slots_per_loop = slots, .seats = seats, .queue_capacity = slots};
}

static uint64_t overflow_size(const struct worker_config *config)
{
    return roundup(config->async_max_payload_bytes, CHANNEL_SLOT_BYTES);
}

uint64_t task_lane_file_size(const struct worker_config *config, uint32_t seats)
{
    struct channel_geometry geometry = task_lane_geometry(config, seats);
    return channel_size(geometry) + geometry.slots_per_loop * overflow_size(config);
}

struct task_overflow task_overflow_of(const struct channel *lane, int memory, const struct worker_config *config,
                                      uint32_t slot)
{
    return (struct task_overflow){memory, lane->size + slot * overflow_size(config), overflow_size(config)};
}

void task_overflow_discard(struct task_overflow overflow)
{
    fallocate(overflow.memory, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)overflow.offset,
              (off_t)overflow.size);
}

size_t task_envelope_size(uint64_t length)
{
    return sizeof(struct task_envelope) + (length <= INLINE_BYTES ? length : 0);
}

int task_envelope_write(char *in_slot, struct task_overflow overflow, struct task_envelope envelope,
                        const char *contents)
{
    memcpy(in_slot, &envelope, sizeof(envelope));
    if (envelope.length <= INLINE_BYTES) {
        memcpy(in_slot + sizeof(envelope), contents, envelope.length);
        return 0;
    }
    for (uint64_t done = 0; done < envelope.length;) {
        ssize_t count = TEMP_FAILURE_RETRY(
            pwrite(overflow.memory, contents + done, envelope.length - done, (off_t)(overflow.offset + done)));
        if (count < 0) {
            int error = -errno;
            task_overflow_discard(overflow);
            return error;
        }
        done += (uint64_t)count;
    }
    return 0;
}

int task_envelope_read(const char *in_slot, struct task_overflow overflow, struct task_envelope *envelope,
                       char **contents)
{
    memcpy(envelope, in_slot, sizeof(*envelope));
    *contents = envelope->length <= overflow.size ? pages_allocate(envelope->length) : NULL;
    int error = *contents != NULL ? 0 : -ENOMEM;
    if (error == 0 && envelope->length <= INLINE_BYTES) {
        memcpy(*contents, in_slot + sizeof(*envelope), envelope->length);
        return 0;
    }
    for (uint64_t done = 0; error == 0 && done < envelope->length;) {
        ssize_t count = TEMP_FAILURE_RETRY(
            pread(overflow.memory, *contents + done, envelope->length - done, (off_t)(overflow.offset + done)));
        error = count > 0 ? 0 : -EIO;
        done += (uint64_t)count;
    }
    task_overflow_discard(overflow);
    return error;
}
