#include "engine/deadline.h"

#include "engine/classic.h"
#include "engine/compat/frames.h"
#include "engine/compat/libphp.h"
#include "engine/compat/unwind.h"
#include "engine/errors.h"
#include "engine/guard.h"
#include "engine/recycle.h"
#include "engine/response.h"
#include "engine/tasks/tasks.h"

#include <zend_exceptions.h>

#include <sys/socket.h>
#include <sys/stat.h>

/* The handler, the shutdown functions and the clean-up may each run out of time. After that no destructor runs. */
#define MAX_CLEAN_EXPIRIES 3

static void (*next_interrupt_function)(zend_execute_data *);

static WORKER_LOCAL zend_atomic_bool *vm_interrupt;
static WORKER_LOCAL volatile sig_atomic_t was_interrupted;
static WORKER_LOCAL zend_long limit_seconds;
static WORKER_LOCAL uint64_t after_loop_deadline_ns = CLOCK_NEVER;

uint64_t deadline_from(uint64_t now_ns)
{
    return limit_seconds > 0 ? clock_after(now_ns, (uint64_t)limit_seconds, NS_PER_SECOND) : CLOCK_NEVER;
}

uint64_t deadline_current(void)
{
    return current_request != NULL ? current_request->deadline_ns : after_loop_deadline_ns;
}

void deadline_restart(void)
{
    if (current_request != NULL)
        current_request->deadline_ns = deadline_from(clock_now_ns());
    else if (worker.stage == WORKER_AFTER_LOOP)
        after_loop_deadline_ns = deadline_from(clock_now_ns());
    deadline_publish(deadline_current());
}

static ZEND_INI_MH(on_limit_change)
{
    limit_seconds = new_value != NULL ? ZEND_ATOL(ZSTR_VAL(new_value)) : 0;
    if (stage == ZEND_INI_STAGE_RUNTIME)
        deadline_restart();
    return SUCCESS;
}

bool deadline_is_unwinding(void)
{
    const struct request *request = current_request;
    if (request != NULL && request->task != NULL && task_is_unwinding(request))
        return true;
    return request != NULL && EG(exception) != NULL && zend_is_unwind_exit(EG(exception)) &&
           (request->outcome.ending != CHANNEL_COMPLETE || request->outcome.lost_its_client);
}

static void unwind(struct request *request)
{
    request->outcome.is_neutral = true;
    deadline_restart();
    if (worker.is_classic) {
        classic_end_script(request, request->outcome.expiries <= MAX_CLEAN_EXPIRIES);
        return;
    }
    request->outcome.ended_in_internal_call |= frames_are_in_internal_call();
    if (request->outcome.expiries > MAX_CLEAN_EXPIRIES || !unwind_throw_exit())
        guard_bail_out(true);
}

static void describe_expiry(char *text, size_t size)
{
    (void)snprintf(text, size, "Maximum execution time of " ZEND_LONG_FMT " second%s exceeded", limit_seconds,
                   limit_seconds == 1 ? "" : "s");
}

static void expire(struct request *request)
{
    char text[96];
    describe_expiry(text, sizeof(text));
    PG(connection_status) |= PHP_CONNECTION_TIMEOUT;
    request->outcome.expiries++;
    if (request->outcome.ending == CHANNEL_COMPLETE)
        request->outcome.ending = CHANNEL_TIMED_OUT;
    if (request->outcome.failure == NULL && request->chore == NULL) {
        response_fail(request, 504);
        request->response.forced_status = 504;
    }
    /* Displaying the error can wait for a slow client, and that wait must not expire at once. */
    deadline_restart();
    errors_report_cancellation(LOG_LEVEL_ERROR, "Request cancelled (timeout)", text);
    unwind(request);
}

static void cancel(struct request *request, bool is_shutdown)
{
    const char *text = is_shutdown ? "Request cancelled (shutdown)" : "Request cancelled (recycle)";
    request->outcome.was_cancelled = true;
    request->outcome.ending = is_shutdown ? CHANNEL_CANCELLED_BY_SHUTDOWN : CHANNEL_CANCELLED_BY_RECYCLE;
    deadline_restart();
    /* An event stream has no other way to end, and its client reconnects. */
    errors_report_cancellation(response_is_stream(request) ? LOG_LEVEL_INFO : LOG_LEVEL_WARN, text, text);
    unwind(request);
}

