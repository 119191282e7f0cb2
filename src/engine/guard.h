/* Runs PHP code for the current request so that, however it ends, the engine is fit for the next step and request. */
#pragma once

#include "engine/request.h"

/* zend_try, zend_catch and zend_end_try(), under names that the formatter lays out as blocks. */
#define GUARD_TRY zend_try
#define GUARD_CATCH zend_catch
#define GUARD_END zend_end_try()

/* Returns false if the code did not return: it exited, threw or died. All of that is reported by then. */
bool guard_call(void (*code)(void));

/* Deals with what code run under GUARD_TRY left behind. Returns true if there was nothing. */
bool guard_settle(void);

/*
 * Abandons the running code, as a fatal error does, without losing what its frames hold. `is_anywhere`: unlike an error
 * that an instruction raises, this can come before, within or after the current one.
 */
__attribute__((noreturn)) void guard_bail_out(bool is_anywhere);

/* Whether the request has no code of its own on the stack, and is only being wound up. */
static inline bool guard_is_cleaning_up(void)
{
    return EG(current_execute_data) == current_request->fiber.bottom;
}
