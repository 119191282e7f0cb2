/* The `yoke-engine` executable. */
#pragma once

#include "config/report.h"

#include <stdbool.h>

/* Returns a descriptor, through which it can be run even by a user who cannot enter its folder. */
int engine_file_open(const char *path, struct notes *faults);

/* Lets it print its PHP version and worker model on standard output. */
bool engine_file_describe(const char *path, struct notes *faults);
