/* The wait behind poll(), for the other functions of libc that can block. */
#pragma once

#include "engine/request.h"

static inline bool waits_are_timed(void)
{
    return current_request != NULL || worker.stage == WORKER_AFTER_LOOP;
}

/* Returns as poll() does. With ECANCELED the request is unwinding, and a socket has been shut down. */
int waits_until_ready(int descriptor, short events);
