#include "engine/tasks/promises.h"

#include "base/memory.h"
#include "engine/scheduler.h"
#include "engine/tasks/exceptions.h"

#include <zend_closures.h>

/* Not on PHP's heap, so that they can be let go whatever became of their request. */
struct promises {
    struct list waiters;
    HashTable by_id;
};

struct entry {
    struct promise promise;
    bool is_awaitable; /* false while PHP code may run on its behalf, to serialise or unserialise */
};

static WORKER_LOCAL struct promises *of_worker;
static WORKER_LOCAL zend_long last_id;
static WORKER_LOCAL uint64_t awaiting_count;

static struct promises **own(void)
{
    return current_request != NULL ? &current_request->promises : &of_worker;
}

static void destroy_entry(zval *value)
{
    struct entry *entry = Z_PTR_P(value);
    outbox_cancel(&entry->promise);
    /* Only a fatal error leaves objects here, and in classic mode they have gone with PHP's heap by now. */
    if (worker.is_classic)
        entry->promise.parcel.objects = NULL;
    parcel_free(&entry->promise.parcel);
    free(entry);
}

static struct entry *add_entry(zend_long id)
{
    struct promises *promises = *own();
    if (promises == NULL) {
        promises = *own() = memory_require(malloc(sizeof(*promises)));
        list_init(&promises->waiters);
        zend_hash_init(&promises->by_id, 0, NULL, destroy_entry, true);
        /* A packed table would grow with the ids, not with the number of promises. */
        zend_hash_real_init_mixed(&promises->by_id);
    }
    struct entry *entry = memory_require(malloc(sizeof(*entry)));
    *entry = (struct entry){.promise = {.waiters = &promises->waiters, .slot = OUTBOX_NO_SLOT}};
    return zend_hash_index_add_new_ptr(&promises->by_id, (zend_ulong)id, entry);
}

static struct entry *find_entry(zend_long id)
{
    struct entry *entry = *own() != NULL ? zend_hash_index_find_ptr(&(*own())->by_id, (zend_ulong)id) : NULL;
    return entry != NULL && entry->is_awaitable ? entry : NULL;
}

static void remove_entry(zend_long id)
{
    zend_hash_index_del(&(*own())->by_id, (zend_ulong)id);
}

/* The state of PHP's serialiser is the worker's, so no other request may run in the middle of it. */
static void forbid_parking(int change)
{
    if (current_request != NULL)
        current_request->no_park_depth += (uint32_t)change;
}

zend_long promises_start(zval *closure, struct call_arguments arguments)
{
    zend_long id = ++last_id;
    struct entry *entry = add_entry(id);
    forbid_parking(1);
    bool is_packed = call_pack(&entry->promise.parcel, closure, arguments);
    forbid_parking(-1);
    int error = is_packed ? outbox_send(&entry->promise, &zend_get_closure_method_def(Z_OBJ_P(closure))->op_array) : 0;
    entry->is_awaitable = is_packed && error == 0;
    if (entry->is_awaitable)
        return id;
    remove_entry(id);
    if (error == -ENOSPC)
        async_throw("oxphp_async(): failed to dispatch async task (pool full). Await some tasks first, or raise "
                    "ASYNC_QUEUE_CAPACITY and ASYNC_MAX_FIBERS");
    else if (error < 0)
        async_throw("oxphp_async(): failed to dispatch async task (%s)", strerror(-error));
    return 0;
}

struct promise *promises_find(zend_long id)
{
    struct entry *entry = find_entry(id);
    return entry != NULL ? &entry->promise : NULL;
}

static enum wait_result block(uint64_t until_ns)
{
    if (worker.post.runs_tasks && engine.setup.worker.async_workers == 1) {
        async_throw("The only task worker cannot await here, in an autoloader, a serialiser or ASYNC_BOOTSTRAP, since "
                    "no other task can run meanwhile");
        return WAIT_CANCELLED;
    }
    return outbox_sleep() ? scheduler_block_until(until_ns) : WAIT_WOKEN;
}

bool promises_wait(uint64_t until_ns)
{
    awaiting_count++;
    enum wait_result result = scheduler_wait_in_line(&(*own())->waiters, until_ns, WAIT_OVERLAPPING);
    awaiting_count--;
    if (result == WAIT_REFUSED)
        result = block(until_ns);
    outbox_collect();
    return result != WAIT_CANCELLED;
}

bool promises_wait_for(const struct promise *promise, uint64_t until_ns)
{
    struct request *request = current_request;
    if (request == NULL)
        return promises_wait(until_ns);
    request->awaited_task = promise->slot + 1;
    bool may_go_on = promises_wait(until_ns);
    request->awaited_task = 0;
    return may_go_on;
}

bool promises_are_awaited(void)
{
    return awaiting_count > 0;
}

bool promises_take_value(zend_long id, zval *value)
{
    struct entry *entry = find_entry(id);
    struct parcel_reader reader;
    entry->is_awaitable = false;
    forbid_parking(1);
    bool is_open = parcel_open(&entry->promise.parcel, &reader);
    forbid_parking(-1);
    if (is_open)
        parcel_take_value(&reader, value);
    remove_entry(id);
    zval_ptr_dtor(&reader.objects);
    return is_open;
}

void promises_take_error(zend_long id, zval *exception)
{
    const struct parcel *message = &promises_find(id)->parcel;
    async_exception_create(exception, (struct span){message->bytes, message->length});
    remove_entry(id);
}

void promises_drop(zend_long id)
{
    if (find_entry(id) != NULL)
        remove_entry(id);
}

/* The newest go first: a task that is cancelled frees its worker, which would otherwise start one of those. */
void promises_end(struct promises *promises)
{
    outbox_collect();
    zend_hash_graceful_reverse_destroy(&promises->by_id);
    free(promises);
}

void promises_release_worker(void)
{
    if (of_worker != NULL)
        promises_end(of_worker);
    of_worker = NULL;
}
