/* What differs between the PHP versions, and between the libphp that the engine was built for and the one it got. */
#pragma once

#include "engine/engine.h"

#include <zend_fibers.h>

/* Once, after PHP has started. */
void libphp_startup(void);

/* Before the worker's PHP request starts. */
void libphp_prepare_worker(void);

/* The version that runs. */
const char *libphp_version(void);

/* False after an update replaced the library. Then nothing may rely on how it ends a script. */
bool libphp_is_as_built(void);

/* A string that is never counted or freed, which any thread may use. Host only. */
zend_string *libphp_permanent_string(struct span text);

/* This worker's entry, or NULL. */
zend_ini_entry *libphp_ini_entry(const char *name);

/* The variables of the module that owns an entry of the standard kind. */
char *libphp_ini_globals(const zend_ini_entry *entry);

/* NULL if it is not loaded. It may be built in or shared, so its symbols cannot be linked. */
zend_module_entry *libphp_module(const char *name);

/* A module's variables, or NULL if it is not loaded or they are smaller than the headers said. */
void *libphp_module_globals(const char *name, size_t size);

/* Calls a built-in function behind the script's back. `result` may be NULL. Does nothing if there is no such function.
 */
void libphp_call(const char *function, zval *argument, zval *result);

/* Tells PHP's stack overflow check, where there is one, about the running fiber. */
void libphp_adopt_fiber_stack(zend_fiber_context *context);

bool libphp_is_memory_error(const zend_string *message);

/*
 * Some patch releases report running out of memory at the next safe point, and then unwind instead of bailing out.
 * Until that is settled, no PHP call works. This is their record of it, which the headers of other releases lack.
 */
struct delayed_oom {
    enum {
        OOM_NONE,
        OOM_PENDING,
        OOM_HANDLING,
        OOM_HANDLED
    } state;
    uint32_t line;
    zend_string *message;
    zend_string *file;
};

extern WORKER_LOCAL struct delayed_oom *libphp_delayed_oom;

static inline bool libphp_is_out_of_memory(void)
{
    return UNEXPECTED(libphp_delayed_oom->state != OOM_NONE);
}

/* Whether the fatal error being reported is such a one. */
bool libphp_unwinds_by_itself(void);
void libphp_settle_out_of_memory(void);
