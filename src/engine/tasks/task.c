#include "engine/tasks/task.h"

#include "base/memory.h"
#include "engine/compat/libphp.h"
#include "engine/compat/unwind.h"
#include "engine/deadline.h"
#include "engine/graveyard.h"
#include "engine/guard.h"
#include "engine/recycle.h"
#include "engine/scheduler.h"
#include "engine/tasks/exceptions.h"
#include "engine/tasks/tasks.h"

#include <ext/standard/basic_functions.h>
#include <zend_closures.h>
#include <zend_exceptions.h>

#define CANCELLED "Async task cancelled"
#define MAX_MESSAGE_BYTES 32768

struct task {
    struct list link;
    struct request *request;
    struct parcel parcel; /* the call, and then the result */
    struct call call;
    zval result;
    zval cancellation; /* the exception, once it is thrown */
    char *failure;
    bool has_result;
    bool can_be_cancelled;
};

static WORKER_LOCAL struct list tasks;

void task_set_time_limit(zend_long seconds)
{
    zend_string *value = zend_long_to_str(seconds);
    zend_alter_ini_entry_ex(libphp_ini_entry("max_execution_time")->name, value, ZEND_INI_USER, ZEND_INI_STAGE_RUNTIME,
                            true);
    zend_string_release(value);
}

static void fail(struct task *task, const char *kind, const char *message)
{
    if (task->failure == NULL)
        task->failure = kind != NULL
                            ? memory_format("Async task failed: [%.1024s] %.*s", kind, MAX_MESSAGE_BYTES, message)
                            : memory_format("Async task failed: %.*s", MAX_MESSAGE_BYTES, message);
}

static bool unpack(struct task *task)
{
    const struct channel_job *job = &task->request->job;
    struct task_envelope envelope;
    int error = task_envelope_read(job->area + job->head_length, intake_overflow(job), &envelope, &task->parcel.bytes);
    if (error < 0) {
        fail(task, NULL, strerror(-error));
        return false;
    }
    task->parcel.length = envelope.length;
    task->request->no_park_depth++;
    bool is_unpacked = call_unpack(&task->parcel, &task->call);
    task->request->no_park_depth--;
    parcel_free(&task->parcel);
    return is_unpacked;
}

static void call_closure(struct task *task)
{
    zend_fcall_info call = {
        .size = sizeof(call),
        .function_name = task->call.closure,
        .retval = &task->result,
        .named_params = Z_ARRVAL(task->call.arguments),
    };
    zend_call_function(&call, NULL);
}

static void pack_result(struct task *task)
{
    parcel_begin(&task->parcel);
    parcel_put_value(&task->parcel, &task->result);
    task->request->no_park_depth++;
    task->has_result = parcel_seal(&task->parcel);
    task->request->no_park_depth--;
    if (task->parcel.fault == PARCEL_SOUND)
        return;
    zend_string *fault = parcel_describe_fault(&task->parcel);
    char *message = memory_format("its return value %s", ZSTR_VAL(fault));
    fail(task, NULL, message);
    free(message);
    zend_string_release(fault);
}

/* The exception is the awaiting code's to deal with, so no handler sees it and nothing is logged. */
static void catch_exception(struct task *task)
{
    zend_object *exception = EG(exception);
    if (exception == NULL || zend_is_unwind_exit(exception) || zend_is_graceful_exit(exception) ||
        libphp_is_out_of_memory())
        return;
    zval temporary;
    zval *message = zend_read_property_ex(zend_get_exception_base(exception), exception, ZSTR_KNOWN(ZEND_STR_MESSAGE),
                                          true, &temporary);
    ZVAL_DEREF(message);
    fail(task, ZSTR_VAL(exception->ce->name), Z_TYPE_P(message) == IS_STRING ? Z_STRVAL_P(message) : "");
    zend_clear_exception();
}

static void execute(void)
{
    struct task *task = current_request->task;
    if (unpack(task))
        call_closure(task);
    if (!Z_ISUNDEF(task->result) && EG(exception) == NULL && !libphp_is_out_of_memory())
        pack_result(task);
    catch_exception(task);
}

static void explain_abrupt_end(struct task *task)
{
    if (task->request->outcome.was_cancelled && task->failure == NULL)
        task->failure = memory_format(CANCELLED);
    else if ((PG(last_error_type) & E_FATAL_ERRORS) && PG(last_error_message) != NULL)
        fail(task, "Fatal error", ZSTR_VAL(PG(last_error_message)));
    else
        fail(task, NULL, task->request->outcome.failure != NULL ? task->request->outcome.failure : "it called exit()");
}

