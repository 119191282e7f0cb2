/*
 * Says in which built-in calls a wait may park. libc cannot tell who calls it, and a library that we know nothing of
 * may be shared by all requests, so a wait parks only directly inside a call that was wrapped here.
 */
#pragma once

#include "engine/request.h"

enum call_kind {
    CALL_UNKNOWN,
    CALL_SLEEP,
    CALL_SELECT,
    CALL_EXCHANGE,
    CALL_QUERY, /* an exchange that begins with a send */
    CALL_CONNECT,
    CALL_CURL,
    CALL_BLOCKING, /* it never parks, but its reads, writes and waits for a command end at the deadline */
};

/* What a wrapper needs to know of the function that it stands in for. */
struct wrapped {
    zif_handler original;
    enum call_kind kind;
    const void *context;
    int role;
};

extern int call_slot;

static inline bool hooks_include(enum runtime_hook category)
{
    return engine.setup.worker.runtime_hooks & category;
}

/* Once in the host, before any other function here. */
void calls_startup(void);

/* `wrapped` must outlive the function, and its `original` is filled in. */
void call_wrap(zend_function *function, zif_handler wrapper, struct wrapped *wrapped);

/* The same for good, in the host. Harmless on NULL and on what is wrapped already. */
void call_wrap_builtin(zend_function *function, zif_handler wrapper, struct wrapped wrapped);

/* It is kept in the function itself, so that inherited methods and closures have it too. */
static inline const struct wrapped *call_wrapped(const zend_execute_data *call)
{
    return call->func->internal_function.reserved[call_slot];
}

enum call_ending {
    CALL_RETURNED,
    CALL_CUT,  /* it returned, but a wait was cancelled and its socket shut down */
    CALL_DIED, /* the caller must pass the bailout on */
};

/* Runs code that may wait as `kind` says. */
enum call_ending call_run(enum call_kind kind, void (*code)(void *), void *argument);
enum call_ending call_run_original(zend_execute_data *call, zval *result);

/* Runs the wrapped function as `kind`, and passes a bailout on. */
void call_original_as(enum call_kind kind, zend_execute_data *call, zval *result);

/* The kind of the call that is waiting now. */
static inline enum call_kind call_current_kind(void)
{
    const struct request *request = current_request;
    return request != NULL && request->call.frame == EG(current_execute_data) ? request->call.kind : CALL_UNKNOWN;
}
