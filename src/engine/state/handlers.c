/* Error and exception handlers. Each request starts with the bootstrap's. */
#include "engine/graveyard.h"
#include "engine/state/kinds.h"

static bool adopt(void)
{
    STATE_TRACK(EG(user_error_handler_error_reporting));
    STATE_TRACK_RANGE(EG(user_error_handler), EG(user_exception_handlers));
    zend_stack_init(&EG(user_error_handlers_error_reporting), sizeof(int));
    zend_stack_init(&EG(user_error_handlers), sizeof(zval));
    zend_stack_init(&EG(user_exception_handlers), sizeof(zval));
    return true;
}

static void begin(void)
{
    Z_TRY_ADDREF(EG(user_error_handler));
    Z_TRY_ADDREF(EG(user_exception_handler));
}

static void release_all(zval *current, zend_stack *earlier, void (*release)(zval *))
{
    for (;;) {
        zval handler = *current;
        ZVAL_UNDEF(current);
        if (!zend_stack_is_empty(earlier)) {
            *current = *(zval *)zend_stack_top(earlier);
            zend_stack_del_top(earlier);
        } else if (Z_ISUNDEF(handler)) {
            return;
        }
        release(&handler);
    }
}

static void finish(void)
{
    if (EG(user_error_handlers).top > 0 || !Z_ISUNDEF(EG(user_error_handler))) {
        EG(user_error_handlers_error_reporting).top = 0;
        release_all(&EG(user_error_handler), &EG(user_error_handlers), zval_ptr_dtor);
    }
    if (EG(user_exception_handlers).top > 0 || !Z_ISUNDEF(EG(user_exception_handler)))
        release_all(&EG(user_exception_handler), &EG(user_exception_handlers), zval_ptr_dtor);
}

static void bury(zval *handler)
{
    graveyard_add(handler);
}

static void end(void)
{
    if (EG(user_error_handlers).elements != NULL || !Z_ISUNDEF(EG(user_error_handler))) {
        release_all(&EG(user_error_handler), &EG(user_error_handlers), bury);
        zend_stack_destroy(&EG(user_error_handlers));
        zend_stack_destroy(&EG(user_error_handlers_error_reporting));
    }
    if (EG(user_exception_handlers).elements != NULL || !Z_ISUNDEF(EG(user_exception_handler))) {
        release_all(&EG(user_exception_handler), &EG(user_exception_handlers), bury);
        zend_stack_destroy(&EG(user_exception_handlers));
    }
}

const struct state_kind state_handlers = {
    .name = "handlers",
    .is_keepable = true,
    .adopt = adopt,
    .begin = begin,
    .finish = finish,
    .end = end,
};
