/*
 * Forwards what an engine writes to its standard output or error, in whole lines, so that it never splits a log line
 * and a stalled reader never blocks PHP. A pipe lasts as long as a writer does, which may be a child that PHP left.
 */
#pragma once

#include "base/list.h"

#include <uv.h>

/* Adds a pipe to `outputs` that leads to our descriptor `target`. Returns its writing end, the caller's to close. */
int output_open(uv_loop_t *loop, struct list *outputs, int target);

/* Forwards what the pipes hold now, and closes them. */
void output_close_all(struct list *outputs);
