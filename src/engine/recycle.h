/* Decides when a worker should make way for a fresh one, and tells the supervisor. */
#pragma once

#include "engine/request.h"

/* When the loop begins. */
void recycle_begin(void);

/* As a request or a chore ends. */
void recycle_judge(const struct outcome *outcome);
void recycle_judge_chore(const struct outcome *outcome);

/* After each request, from the loop: the checks of memory, which can run the cycle collector. */
void recycle_check_memory(void);

/* The application's wish: leave when the running request, or else the next one, has ended. */
void recycle_schedule(void);

/* The engine is damaged: take no more requests. `why` is logged. */
void recycle_now(const char *why);

/* CONTROL_EXIT_NONE unless an exit is pending. */
enum control_exit recycle_reason(void);

/* memory_limit has its value back, but the allocator may refuse it until some memory is freed. */
void recycle_reapply_memory_limit(void);
