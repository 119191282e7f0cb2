/*
 * Writes `yoke`'s standard output and error from threads of their own, through bounded buffers. When a reader
 * stalls, whole pieces are dropped, and a line says how many once it reads again.
 */
#pragma once

#include "base/span.h"

int log_writer_start(void);

/* Copies `text` for STDOUT_FILENO or STDERR_FILENO. Pieces are never interleaved. Any thread; never blocks. */
void log_writer_push(int descriptor, struct span text);

/* Writes what is left, but gives up on a stalled reader after a moment. */
void log_writer_stop(void);
