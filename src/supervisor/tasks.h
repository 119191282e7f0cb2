/* A generation's task workers, and the memory through which they get their tasks: see channel/tasks.h. */
#pragma once

#include "supervisor/state.h"

/* Answers CONTROL_FETCH. The first one starts the pool. */
void tasks_answer(struct worker *asker, const struct control_packet *packet);

/* Acts on a message from a task worker, or about one. Returns false if it is to be handled as for any worker. */
bool tasks_handle(struct worker *worker, const struct control_packet *packet);

void tasks_note_failed_boot(struct worker *worker, const char *error);

/* For a worker of either kind that is gone, before its seat is freed. */
void tasks_vacate(struct worker *worker);

/* Keeps the pool at its size for as long as a worker may need it, and presses cancelled tasks to end. */
void tasks_tick(struct generation *generation);

void tasks_free(struct generation *generation);
