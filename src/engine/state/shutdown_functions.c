/* The request's shutdown functions. The bootstrap's run when the worker ends. */
#include "engine/state/kinds.h"

#include <ext/standard/basic_functions.h>

static bool adopt(void)
{
    STATE_TRACK_ZEROED(BG(user_shutdown_function_names));
    return true;
}

/* One that a later destructor registers never runs, as in PHP, and is let go with the cell. */
static void finish(void)
{
    if (BG(user_shutdown_function_names) != NULL)
        php_free_shutdown_functions();
}

const struct state_kind state_shutdown_functions = {.name = "shutdown_functions", .adopt = adopt, .finish = finish};