/* Each is cleared first, since a destructor can die and this is then called again. */
static void release_values(void)
{
    struct task *task = current_request->task;
    zval *values[] = {&task->result, &task->call.closure, &task->call.arguments, &task->call.reader.objects,
                      &task->cancellation};
    for (size_t i = 0; i < ARRAY_LENGTH(values); i++) {
        zval value = *values[i];
        ZVAL_UNDEF(values[i]);
        if (current_request->outcome.failure != NULL)
            graveyard_add(&value);
        else
            zval_ptr_dtor(&value);
    }
    catch_exception(task);
    /* They belong to requests. */
    if (BG(user_shutdown_function_names) != NULL)
        php_free_shutdown_functions();
}

static void run(void)
{
    struct task *task = current_request->task;
    task->can_be_cancelled = true;
    if (!intake_is_cancelled(&task->request->job) && !guard_call(execute))
        explain_abrupt_end(task);
    if (!task->has_result)
        parcel_free(&task->parcel);
    while (!guard_call(release_values))
        explain_abrupt_end(task);
    task->can_be_cancelled = false;
    /* As after a request's uncaught exception, it may have left an exchange half done. */
    task->request->outcome.is_neutral |= task->failure != NULL;
}

void task_open(struct request *request, const struct channel_job *job, uint64_t now_ns)
{
    request_open_chore(request, run, now_ns);
    request_adopt_job(request, job);
    request->task = memory_require(malloc(sizeof(struct task)));
    *request->task = (struct task){.request = request};
    if (tasks.next == NULL)
        list_init(&tasks);
    list_append(&tasks, &request->task->link);
}

void task_wake_cancelled(void)
{
    for (struct list *link = tasks.next; link != NULL && link != &tasks; link = link->next) {
        struct task *task = CONTAINER_OF(link, struct task, link);
        if (!task->request->outcome.lost_its_caller && intake_is_cancelled(&task->request->job))
            scheduler_rouse(task->request);
    }
}

const struct request *task_awaited_by(const struct request *request)
{
    if (request->awaited_task == 0 || request->is_woken)
        return NULL;
    for (struct list *link = tasks.next; link != NULL && link != &tasks; link = link->next) {
        const struct request *candidate = CONTAINER_OF(link, struct task, link)->request;
        if (candidate->job.slot_index + 1 == request->awaited_task && intake_is_own(&candidate->job))
            return candidate;
    }
    return NULL;
}

bool task_is_unwinding(const struct request *request)
{
    const zval *cancellation = &request->task->cancellation;
    return !Z_ISUNDEF_P(cancellation) && EG(exception) == Z_OBJ_P(cancellation);
}

bool task_enforce(struct request *request)
{
    struct task *task = request->task;
    if (!task->can_be_cancelled || request->outcome.lost_its_caller || worker.is_forked_child ||
        EG(exception) != NULL || guard_is_cleaning_up() || !intake_is_cancelled(&request->job))
        return false;
    /* The next check of the interrupt finds another instruction. */
    if (!unwind_prepare()) {
        zend_atomic_bool_store_ex(&EG(vm_interrupt), true);
        return false;
    }
    request->outcome.lost_its_caller = true;
    task_set_time_limit(TASK_GRACE_SECONDS);
    async_exception_create(&task->cancellation, SPAN(CANCELLED));
    Z_ADDREF(task->cancellation);
    zend_throw_exception_internal(Z_OBJ(task->cancellation));
    return true;
}

static enum channel_ending write_result(struct task *task)
{
    struct channel_job *job = &task->request->job;
    if (intake_is_cancelled(job))
        return CHANNEL_CUT_SHORT;
    if (!task->has_result)
        fail(task, NULL, "it could not be started");
    bool is_failure = task->failure != NULL;
    struct task_envelope envelope = {is_failure ? strlen(task->failure) : task->parcel.length, scheduler_read_clock(),
                                     is_failure};
    char *out;
    channel_job_room(job, &out);
    int error =
        task_envelope_write(out, intake_overflow(job), envelope, is_failure ? task->failure : task->parcel.bytes);
    if (error < 0) {
        log_error("A task's result cannot be sent", LOG_TEXT("error", strerror(-error)));
        return CHANNEL_CUT_SHORT;
    }
    job->filled += task_envelope_size(envelope.length);
    return CHANNEL_COMPLETE;
}

void task_end(struct request *request)
{
    struct task *task = request->task;
    deadline_check_cut_socket(request);
    if (request->outcome.lost_its_caller && request->outcome.expiries > 0)
        counter_add(&link_totals()->stranded, 1);
    counter_set(&worker.vitals->in_flight, worker.in_flight - 1);
    intake_end(&request->job, write_result(task));
    scheduler_read_clock();
    list_remove(&task->link);
    parcel_free(&task->parcel);
    free(task->failure);
    free(task);
}
