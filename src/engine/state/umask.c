/* The umask. PHP notes the one before a script's first change, and that is the baseline. */
#include "engine/state/kinds.h"

#include <ext/standard/basic_functions.h>

#include <sys/stat.h>

#define UNCHANGED (-1)

static bool adopt(void)
{
    STATE_TRACK(BG(umask));
    BG(umask) = UNCHANGED;
    return true;
}

static void suspend(void *saved)
{
    if (BG(umask) != UNCHANGED)
        *(mode_t *)saved = umask((mode_t)BG(umask));
}

static void resume(void *saved)
{
    if (BG(umask) != UNCHANGED)
        umask(*(mode_t *)saved);
}

static void end(void)
{
    if (BG(umask) != UNCHANGED)
        umask((mode_t)BG(umask));
}

const struct state_kind state_umask = {
    .name = "umask",
    .is_keepable = true,
    .saved_size = sizeof(mode_t),
    .adopt = adopt,
    .suspend = suspend,
    .resume = resume,
    .end = end,
};
