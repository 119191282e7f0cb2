/*
 * A process that stays root when yoke does not, to open the files that were named at its start. All that it ever reads
 * is the number of one of them, from yoke. It ends when yoke does.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct keeper {
    const char *const *paths;
    size_t path_count;
    int socket; /* -1 without the process, and files are then opened directly */
    uint32_t serial;
};

/* Starts the process only if this one is root. `paths` is borrowed. */
int keeper_start(struct keeper *keeper, const char *const *paths, size_t path_count);
void keeper_stop(struct keeper *keeper);

/* Returns a descriptor to read from; -EINVAL if it is not a regular file, -ESRCH if the process does not answer. */
int keeper_open(struct keeper *keeper, uint32_t index);
