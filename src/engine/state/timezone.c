/* What date_default_timezone_set() sets. */
#include "engine/compat/libphp.h"
#include "engine/state/kinds.h"

#include <ext/date/php_date.h>

static WORKER_LOCAL zend_date_globals *date;
static WORKER_LOCAL const char *baseline;

static bool adopt(void)
{
    date = libphp_module_globals("date", sizeof(*date));
    if (date == NULL)
        return false;
    baseline = date->timezone;
    STATE_TRACK_ZEROED(date->timezone);
    return true;
}

static void begin(void)
{
    if (baseline != NULL)
        date->timezone = estrdup(baseline);
}

static void end(void)
{
    if (date->timezone != NULL)
        efree(date->timezone);
}

const struct state_kind state_timezone = {
    .name = "timezone", .is_keepable = true, .adopt = adopt, .begin = begin, .end = end};
