/* The connections and pools that the request has a turn at. They go last, since any other kind may still use them. */
#include "engine/connections/lock.h"
#include "engine/guard.h"
#include "engine/state/kinds.h"

/* A destructor that throws, or a time limit, can interrupt putting one connection right. */
#define MAX_INTERRUPTIONS 8

static bool adopt(void)
{
    return true;
}

static void finish_grants(void)
{
    for (struct grant *grant; EG(exception) == NULL && (grant = lock_first_grant_of(current_request)) != NULL;)
        grant->lock->kind->finish(grant);
}

/* A forked child shares the sockets, and must not roll back its parent's work. */
static void finish(void)
{
    for (int i = 0; i < MAX_INTERRUPTIONS && !list_is_empty(&current_request->grants) && !worker.is_forked_child; i++)
        guard_call(finish_grants);
}

static void end(void)
{
    for (struct grant *grant; (grant = lock_first_grant_of(current_request)) != NULL && !worker.is_forked_child;)
        grant->lock->kind->abandon(grant);
}

const struct state_kind state_connections = {.name = "connections", .adopt = adopt, .finish = finish, .end = end};
