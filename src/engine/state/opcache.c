/* Whether OPcache is on, which a request can change, and the time by which it judges files. */
#include "engine/compat/opcache.h"
#include "engine/state/kinds.h"

static bool adopt(void)
{
    for (size_t i = 0; opcache_enabled_flag(i) != NULL; i++)
        STATE_TRACK(*opcache_enabled_flag(i));
    return true;
}

static void begin(void)
{
    opcache_set_time((time_t)current_request->start_time);
}

const struct state_kind state_opcache = {.name = "opcache", .adopt = adopt, .begin = begin};
