/* What a worker needs to reach the others, fetched from the supervisor on first use: see channel/tasks.h. */
#pragma once

#include "channel/tasks.h"
#include "engine/worker.h"

/* NULL until link_open() has succeeded. */
extern WORKER_LOCAL struct task_board *task_board;

/* Harmless when it is open. */
int link_open(void);
void link_close(void);

struct lane_memory {
    uint64_t id;
    int descriptor; /* the caller's to close */
};

/* A worker's own lane is made when it first asks for it. For another seat that has none, returns -ENOENT. */
int link_fetch_lane(uint32_t seat, struct lane_memory *memory);

/* The bell of a seat, which stays the link's; or an error. */
int link_bell(uint32_t seat);

static inline struct channel_geometry link_lane_geometry(void)
{
    return task_lane_geometry(&engine.setup.worker, engine.setup.geometry.seats);
}

static inline struct channel_task_totals *link_totals(void)
{
    return &worker.back.seat->totals.tasks;
}
