/* The umask. */
#include "engine/hooks/functions.h"
#include "engine/state/kinds.h"

#include <sys/stat.h>

static zif_handler php_umask_function;

static WORKER_LOCAL mode_t baseline;
static WORKER_LOCAL bool has_changed;

static ZEND_NAMED_FUNCTION(change_mask)
{
    php_umask_function(INTERNAL_FUNCTION_PARAM_PASSTHRU);
    if (!has_changed && Z_TYPE_P(return_value) == IS_LONG) {
        baseline = (mode_t)Z_LVAL_P(return_value);
        has_changed = true;
    }
}

static void startup(void)
{
    php_umask_function = function_hook("umask", change_mask);
}

static bool adopt(void)
{
    STATE_TRACK_ZEROED(has_changed);
    return true;
}

static void suspend(void *saved)
{
    if (has_changed)
        *(mode_t *)saved = umask(baseline);
}

static void resume(void *saved)
{
    if (has_changed)
        umask(*(mode_t *)saved);
}

static void end(void)
{
    if (has_changed)
        umask(baseline);
}

const struct state_kind state_umask = {
    .name = "umask",
    .is_keepable = true,
    .saved_size = sizeof(mode_t),
    .startup = startup,
    .adopt = adopt,
    .suspend = suspend,
    .resume = resume,
    .end = end,
};
