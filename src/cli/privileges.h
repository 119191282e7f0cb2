/* Giving up root. */
#pragma once

#include "config/report.h"

/*
 * Becomes `user`, which is NAME or UID and perhaps :GROUP, for good; with NULL, root becomes www-data and anyone else
 * stays who they are. The process ends up undumpable, so PHP, which runs as the same user, cannot look into it.
 */
int privileges_drop(const char *user, struct notes *faults);
