/* One engine, from its launch until both its process and its control stream have ended. */
#pragma once

#include "supervisor/state.h"

/* Starts one as `supervisor->booting`. The outcome goes to reload_boot_succeeded() or reload_boot_failed(). */
void generation_start(struct supervisor *supervisor);

/* Moves each generation on to its next phase, and frees those that have ended. */
void generations_tick(struct supervisor *supervisor);

/* Collects the engines that have exited, and the orphans that the kernel hands to PID 1 or a subreaper. */
void generations_reap(struct supervisor *supervisor);

/* Gives up one that has not taken over yet. */
void generation_fail(struct generation *generation, const char *error);

/* Its workers finish what they have, and then the engine exits. */
void generation_retire(struct generation *generation);

void generation_kill(struct generation *generation);

/* Forgets it, whether or not it has ended. */
void generation_destroy(struct generation *generation);
