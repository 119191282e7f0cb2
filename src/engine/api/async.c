/* oxphp_async() and the ways to await. */
#include "base/clock.h"
#include "engine/api/api.h"
#include "engine/tasks/exceptions.h"
#include "engine/tasks/promises.h"

#include <zend_closures.h>
#include <zend_exceptions.h>

#define LONGEST_TIMEOUT_SECONDS 1e9

static bool check_pool(void)
{
    if (engine.setup.worker.async_workers == 0)
        async_throw("Async pool is disabled. Set ASYNC_WORKERS > 0 to enable.");
    else if (worker.stage == WORKER_ABSENT || worker.is_forked_child)
        async_throw("%s(): tasks cannot be used in a preload script or a forked child", get_active_function_name());
    else
        outbox_collect();
    return EG(exception) == NULL;
}

static uint64_t time_after(double timeout)
{
    return timeout > 0 && timeout <= LONGEST_TIMEOUT_SECONDS ? clock_now_ns() + (uint64_t)(timeout * 1e9) : CLOCK_NEVER;
}

static bool has_passed(uint64_t until_ns)
{
    return until_ns != CLOCK_NEVER && clock_now_ns() >= until_ns;
}

static struct promise *require_promise(zend_long id)
{
    struct promise *promise = promises_find(id);
    if (promise == NULL)
        async_throw("%s(): unknown or already-awaited promise id " ZEND_LONG_FMT, get_active_function_name(), id);
    return promise;
}

/* Returns false with an exception thrown. */
static bool consume(zend_long id, zval *value)
{
    if (!promises_find(id)->has_failed)
        return promises_take_value(id, value);
    zval exception;
    promises_take_error(id, &exception);
    zend_throw_exception_object(&exception);
    return false;
}

static bool await(zend_long id, double timeout, zval *value)
{
    uint64_t until_ns = time_after(timeout);
    for (const struct promise *promise; (promise = require_promise(id)) != NULL;) {
        if (promise->settled_ns != 0)
            return consume(id, value);
        if (has_passed(until_ns)) {
            promises_drop(id);
            async_throw_timeout(
                zend_strpprintf(0, "%s(): promise " ZEND_LONG_FMT " timed out", get_active_function_name(), id), NULL,
                NULL);
            return false;
        }
        if (!promises_wait_for(promise, until_ns))
            return false;
    }
    return false;
}

/* Steps through the integers of an array, from a `*position` of 0. */
static bool next_id(HashTable *ids, uint32_t *position, zend_long *id)
{
    while (*position < ids->nNumUsed) {
        zval *element = ZEND_HASH_ELEMENT(ids, *position);
        ++*position;
        ZVAL_DEREF(element);
        if (Z_TYPE_P(element) == IS_LONG) {
            *id = Z_LVAL_P(element);
            return true;
        }
    }
    return false;
}

/* Adds the ids of those that were left to `dropped`, unless that is NULL. */
static void drop_all(HashTable *ids, zval *dropped)
{
    zend_long id;
    for (uint32_t position = 0; next_id(ids, &position, &id);) {
        if (dropped != NULL && promises_find(id) != NULL)
            add_next_index_long(dropped, id);
        promises_drop(id);
    }
}

static bool check_contestants(HashTable *ids)
{
    zend_long id = 0;
    for (uint32_t position = 0; next_id(ids, &position, &id);) {
        if (require_promise(id) == NULL)
            return false;
    }
    if (id == 0)
        async_throw("%s(): promise_ids array must not be empty", get_active_function_name());
    return id != 0;
}

enum contest {
    CONTEST_DECIDED,
    CONTEST_EXHAUSTED,
    CONTEST_TIMED_OUT,
    CONTEST_CANCELLED,
};

/* Finds the one that settled first, of those that are not yet consumed. */
static enum contest await_first(HashTable *ids, uint64_t until_ns, zend_long *winner)
{
    do {
        bool has_contestants = false;
        uint64_t first_ns = CLOCK_NEVER;
        zend_long id;
        for (uint32_t position = 0; next_id(ids, &position, &id);) {
            const struct promise *promise = promises_find(id);
            has_contestants |= promise != NULL;
            if (promise != NULL && promise->settled_ns != 0 && promise->settled_ns < first_ns) {
                first_ns = promise->settled_ns;
                *winner = id;
            }
        }
        if (first_ns != CLOCK_NEVER)
            return CONTEST_DECIDED;
        if (!has_contestants)
            return CONTEST_EXHAUSTED;
        if (has_passed(until_ns))
            return CONTEST_TIMED_OUT;
    } while (promises_wait(until_ns));
    return CONTEST_CANCELLED;
}

static void return_winner(zend_long id, zval *return_value)
{
    array_init(return_value);
    add_assoc_long(return_value, "id", id);
    consume(id, zend_hash_add_new(Z_ARRVAL_P(return_value), ZSTR_KNOWN(ZEND_STR_VALUE), &EG(uninitialized_zval)));
}

