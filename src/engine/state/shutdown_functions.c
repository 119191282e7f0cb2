/* The request's shutdown functions. The bootstrap's run when the worker ends. */
#include "engine/graveyard.h"
#include "engine/state/kinds.h"

#include <ext/standard/basic_functions.h>

static bool adopt(void)
{
    STATE_TRACK_ZEROED(BG(user_shutdown_function_names));
    return true;
}

static void finish(void)
{
    if (BG(user_shutdown_function_names) != NULL)
        php_free_shutdown_functions();
}

/* One that a later destructor registers never runs, as in PHP. */
static void end(void)
{
    if (BG(user_shutdown_function_names) != NULL)
        graveyard_add_counted((zend_refcounted *)BG(user_shutdown_function_names));
}

const struct state_kind state_shutdown_functions = {
    .name = "shutdown_functions", .adopt = adopt, .finish = finish, .end = end};
