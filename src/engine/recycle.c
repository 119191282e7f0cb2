#include "engine/recycle.h"

#include "engine/compat/libphp.h"
#include "engine/upkeep.h"

#define MAX_CONSECUTIVE_FAILURES 3
#define MAX_GROWTH_AFTER_ABORT ((size_t)4 << 20)
/* Workers that start together reach WORKER_MAX_REQUESTS up to this part of it apart. */
#define STAGGER_DIVISOR 10

static WORKER_LOCAL struct {
    enum control_exit reason;
    bool has_announced;
    uint64_t last_request; /* 0: none */
    unsigned failures;
    size_t boot_usage;
    size_t idle_usage; /* when nothing was last in flight; 0 during the first busy stretch */
    bool saw_abort_in_internal_call;
    bool ran_out_of_memory;
    bool is_limit_pending;
} verdict;

void recycle_begin(void)
{
    uint64_t max_requests = engine.setup.worker.max_requests;
    verdict.boot_usage = zend_memory_usage(false);
    if (verdict.last_request == 0 && max_requests > 0)
        verdict.last_request =
            max_requests - max_requests / STAGGER_DIVISOR * worker.post.id / engine.setup.workers_max;
}

static void leave(enum control_exit reason, size_t usage, size_t limit)
{
    if (reason == CONTROL_EXIT_ERROR)
        worker.own_orders |= CHANNEL_ORDER_CANCEL_PARKED | CHANNEL_ORDER_END_STREAMS;
    /* A worker that was told to leave is not being replaced on its own account. */
    if (verdict.has_announced || (worker_orders() & CHANNEL_ORDER_LEAVE))
        return;
    verdict.has_announced = true;
    verdict.reason = reason;
    worker.own_orders |= CHANNEL_ORDER_LEAVE;
    worker_tell((struct control_message){.kind = CONTROL_LEAVING, .leaving = {reason, usage, limit}});
}

static bool is_leaving(void)
{
    return worker_orders() & (CHANNEL_ORDER_LEAVE | CHANNEL_ORDER_SHUTDOWN);
}

void recycle_now(const char *why)
{
    if (!(worker_orders() & CHANNEL_ORDER_LEAVE))
        log_warn("Worker scheduled for recycling", LOG_TEXT("reason", why), LOG_NUMBER("worker_id", worker.post.id),
                 request_id_field());
    leave(CONTROL_EXIT_SCHEDULED, 0, 0);
}

void recycle_schedule(void)
{
    if (verdict.reason == CONTROL_EXIT_NONE)
        verdict.reason = CONTROL_EXIT_SCHEDULED;
    if (current_request != NULL)
        current_request->outcome.asked_for_exit = true;
    else
        verdict.last_request = worker.request_count + 1;
}

enum control_exit recycle_reason(void)
{
    if (verdict.reason == CONTROL_EXIT_NONE && (worker_orders() & CHANNEL_ORDER_LEAVE))
        return CONTROL_EXIT_SCHEDULED;
    return verdict.reason;
}

void recycle_reapply_memory_limit(void)
{
    verdict.is_limit_pending = true;
}

static void note_aftermath(const struct outcome *outcome)
{
    verdict.saw_abort_in_internal_call |= outcome->ended_in_internal_call || outcome->ran_out_of_memory;
    verdict.saw_abort_in_internal_call &= !(worker.post.runs_tasks && outcome->ran_out_of_memory);
    verdict.ran_out_of_memory |= outcome->ran_out_of_memory;
    verdict.is_limit_pending |= outcome->ran_out_of_memory;
    if (outcome->failure != NULL && !libphp_is_as_built()) {
        recycle_now("a fatal error on another libphp than the engine was built for; rebuild it");
        /* How this libphp leaves the engine after running out of memory is unknown. */
        if (outcome->ran_out_of_memory)
            worker.own_orders |= CHANNEL_ORDER_CANCEL_PARKED;
    }
}