static void sort_as_given(HashTable *ids, zval *errors)
{
    zend_array *sorted = zend_new_array(0);
    zend_long id;
    for (uint32_t position = 0; next_id(ids, &position, &id);) {
        zval *error = zend_hash_index_find(Z_ARRVAL_P(errors), (zend_ulong)id);
        if (error != NULL && zend_hash_index_add(sorted, (zend_ulong)id, error) != NULL)
            Z_ADDREF_P(error);
    }
    zval_ptr_dtor(errors);
    ZVAL_ARR(errors, sorted);
}

static ZEND_FUNCTION(oxphp_async)
{
    zval *closure;
    struct call_arguments arguments;
    ZEND_PARSE_PARAMETERS_START(1, -1)
    Z_PARAM_OBJECT_OF_CLASS(closure, zend_ce_closure)
    Z_PARAM_VARIADIC_WITH_NAMED(arguments.positional, arguments.count, arguments.named)
    ZEND_PARSE_PARAMETERS_END();
    if (check_pool())
        RETURN_LONG(promises_start(closure, arguments));
}

static ZEND_FUNCTION(oxphp_async_await)
{
    zend_long id;
    double timeout = 0;
    bool is_null;
    if (zend_parse_parameters(ZEND_NUM_ARGS(), "l|d!", &id, &timeout, &is_null) == SUCCESS && check_pool())
        await(id, timeout, return_value);
}

static bool parse_list(zend_execute_data *execute_data, HashTable **ids, double *timeout)
{
    bool is_null;
    *timeout = 0;
    return zend_parse_parameters(ZEND_NUM_ARGS(), "h|d!", ids, timeout, &is_null) == SUCCESS && check_pool();
}

static ZEND_FUNCTION(oxphp_async_await_all)
{
    HashTable *ids;
    double timeout;
    if (!parse_list(execute_data, &ids, &timeout))
        return;
    array_init(return_value);
    zend_long id;
    for (uint32_t position = 0; next_id(ids, &position, &id);) {
        zval *value = zend_hash_index_add(Z_ARRVAL_P(return_value), (zend_ulong)id, &EG(uninitialized_zval));
        if (value != NULL && !await(id, timeout, value)) {
            drop_all(ids, NULL);
            return;
        }
    }
}

static ZEND_FUNCTION(oxphp_async_await_race)
{
    HashTable *ids;
    double timeout;
    zend_long winner;
    if (!parse_list(execute_data, &ids, &timeout) || !check_contestants(ids))
        return;
    enum contest contest = await_first(ids, time_after(timeout), &winner);
    if (contest == CONTEST_DECIDED) {
        return_winner(winner, return_value);
    } else if (contest != CONTEST_CANCELLED) {
        drop_all(ids, NULL);
        async_throw_timeout(zend_strpprintf(0, "oxphp_async_await_race(): all promises timed out"), NULL, NULL);
    }
}

static ZEND_FUNCTION(oxphp_async_await_any)
{
    HashTable *ids;
    double timeout;
    if (!parse_list(execute_data, &ids, &timeout) || !check_contestants(ids))
        return;
    uint64_t until_ns = time_after(timeout);
    zval errors;
    zval dropped;
    array_init(&errors);
    array_init(&dropped);
    zend_long winner;
    enum contest contest;
    while ((contest = await_first(ids, until_ns, &winner)) == CONTEST_DECIDED && promises_find(winner)->has_failed)
        promises_take_error(winner, zend_hash_index_lookup(Z_ARRVAL(errors), (zend_ulong)winner));
    sort_as_given(ids, &errors);
    if (contest == CONTEST_DECIDED) {
        return_winner(winner, return_value);
    } else if (contest == CONTEST_EXHAUSTED) {
        async_throw_aggregate(zend_strpprintf(0, "oxphp_async_await_any(): all promises failed"), &errors);
    } else if (contest == CONTEST_TIMED_OUT) {
        drop_all(ids, &dropped);
        async_throw_timeout(zend_strpprintf(0, "oxphp_async_await_any(): timed out before any promise succeeded"),
                            &errors, &dropped);
    }
    zval_ptr_dtor(&errors);
    zval_ptr_dtor(&dropped);
}

// clang-format off
ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(start_signature, 0, 1, IS_LONG, 0)
    ZEND_ARG_OBJ_INFO(0, closure, Closure, 0)
    ZEND_ARG_VARIADIC_TYPE_INFO(0, args, IS_MIXED, 0)
ZEND_END_ARG_INFO()
ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(await_signature, 0, 1, IS_MIXED, 0)
    ZEND_ARG_TYPE_INFO(0, promise_id, IS_LONG, 0)
    ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, timeout, IS_DOUBLE, 1, "0.0")
ZEND_END_ARG_INFO()
ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(await_list_signature, 0, 1, IS_ARRAY, 0)
    ZEND_ARG_TYPE_INFO(0, promise_ids, IS_ARRAY, 0)
    ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, timeout, IS_DOUBLE, 1, "0.0")
ZEND_END_ARG_INFO()

const zend_function_entry api_async_functions[] = {
    ZEND_FE(oxphp_async, start_signature)
    ZEND_FE(oxphp_async_await, await_signature)
    ZEND_FE(oxphp_async_await_all, await_list_signature)
    ZEND_FE(oxphp_async_await_race, await_list_signature)
    ZEND_FE(oxphp_async_await_any, await_list_signature)
    ZEND_FE_END
};
// clang-format on
