#include "engine/tasks/intake.h"

#include "base/list.h"
#include "base/memory.h"

#define FETCH_RETRY_NS (100 * NS_PER_MS)

struct lane {
    struct list link;
    struct lane_memory memory;
    struct channel channel;
    struct channel_back back;
    uint32_t jobs;
};

static WORKER_LOCAL struct intake {
    struct channel sleeping_place;
    struct list lanes; /* the one served longest ago first */
    uint64_t lane_changes;
    uint64_t cancellations;
    uint64_t retry_ns; /* 0 unless a lane could not be fetched */
    int32_t jobs;
    uint64_t known_ids[]; /* by seat */
} * intake;

static struct task_taker *own_entry(void)
{
    return &task_board->takers[worker.post.seat];
}

int intake_open(void)
{
    int error = link_open();
    if (error < 0)
        return error;
    intake = memory_require(calloc(1, sizeof(*intake) + engine.setup.geometry.seats * sizeof(uint64_t)));
    list_init(&intake->lanes);
    intake->sleeping_place = engine.channel;
    intake->sleeping_place.queue = &task_board->queue;
    intake->sleeping_place.seat_sets = task_board->queue.seat_sets;
    worker.back.channel = &intake->sleeping_place;
    return 0;
}

static void close_lane(struct lane *lane)
{
    list_remove(&lane->link);
    channel_unmap(&lane->channel);
    close(lane->memory.descriptor);
    free(lane);
}

static struct lane *lane_at(struct list *link)
{
    return CONTAINER_OF(link, struct lane, link);
}

void intake_close(void)
{
    if (intake == NULL)
        return;
    for (struct list *link = intake->lanes.next, *next; link != &intake->lanes; link = next) {
        next = link->next;
        close_lane(lane_at(link));
    }
    worker.back.channel = &engine.channel;
    free(intake);
    intake = NULL;
}

static int open_lane(uint32_t seat)
{
    struct lane_memory memory;
    int bell = link_bell(seat);
    int error = bell < 0 ? bell : link_fetch_lane(seat, &memory);
    if (error < 0)
        return error;
    struct lane *lane = memory_require(calloc(1, sizeof(*lane)));
    error = channel_map(&lane->channel, memory.descriptor, link_lane_geometry());
    if (error < 0) {
        close(memory.descriptor);
        free(lane);
        return error;
    }
    lane->memory = memory;
    lane->channel.loop_bells[0] = bell;
    channel_back_init(&lane->back, &lane->channel, worker.post.seat);
    list_append(&intake->lanes, &lane->link);
    intake->known_ids[seat] = memory.id;
    return 0;
}

static uint32_t seat_of(const struct lane *lane)
{
    return lane->memory.id % CHANNEL_MAX_SEATS;
}

static bool is_orphaned(const struct lane *lane)
{
    return atomic_load(&task_board->lanes[seat_of(lane)]) != lane->memory.id;
}

static void update_lanes(void)
{
    bool has_warned = intake->retry_ns != 0;
    intake->retry_ns = 0;
    for (struct list *link = intake->lanes.next, *next; link != &intake->lanes; link = next) {
        next = link->next;
        if (lane_at(link)->jobs == 0 && is_orphaned(lane_at(link)))
            close_lane(lane_at(link));
    }
    for (uint32_t seat = 0; seat < engine.setup.geometry.seats; seat++) {
        uint64_t id = atomic_load(&task_board->lanes[seat]);
        int error = id != 0 && id != intake->known_ids[seat] ? open_lane(seat) : 0;
        if (error == 0 || error == -ENOENT)
            continue;
        if (!has_warned)
            log_warn("A task worker cannot reach another worker's tasks. Raise the limits on open files and address "
                     "space",
                     LOG_TEXT("error", strerror(-error)));
        has_warned = true;
        intake->retry_ns = clock_now_ns() + FETCH_RETRY_NS;
    }
}

bool intake_is_stale(void)
{
    return atomic_load(&task_board->lane_changes) != intake->lane_changes ||
           atomic_load(&own_entry()->cancellations) != intake->cancellations ||
           (intake->retry_ns != 0 && clock_now_ns() >= intake->retry_ns);
}

bool intake_update(void)
{
    if (!intake_is_stale())
        return false;
    uint64_t lane_changes = atomic_load(&task_board->lane_changes);
    intake->cancellations = atomic_load(&own_entry()->cancellations);
    if (lane_changes != intake->lane_changes || intake->retry_ns != 0) {
        intake->lane_changes = lane_changes;
        update_lanes();
    }
    return true;
}

bool intake_has_task(bool is_busy)
{
    uint64_t depth = 0;
    for (struct list *link = intake->lanes.next; link != &intake->lanes; link = link->next)
        depth += is_orphaned(lane_at(link)) ? 0 : channel_depth(&lane_at(link)->channel);
    return depth > 0 && (!is_busy || depth > channel_free_workers(&intake->sleeping_place));
}

static void count_job(struct lane *lane, int32_t change)
{
    lane->jobs += (uint32_t)change;
    intake->jobs += change;
    atomic_store(&task_board->running[worker.post.seat], intake->jobs);
}

bool intake_take(bool is_busy, struct channel_job *job)
{
    if (!intake_has_task(is_busy))
        return false;
    channel_back_close(&worker.back);
    for (struct list *link = intake->lanes.next; link != &intake->lanes; link = link->next) {
        struct lane *lane = lane_at(link);
        if (is_orphaned(lane) || !channel_back_take(&lane->back, false, job))
            continue;
        /* In this order, and read in the other, a task on its way is never counted twice against the limit. */
        atomic_fetch_sub(&task_board->queued[seat_of(lane)], 1);
        count_job(lane, 1);
        list_remove(link);
        list_append(&intake->lanes, link);
        return true;
    }
    return false;
}

static struct lane *lane_of(const struct channel_job *job)
{
    return CONTAINER_OF(job->back, struct lane, back);
}

bool intake_is_cancelled(const struct channel_job *job)
{
    return channel_job_client_gone(job) || is_orphaned(lane_of(job));
}

bool intake_is_own(const struct channel_job *job)
{
    return seat_of(lane_of(job)) == worker.post.seat && !is_orphaned(lane_of(job));
}

struct task_overflow intake_overflow(const struct channel_job *job)
{
    const struct lane *lane = lane_of(job);
    return task_overflow_of(&lane->channel, lane->memory.descriptor, &engine.setup.worker, job->slot_index);
}

void intake_announce(const struct channel_job *job)
{
    counter_set(&own_entry()->running_lane, lane_of(job)->memory.id);
    counter_set(&own_entry()->running_slot, job->slot_index);
}

void intake_end(struct channel_job *job, enum channel_ending ending)
{
    struct lane *lane = lane_of(job);
    counter_set(&own_entry()->running_lane, 0);
    count_job(lane, -1);
    channel_job_end(job, ending);
    if (lane->jobs == 0 && is_orphaned(lane))
        close_lane(lane);
}
