#include "engine/guard.h"

#include "engine/compat/frames.h"
#include "engine/compat/libphp.h"
#include "engine/compat/repair.h"
#include "engine/errors.h"
#include "engine/graveyard.h"
#include "engine/recycle.h"
#include "engine/response.h"

#include <zend_exceptions.h>

/* The destructor of an exception can throw another, for ever. */
#define MAX_SETTLE_ROUNDS 16

void guard_bail_out(bool is_anywhere)
{
    const char *damage = repair_prepare_bailout();
    if (damage != NULL)
        recycle_now(damage);
    /* That function catches the bailout, and its caller carries on. */
    if (libphp_is_as_built() && frames_find_internal_call("opcache_compile_file") == NULL)
        frames_bury(is_anywhere);
    zend_bailout();
}

static void recover_from_bailout(struct request *request)
{
    struct outcome *outcome = &request->outcome;
    /* SoapClient bails out and catches that itself whenever it throws a SoapFault. */
    bool was_caught_by_extension = EG(current_execute_data) != NULL;
    fiber_reset_frames(&request->fiber);
    errors_reset();
    request->no_park_depth = 0;
    request->lock_wait_depth = 0;
    request->awaited_request = NULL;
    const char *damage = repair_after_bailout();
    if (damage != NULL)
        recycle_now(damage);
    /* An extension bailed out by itself, without an error. */
    if (outcome->failure == NULL && !outcome->is_neutral && !was_caught_by_extension) {
        outcome->failure = "fatal error";
        if (request_with_client() != NULL)
            response_fail(request, 500);
    }
}

/* Unlike PHP's own caller, this leaves what the handler throws pending, to be reported in turn. */
static void call_exception_handler(void)
{
    zval handler;
    zval exception;
    zval result;
    ZVAL_OBJ(&exception, EG(exception));
    EG(exception) = NULL;
    ZVAL_COPY(&handler, &EG(user_exception_handler));
    call_user_function(NULL, NULL, &handler, &result, 1, &exception);
    zval_ptr_dtor(&result);
    zval_ptr_dtor(&handler);
    zval_ptr_dtor(&exception);
}

static void dispose_of_exception(struct request *request, bool may_call_handler)
{
    if (zend_is_unwind_exit(EG(exception)) || zend_is_graceful_exit(EG(exception))) {
        zend_clear_exception();
        return;
    }
    request->outcome.is_neutral = true;
    if (may_call_handler && !Z_ISUNDEF(EG(user_exception_handler)))
        call_exception_handler();
    else
        zend_exception_error(EG(exception), E_ERROR);
}

static bool is_settled(void)
{
    return !CG(unclean_shutdown) && EG(exception) == NULL && !libphp_is_out_of_memory() && graveyard_is_empty();
}

static void settle_once(struct request *request, int round)
{
    if (CG(unclean_shutdown))
        recover_from_bailout(request);
    else if (libphp_is_out_of_memory())
        libphp_settle_out_of_memory();
    else if (EG(exception) != NULL && round >= MAX_SETTLE_ROUNDS)
        graveyard_add_exception();
    else if (EG(exception) != NULL)
        dispose_of_exception(request, round == 0);
    else
        graveyard_clear();
}

bool guard_settle(void)
{
    if (EXPECTED(is_settled()))
        return true;
    for (volatile int round = 0; !is_settled(); round++) {
        /* Clean-up that dies each time it is tried. The supervisor answers for the requests that are lost. */
        if (round > MAX_SETTLE_ROUNDS * 4)
            abort();
        GUARD_TRY
        {
            settle_once(current_request, round);
        }
        GUARD_END;
    }
    return false;
}

bool guard_call(void (*code)(void))
{
    GUARD_TRY
    {
        code();
    }
    GUARD_END;
    return guard_settle();
}
