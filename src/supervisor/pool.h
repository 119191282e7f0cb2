/* How many workers there are: refills, growth and shrinking, and the bound on those that drain. */
#pragma once

#include "supervisor/state.h"

uint32_t pool_seats_needed(const struct config *config);

/* Prepares `supervisor->growth`, whose bell is the caller's to close. */
int pool_init(struct supervisor *supervisor);

void pool_tick(struct supervisor *supervisor);

/* What becomes of workers decides how soon the next one starts. */
void pool_note_boot(struct worker *worker);
void pool_note_failed_boot(struct worker *worker, const char *error);
void pool_note_exit(struct worker *worker);

void pool_log_dead_workers(const struct supervisor *supervisor, uint32_t dead, uint32_t remaining);

/* NULL if there is none now. */
struct worker *pool_find_free_seat(struct supervisor *supervisor);

/* Whether one more generation can start and the serving one drain, with no request cancelled to make room. */
bool pool_has_room_for_reload(const struct supervisor *supervisor);
