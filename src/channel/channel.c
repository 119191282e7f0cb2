#include "channel/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

/* Withdrawn requests keep their place in the ring until the head passes them. */
#define RING_ENTRIES_PER_QUEUED_REQUEST 4
#define RING_MIN_ENTRIES 4096

const struct histogram_scale channel_queue_wait_scale = {
    13, {50, 100, 250, 500, 1000, 2500, 5000, 10000, 50000, 100000, 250000, 500000, 1000000}};
const struct histogram_scale channel_handler_time_scale = {9, {100, 250, 500, 1000, 2500, 5000, 10000, 25000, 50000}};

struct layout {
    size_t ring_entries;
    size_t mailbox_bytes;
    size_t ring;
    size_t mailboxes;
    size_t seats;
    size_t slots;
    size_t areas;
    size_t end;
};

static struct layout layout_of(struct channel_geometry geometry)
{
    size_t slots = (size_t)geometry.loops * geometry.slots_per_loop;
    struct layout layout = {.ring_entries = RING_MIN_ENTRIES};
    while (layout.ring_entries < (size_t)geometry.queue_capacity * RING_ENTRIES_PER_QUEUED_REQUEST)
        layout.ring_entries *= 2;
    layout.mailbox_bytes = roundup(sizeof(struct channel_mailbox) + geometry.slots_per_loop / 8, CHANNEL_CACHE_LINE);
    layout.ring = sizeof(struct channel_queue);
    layout.mailboxes = layout.ring + layout.ring_entries * sizeof(uint32_t);
    layout.seats = layout.mailboxes + geometry.loops * layout.mailbox_bytes;
    layout.slots = layout.seats + geometry.seats * sizeof(struct channel_seat);
    layout.areas = roundup(layout.slots + slots * sizeof(struct channel_slot), CHANNEL_SLOT_BYTES);
    layout.end = layout.areas + slots * CHANNEL_SLOT_BYTES;
    return layout;
}

size_t channel_size(struct channel_geometry geometry)
{
    return layout_of(geometry).end;
}

int channel_memory_create(const char *name, uint64_t size)
{
    int memory = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (memory < 0)
        return -errno;
    if (ftruncate(memory, (off_t)size) == 0 &&
        fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        return memory;
    int error = -errno;
    close(memory);
    return error;
}

int channel_map(struct channel *channel, int memory, struct channel_geometry geometry)
{
    struct layout layout = layout_of(geometry);
    char *start = mmap(NULL, layout.end, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, memory, 0);
    if (start == MAP_FAILED)
        return -errno;
    /* A core dump would fault in every untouched page, and hold other users' requests. */
    madvise(start + layout.areas, layout.end - layout.areas, MADV_DONTDUMP);
    *channel = (struct channel){
        .geometry = geometry,
        .size = layout.end,
        .ring_mask = layout.ring_entries - 1,
        .mailbox_bytes = layout.mailbox_bytes,
        .queue = (void *)start,
        .seat_sets = ((struct channel_queue *)(void *)start)->seat_sets,
        .ring = (void *)(start + layout.ring),
        .mailboxes = start + layout.mailboxes,
        .seats = (void *)(start + layout.seats),
        .slots = (void *)(start + layout.slots),
        .areas = start + layout.areas,
    };
    return 0;
}

void channel_unmap(struct channel *channel)
{
    munmap(channel->queue, channel->size);
}

void channel_bell_ring(int bell)
{
    eventfd_write(bell, 1);
}

void channel_seat_sets_remove(struct channel_seat_set *sets, uint32_t seat)
{
    uint64_t others = ~(UINT64_C(1) << seat % 64);
    atomic_fetch_and(&sets[seat / 64].sleeping, others);
    atomic_fetch_and(&sets[seat / 64].free, others);
}
