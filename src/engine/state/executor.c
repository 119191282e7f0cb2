/* What the VM keeps of the code that is running, beyond what a fiber switch saves. */
#include "engine/state/kinds.h"

static bool adopt(void)
{
    STATE_TRACK_ZEROED(EG(exception));
    STATE_TRACK_ZEROED(EG(prev_exception));
    STATE_TRACK(EG(opline_before_exception));
    STATE_TRACK_ZEROED(EG(error_handling));
    STATE_TRACK_ZEROED(EG(exception_class));
    STATE_TRACK_ZEROED(EG(fake_scope));
    STATE_TRACK_ZEROED(EG(exit_status));
    STATE_TRACK_ZEROED(PG(in_user_include));
    STATE_TRACK_ZEROED(PG(in_error_log));
    return true;
}

const struct state_kind state_executor = {.name = "executor", .adopt = adopt};
