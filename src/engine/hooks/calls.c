#include "engine/hooks/calls.h"

#include "engine/guard.h"
#include "engine/hooks/resolver.h"

#include <zend_extensions.h>

int call_slot;

/* Functions that wait, but on no connection that another request could have. */
static const struct {
    const char *name;
    enum call_kind kind;
    enum runtime_hook category; /* 0 if it needs none */
} unshared_calls[] = {
    {"sleep", CALL_SLEEP, HOOK_SLEEP},
    {"usleep", CALL_SLEEP, HOOK_SLEEP},
    {"time_nanosleep", CALL_SLEEP, HOOK_SLEEP},
    {"time_sleep_until", CALL_SLEEP, HOOK_SLEEP},
    {"stream_select", CALL_SELECT, HOOK_STREAMS},
    {"copy", CALL_EXCHANGE, HOOK_STREAMS},
    {"file", CALL_EXCHANGE, HOOK_STREAMS},
    {"file_get_contents", CALL_EXCHANGE, HOOK_STREAMS},
    {"fopen", CALL_EXCHANGE, HOOK_STREAMS},
    {"get_headers", CALL_EXCHANGE, HOOK_STREAMS},
    {"readfile", CALL_EXCHANGE, HOOK_STREAMS},
    {"fsockopen", CALL_CONNECT, HOOK_NET},
    {"exec", CALL_BLOCKING, 0},
    {"passthru", CALL_BLOCKING, 0},
    {"proc_close", CALL_BLOCKING, 0},
    {"shell_exec", CALL_BLOCKING, 0},
    {"socket_accept", CALL_BLOCKING, 0},
    {"socket_recvmsg", CALL_BLOCKING, 0},
    {"socket_write", CALL_BLOCKING, 0},
    {"system", CALL_BLOCKING, 0},
};

void call_wrap(zend_function *function, zif_handler wrapper, struct wrapped *wrapped)
{
    wrapped->original = function->internal_function.handler;
    function->internal_function.reserved[call_slot] = wrapped;
    function->internal_function.handler = wrapper;
}

void call_wrap_builtin(zend_function *function, zif_handler wrapper, struct wrapped wrapped)
{
    if (function == NULL || function->type != ZEND_INTERNAL_FUNCTION || function->internal_function.handler == NULL ||
        function->internal_function.handler == wrapper)
        return;
    struct wrapped *lasting = pemalloc(sizeof(*lasting), true);
    *lasting = wrapped;
    call_wrap(function, wrapper, lasting);
}

enum call_ending call_run(enum call_kind kind, void (*code)(void *), void *argument)
{
    struct request *request = current_request;
    if (request == NULL) {
        code(argument);
        return CALL_RETURNED;
    }
    const struct hooked_call outer = request->call;
    volatile enum call_ending ending = CALL_DIED;
    request->call = (struct hooked_call){.frame = EG(current_execute_data), .kind = kind};
    GUARD_TRY
    {
        code(argument);
        ending = request->call.was_cut ? CALL_CUT : CALL_RETURNED;
    }
    GUARD_END;
    request->call = outer;
    return ending;
}

struct invocation {
    zend_execute_data *call;
    zval *result;
};

static void invoke(void *argument)
{
    const struct invocation *invocation = argument;
    call_wrapped(invocation->call)->original(invocation->call, invocation->result);
}

enum call_ending call_run_original(zend_execute_data *call, zval *result)
{
    return call_run(call_wrapped(call)->kind, invoke, &(struct invocation){call, result});
}

void call_original_as(enum call_kind kind, zend_execute_data *call, zval *result)
{
    if (call_run(kind, invoke, &(struct invocation){call, result}) == CALL_DIED)
        zend_bailout();
}

static ZEND_NAMED_FUNCTION(call_unshared)
{
    call_original_as(call_wrapped(execute_data)->kind, execute_data, return_value);
}

void calls_startup(void)
{
    call_slot = zend_get_resource_handle("oxphp_sapi");
    if (call_slot < 0)
        engine_refuse_to_start("Zend extensions have taken all of PHP's slots for functions. Load one fewer.");
    for (size_t i = 0; i < ARRAY_LENGTH(unshared_calls); i++) {
        const char *name = unshared_calls[i].name;
        if (unshared_calls[i].category == 0 || hooks_include(unshared_calls[i].category))
            call_wrap_builtin(zend_hash_str_find_ptr(CG(function_table), name, strlen(name)), call_unshared,
                              (struct wrapped){.kind = unshared_calls[i].kind});
    }
    resolver_startup();
}
