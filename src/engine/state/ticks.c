/* Tick functions. If the bootstrap registered any, PHP's one list stays with the worker. */
#include "engine/compat/libphp.h"
#include "engine/state/kinds.h"

#include <ext/standard/basic_functions.h>

static WORKER_LOCAL zend_llist *list;

static bool adopt(void)
{
    /* PHP adds its caller of the list whenever it makes one, so there must be just one, whose contents change. */
    if (BG(user_tick_functions) == NULL) {
        zval any_function;
        ZVAL_STRING(&any_function, "register_tick_function");
        libphp_call("register_tick_function", &any_function, NULL);
        zval_ptr_dtor(&any_function);
        if (BG(user_tick_functions) == NULL)
            return false;
        zend_llist_clean(BG(user_tick_functions));
    }
    list = BG(user_tick_functions);
    if (list->count > 0)
        return false;
    STATE_TRACK_RANGE(list->head, list->count);
    return true;
}

static void finish(void)
{
    while (list->count > 0) {
        zend_llist own = *list;
        zend_llist_init(list, own.size, own.dtor, own.persistent);
        zend_llist_destroy(&own);
    }
}

const struct state_kind state_ticks = {.name = "ticks", .is_keepable = true, .adopt = adopt, .finish = finish};
