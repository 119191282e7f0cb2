#include "engine/request.h"

#include "base/clock.h"
#include "engine/deadline.h"
#include "engine/guard.h"
#include "engine/recycle.h"
#include "engine/response.h"
#include "engine/scheduler.h"
#include "engine/state/state.h"
#include "engine/tasks/tasks.h"

#include <ext/standard/basic_functions.h>

WORKER_LOCAL struct request *current_request;

static void clear(struct request *request, uint64_t now_ns)
{
    memset(&request->chore, 0, offsetof(struct request, state) - offsetof(struct request, chore));
    list_init(&request->by_age);
    list_init(&request->in_line);
    list_init(&request->grants);
    request->taken_ns = now_ns;
    request->deadline_ns = deadline_from(now_ns);
    uint64_t unix_us = clock_unix_ns() / NS_PER_US;
    request->start_time = (double)unix_us / 1e6;
    request->outcome.ending = CHANNEL_COMPLETE;
}

void request_adopt_job(struct request *request, const struct channel_job *job)
{
    request->job = *job;
    if (job->head_length > request->head_capacity) {
        request->head_capacity = job->head_length;
        request->head = perealloc(request->head, request->head_capacity, true);
    }
    memcpy(request->head, job->area, job->head_length);
    request->fields = wire_request_decode(request->head, &request->http);
    counter_set(&worker.vitals->requests, ++worker.request_count);
}

void request_open(struct request *request, const struct channel_job *job, uint64_t now_ns)
{
    clear(request, now_ns);
    request_adopt_job(request, job);
    uint64_t queued_ns = request->http.facts.queued_ns;
    histogram_observe(&worker.back.seat->totals.queue_wait, &channel_queue_wait_scale,
                      now_ns > queued_ns ? (now_ns - queued_ns) / NS_PER_US : 0);
}

void request_open_chore(struct request *request, void (*chore)(void), uint64_t now_ns)
{
    clear(request, now_ns);
    request->chore = chore;
}

void request_refuse(struct channel_job *job)
{
    if (worker.post.runs_tasks) {
        log_error("A task's fiber would not start");
        intake_end(job, CHANNEL_CUT_SHORT);
        return;
    }
    recycle_judge(&(struct outcome){.failure = "fiber would not start"});
    response_replace(job, 500);
    channel_job_end(job, CHANNEL_COMPLETE);
}

size_t request_read_body(struct request *request, char *buffer, size_t length)
{
    size_t filled = 0;
    while (filled < length && !request->response.is_finished) {
        int64_t read = channel_job_read(&request->job, buffer + filled, length - filled);
        if (read > 0)
            filled += (size_t)read;
        else if (read == 0 || !scheduler_block_for_bell())
            break;
    }
    return filled;
}

static char *append_cut(char *out, const char *end, struct span text)
{
    return mempcpy(out, text.data, MIN(text.length, (size_t)(end - out)));
}

void request_describe(const struct request *request, struct channel_activity *activity)
{
    counter_set(&activity->since_ns, request != NULL ? request->taken_ns : 0);
    if (request == NULL)
        return;
    const char *end = activity->line + sizeof(activity->line) - 1;
    if (!request_is_in_flight(request)) {
        activity->id[0] = '\0';
        *append_cut(activity->line, end, SPAN("(work between requests)")) = '\0';
        return;
    }
    const struct span *texts = request->http.texts;
    /* The query can hold secrets, and this goes to logs. */
    struct span path = {texts[WIRE_TARGET].data, strcspn(texts[WIRE_TARGET].data, "?")};
    *append_cut(activity->id, activity->id + sizeof(activity->id) - 1, texts[WIRE_ID]) = '\0';
    *append_cut(append_cut(append_cut(activity->line, end, texts[WIRE_METHOD]), end, SPAN(" ")), end, path) = '\0';
}

struct log_field request_id_field(void)
{
    bool has_id = current_request != NULL && current_request->http.texts[WIRE_ID].length > 0 && !worker.is_forked_child;
    return has_id ? LOG_SPAN("request_id", current_request->http.texts[WIRE_ID]) : LOG_NOTHING;
}

static void call_handler(void)
{
    zval result;
    zend_fcall_info call = worker.handler;
    zend_fcall_info_cache cache = worker.handler_cache;
    call.retval = &result;
    zend_call_function(&call, &cache);
    zval_ptr_dtor(&result);
}

static void count_handled(const struct request *request)
{
    struct channel_totals *totals = &worker.back.seat->totals;
    uint64_t now_ns = scheduler_read_clock();
    counter_add(&totals->requests_handled, 1);
    histogram_observe(&totals->handler_time, &channel_handler_time_scale, (now_ns - request->taken_ns) / NS_PER_US);
    counter_set(&worker.vitals->idle_since_ns, now_ns);
    counter_set(&worker.vitals->memory_bytes, zend_memory_usage(false));
    counter_set(&worker.vitals->in_flight, worker.in_flight - 1);
}

/* All is counted before the response leaves, so that whoever has the response sees it counted. */
void request_conclude(struct request *request)
{
    deadline_check_cut_socket(request);
    recycle_judge(&request->outcome);
    count_handled(request);
    response_end(request);
    if (request->promises != NULL)
        promises_end(request->promises);
}

static void run(struct fiber *fiber)
{
    struct request *request = CONTAINER_OF(fiber, struct request, fiber);
    if (state_begin())
        guard_call(request->chore != NULL ? request->chore : call_handler);
    if (BG(user_shutdown_function_names) != NULL)
        guard_call(php_call_shutdown_functions);
    int exit_status = EG(exit_status);
    state_end();
    if (worker.is_forked_child)
        _exit(exit_status);

    if (request->chore == NULL) {
        request_conclude(request);
        return;
    }
    recycle_judge_chore(&request->outcome);
    if (request->promises != NULL)
        promises_end(request->promises);
    if (request->task != NULL)
        task_end(request);
}

static void dispose(struct fiber *fiber)
{
    free(CONTAINER_OF(fiber, struct request, fiber)->head);
}

struct fiber_role request_fiber_role(void)
{
    return (struct fiber_role){sizeof(struct request) + state_saved_size(), run, dispose};
}
