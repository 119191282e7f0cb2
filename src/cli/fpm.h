/* Where the engine's PHP is set up differently from PHP-FPM. */
#pragma once

#include "config/config.h"

#include <stdio.h>

/* Prints nothing if there is no PHP-FPM. `engine` is the executable. Changes the environment. */
void fpm_compare(FILE *out, const struct config *config, int engine);