void recycle_judge(const struct outcome *outcome)
{
    if (outcome->failure != NULL && outcome->ending != CHANNEL_CANCELLED_BY_SHUTDOWN) {
        verdict.failures++;
        /* PHP's own message is the one line for a lone fatal error. */
        bool is_php_error = outcome->ran_out_of_memory || strcmp(outcome->failure, "fatal error") == 0;
        LOG_AT(is_php_error && verdict.failures == 1 ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARN, "Worker request failed",
               LOG_TEXT("cause", outcome->failure), LOG_NUMBER("consecutive_failures", verdict.failures),
               LOG_NUMBER("worker_id", worker.post.id), request_id_field());
        if (verdict.failures >= MAX_CONSECUTIVE_FAILURES)
            leave(CONTROL_EXIT_ERROR, 0, 0);
    } else if (!outcome->is_neutral) {
        verdict.failures = 0;
    }
    note_aftermath(outcome);
    if (outcome->asked_for_exit || (verdict.last_request > 0 && worker.request_count >= verdict.last_request))
        leave(CONTROL_EXIT_SCHEDULED, 0, 0);
}

void recycle_judge_chore(const struct outcome *outcome)
{
    note_aftermath(outcome);
    if (outcome->asked_for_exit)
        leave(CONTROL_EXIT_SCHEDULED, 0, 0);
}

/* The heap size that calls for a recycle now; SIZE_MAX if none does. */
static size_t memory_ceiling(void)
{
    uint64_t mib = engine.setup.worker.max_memory_mib;
    if (mib != CONFIG_UNSET)
        return mib > 0 ? mib << 20 : SIZE_MAX;
    /* Parked requests are no leak, and nor is a large bootstrap. */
    size_t limit = (size_t)PG(memory_limit);
    if (worker.in_flight > 0 || PG(memory_limit) < 0 || verdict.boot_usage >= limit)
        return SIZE_MAX;
    return MAX(limit / 5 * 4, verdict.boot_usage + (limit - verdict.boot_usage) / 2);
}

static bool apply_memory_limit(void)
{
    zend_mm_gc(zend_mm_get_heap());
    return zend_set_memory_limit((size_t)PG(memory_limit)) == SUCCESS;
}

/* The limit counts whole chunks, and a few survivors of a full heap can pin most of them. */
static bool has_lost_half_its_room(void)
{
    size_t before = MAX(verdict.idle_usage, verdict.boot_usage);
    size_t limit = (size_t)PG(memory_limit);
    return before < limit && zend_memory_usage(true) > before + MAX((limit - before) / 2, MAX_GROWTH_AFTER_ABORT);
}

static void restore_memory_limit(void)
{
    if (verdict.ran_out_of_memory)
        upkeep_collect_cycles();
    verdict.is_limit_pending = !apply_memory_limit();
    /* A task worker stays, and tries again as each later task ends. */
    if (worker.post.runs_tasks) {
        verdict.ran_out_of_memory &= verdict.is_limit_pending;
        return;
    }
    /* A limit that the failed request raised stays raised while others are in flight, so that is no verdict yet. */
    if (worker.in_flight > 0)
        return;
    if (verdict.ran_out_of_memory && !is_leaving()) {
        if (verdict.is_limit_pending)
            recycle_now("an out-of-memory error left more than memory_limit in use");
        else if (has_lost_half_its_room())
            recycle_now("an out-of-memory error left too little room under memory_limit");
    }
    verdict.ran_out_of_memory = false;
}

/* Garbage is no leak, so a size counts only after a collection. */
static bool exceeds(size_t ceiling)
{
    if (zend_memory_usage(false) <= ceiling || is_leaving())
        return false;
    upkeep_collect_cycles();
    return zend_memory_usage(false) > ceiling;
}

void recycle_check_memory(void)
{
    if (verdict.is_limit_pending || (verdict.ran_out_of_memory && worker.in_flight == 0))
        restore_memory_limit();
    if (worker.post.runs_tasks && verdict.ran_out_of_memory)
        return;
    size_t ceiling = memory_ceiling();
    if (exceeds(ceiling))
        leave(CONTROL_EXIT_MAX_MEMORY, zend_memory_usage(false), ceiling);
    if (worker.in_flight > 0)
        return;
    if (verdict.saw_abort_in_internal_call && verdict.idle_usage > 0 &&
        exceeds(verdict.idle_usage + MAX_GROWTH_AFTER_ABORT))
        recycle_now("a request ended inside an internal function left more than 4 MiB behind");
    verdict.saw_abort_in_internal_call = false;
    verdict.idle_usage = zend_memory_usage(false);
}
