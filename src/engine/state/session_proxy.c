#include "engine/state/session_proxy.h"

#include "engine/compat/libphp.h"
#include "engine/deadline.h"
#include "engine/guard.h"
#include "engine/hooks/functions.h"
#include "engine/state/session_files.h"
#include "engine/state/session_storage.h"
#include "engine/state/session_turns.h"

#include <zend_exceptions.h>

/* As many as ext/session can register. */
#define MAX_HANDLERS 32

struct proxy {
    ps_module module;
    const ps_module *real;
};

static zif_handler php_session_start_function;

static WORKER_LOCAL ZEND_INI_MH((*php_on_handler_change));
static WORKER_LOCAL struct proxy proxies[MAX_HANDLERS];

static zend_result open_in_turn(PS_OPEN_ARGS);

static const ps_module *real_of(const ps_module *handler)
{
    bool is_proxy = handler != NULL && handler->s_open == open_in_turn;
    return is_proxy ? ((const struct proxy *)handler)->real : session_files_in_place(handler);
}

static bool is_user(const ps_module *handler)
{
    return handler != NULL && strcmp(handler->s_name, "user") == 0;
}

static zend_result open_in_turn(PS_OPEN_ARGS)
{
    return session_turn_await() ? real_of(PS(mod))->s_open(mod_data, save_path, session_name) : FAILURE;
}

/* The files handler reads on when its wait for the lock is cut short, and would later write over the holder's data. */
static zend_result read_unless_ended(PS_READ_ARGS)
{
    zend_result result = real_of(PS(mod))->s_read(mod_data, key, val, maxlifetime);
    if (result == FAILURE || !deadline_is_unwinding())
        return result;
    if (*val != NULL)
        zend_string_release(*val);
    *val = NULL;
    return FAILURE;
}

void session_proxy_close_built_in(void)
{
    const ps_module *handler = is_user(PS(mod)) ? PS(default_mod) : real_of(PS(mod));
    if (PS(mod_data) != NULL && handler != NULL && !is_user(handler))
        handler->s_close(&PS(mod_data));
    PS(mod_data) = NULL;
    PS(mod_user_is_open) = false;
}

/*
 * PHP skips the application's close() after an exception, an exit or a fatal error in another callback. Under FPM its
 * locks then go with its connections, but here those last.
 */
static zend_result close_regardless(PS_CLOSE_ARGS)
{
    const ps_module *real = real_of(PS(mod));
    if (!is_user(real))
        return real->s_close(mod_data);
    /* The final write died, and PHP swallowed the bailout. */
    if (CG(unclean_shutdown) && EG(current_execute_data) == NULL && current_request != NULL) {
        guard_settle();
        PS(in_save_handler) = false;
    }
    zend_object *pending = libphp_is_out_of_memory() ? NULL : EG(exception);
    if (pending == NULL)
        return real->s_close(mod_data);

    const zend_op *thrown_at = EG(opline_before_exception);
    EG(exception) = NULL;
    zend_result result = real->s_close(mod_data);
    if (EG(exception) != NULL) {
        /* This keeps an exit going, and otherwise chains the two. */
        zend_object *later = EG(exception);
        bool is_exit = zend_is_unwind_exit(pending);
        if (is_exit)
            OBJ_RELEASE(later);
        else
            zend_exception_set_previous(later, pending);
        pending = is_exit ? pending : later;
    }
    EG(exception) = pending;
    EG(opline_before_exception) = thrown_at;
    return result;
}

void session_proxy_install(void)
{
    const ps_module *real = real_of(PS(mod));
    for (struct proxy *proxy = proxies; real != NULL && proxy < proxies + MAX_HANDLERS; proxy++) {
        if (proxy->real == NULL) {
            *proxy = (struct proxy){*real, real};
            proxy->module.s_open = open_in_turn;
            proxy->module.s_read = read_unless_ended;
            proxy->module.s_close = close_regardless;
        }
        if (proxy->real == real) {
            PS(mod) = &proxy->module;
            return;
        }
    }
}

static ZEND_INI_MH(on_handler_change)
{
    /* session_set_save_handler() does not know the proxy of "user", and would make that its own parent. */
    if (PS(set_handler) && is_user(PS(mod)))
        return SUCCESS;
    int result = php_on_handler_change(entry, new_value, mh_arg1, mh_arg2, mh_arg3, stage);
    PS(default_mod) = real_of(PS(default_mod));
    if (result == SUCCESS && stage == ZEND_INI_STAGE_RUNTIME && !is_user(PS(mod)))
        session_storage_note_module(real_of(PS(mod)));
    session_proxy_install();
    return result;
}

void session_proxy_prepare_worker(void)
{
    zend_ini_entry *entry = libphp_ini_entry("session.save_handler");
    php_on_handler_change = entry->on_modify;
    entry->on_modify = on_handler_change;
}

/* For classic mode, which has no proxies: PHP writes nothing back once the variables are gone. */
static void drop_unless_locked(void)
{
    if (deadline_is_unwinding()) {
        zval_ptr_dtor(&PS(http_session_vars));
        ZVAL_UNDEF(&PS(http_session_vars));
    }
}

static ZEND_NAMED_FUNCTION(start_session)
{
    if (worker.is_classic) {
        session_files_install();
        php_session_start_function(INTERNAL_FUNCTION_PARAM_PASSTHRU);
        drop_unless_locked();
        return;
    }
    /* Tracking an upload's progress chooses the handler anew, without the setting's handler. */
    session_proxy_install();
    if (current_request != NULL)
        current_request->lock_wait_depth++;
    php_session_start_function(INTERNAL_FUNCTION_PARAM_PASSTHRU);
    /* If the handler suspended a Fiber, this can be a later request. */
    if (current_request != NULL && current_request->lock_wait_depth > 0)
        current_request->lock_wait_depth--;
}

void session_proxy_startup(void)
{
    php_session_start_function = function_hook("session_start", start_session);
}
