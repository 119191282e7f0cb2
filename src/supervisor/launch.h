/* Starts an engine's process, from paths that are resolved and checked anew each time. */
#pragma once

#include "supervisor/state.h"

struct launched {
    int pid;
    struct generation_paths paths;
    int control; /* non-blocking, with CONTROL_SETUP already sent */
};

/* On failure `error` names the cause and the cure. A failure to execute comes later, as CONTROL_START_FAILED. */
int launch_engine(struct supervisor *supervisor, struct launched *launched, char error[SUPERVISOR_ERROR_MAX]);

/* Words for a status from waitpid(), such as "was killed by SIGSEGV". Valid until the next call. */
const char *launch_describe_exit(int wait_status);
