/*
 * Where PHP's heap gets its memory. PHP maps each block of 2 MiB and more afresh, and faulting that in by small pages
 * costs more than filling it. Its own switch for huge pages also draws on the system's reserved pool, where a forked
 * process can die of SIGBUS. This asks for transparent ones only.
 */
#pragma once

/* Before the worker's PHP request starts. The chunks of small blocks get none: they would only grow, not speed up. */
void heap_prepare_worker(void);
