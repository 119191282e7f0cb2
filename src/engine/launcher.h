/* Starts workers and notices their end: the only module that knows whether they are processes or threads. Host only. */
#pragma once

#include "engine/worker.h"

extern const bool launcher_uses_threads;

/* Returns a descriptor that is readable when launcher_reap() has work. */
int launcher_open(void);

/* Takes over the post's bell. The supervisor gets CONTROL_GONE once, whatever happens. */
void launcher_start(struct worker_post post);

void launcher_reap(void);
bool launcher_has_workers(void);
