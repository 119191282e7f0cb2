/* PHP's output layer: the stack of buffers, and where output began. */
#include "engine/state/kinds.h"

static bool adopt(void)
{
    php_output_flush_all();
    state_track(&OG(handlers), sizeof(zend_output_globals));
    php_output_activate();
    return true;
}

/* Sends the headers if nothing has. What is printed after this is dropped, not sent to the server's own output. */
static void finish(void)
{
    php_output_deactivate();
    php_output_set_status(PHP_OUTPUT_DISABLED);
}

const struct state_kind state_output = {.name = "output", .adopt = adopt, .finish = finish};