static bool is_ordered_to_end(const struct request *request, uint32_t orders, bool is_parked)
{
    if (request->outcome.was_cancelled)
        return false;
    return (orders & CHANNEL_ORDER_CANCEL_ALL) || (is_parked && (orders & CHANNEL_ORDER_CANCEL_PARKED)) ||
           ((orders & CHANNEL_ORDER_END_STREAMS) && !request->response.is_finished && response_is_stream(request));
}

bool deadline_enforce(uint64_t now_ns, bool is_parked)
{
    struct request *request = current_request;
    if (request == NULL) {
        if (worker.stage == WORKER_AFTER_LOOP && now_ns >= after_loop_deadline_ns) {
            char text[96];
            describe_expiry(text, sizeof(text));
            deadline_restart();
            zend_error_noreturn(E_ERROR, "%s", text);
        }
        return false;
    }
    if (deadline_is_unwinding() || libphp_is_out_of_memory())
        return true;
    uint32_t orders = worker_orders();
    if (is_ordered_to_end(request, orders, is_parked))
        cancel(request, orders & CHANNEL_ORDER_SHUTDOWN);
    else if (now_ns >= request->deadline_ns)
        expire(request);
    else
        return request->task != NULL && task_enforce(request);
    return true;
}

void deadline_check_client(struct request *request)
{
    if (deadline_enforce(0, false) || !(PG(connection_status) & PHP_CONNECTION_ABORTED) || PG(ignore_user_abort) ||
        request->outcome.lost_its_client || guard_is_cleaning_up())
        return;
    if (request->response.is_stream || request->deadline_ns == CLOCK_NEVER) {
        request->outcome.lost_its_client = true;
        unwind(request);
    }
}

static void on_vm_interrupt(zend_execute_data *execute_data)
{
    if (next_interrupt_function != NULL)
        next_interrupt_function(execute_data);
    if (worker.stage == WORKER_ABSENT || errors_are_silenced())
        return;
    counter_add(&worker.vitals->heartbeats, 1);
    /* With an exception in flight, the supervisor's next signal finds a better moment. */
    if (EG(exception) == NULL)
        deadline_enforce(clock_now_ns(), false);
}

static void on_signal(int number)
{
    if (vm_interrupt == NULL)
        return;
    was_interrupted = true;
    zend_atomic_bool_store_ex(vm_interrupt, true);
}

bool deadline_take_interrupt(void)
{
    bool result = was_interrupted;
    was_interrupted = false;
    return result;
}

void deadline_startup(void)
{
    next_interrupt_function = zend_interrupt_function;
    zend_interrupt_function = on_vm_interrupt;
    /* Restarting, since the signal can come late and hit an innocent request. hooks/waits.c ends the waits. */
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(CONTROL_INTERRUPT_SIGNAL, &action, NULL);
}

void deadline_prepare_worker(void)
{
    libphp_prepare_worker();
    zend_ini_entry *entry = libphp_ini_entry("max_execution_time");
    entry->on_modify = on_limit_change;
    limit_seconds = EG(timeout_seconds);
    /* With these two, PHP never arms a timer of its own. */
    EG(timeout_seconds) = 0;
    PG(max_input_time) = -1;
    vm_interrupt = &EG(vm_interrupt);
}

void deadline_release_worker(void)
{
    vm_interrupt = NULL;
}

void deadline_cut_socket(int descriptor)
{
    struct stat status;
    if (shutdown(descriptor, SHUT_RDWR) == 0 && fstat(descriptor, &status) == 0) {
        current_request->cut_socket.descriptor = descriptor;
        current_request->cut_socket.inode = status.st_ino;
    }
}

void deadline_check_cut_socket(const struct request *request)
{
    struct stat status;
    if (request->cut_socket.inode != 0 && fstat(request->cut_socket.descriptor, &status) == 0 &&
        status.st_ino == request->cut_socket.inode)
        recycle_now("a request was ended in the middle of an exchange on a lasting connection");
}
