/*
 * Classic mode: each HTTP request is a whole PHP request, on the worker's own stack. PHP itself then starts, ends and
 * cleans up after it, also after a fatal error. Nothing ever parks.
 */
#pragma once

#include "engine/request.h"

/* Once in the host, after PHP has started. */
void classic_startup(void);

/* In place of the entry script. Returns when the worker is to leave. */
void classic_serve(void);

/* From the loop: runs the job's script and answers. */
void classic_run(const struct channel_job *job, uint64_t now_ns);

/* Ends the running script from outside. If it returns, the exit is thrown, or no script was running. */
void classic_end_script(const struct request *request, bool may_unwind);
